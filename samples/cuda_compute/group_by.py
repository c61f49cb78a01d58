"""Group sales records by shop, and summarise each group in one pass. Runs on a GPU if there is one."""

import numpy as np

from cuda import compute, core


@compute.gpu_struct
class Sale:
    shop: np.int32
    units: np.int16
    price: np.float32


@compute.gpu_struct
class Summary:
    units: np.int64
    revenue: np.float64
    top_price: np.float32


def summarise(sale):
    return Summary(sale.units, np.float64(sale.price) * sale.units, sale.price)


def combine(a, b):
    return Summary(a.units + b.units, a.revenue + b.revenue, max(a.top_price, b.top_price))


def group_by_shop(sales):
    """`sales["shop"]` is a strided view, which the sort reads in place."""
    shops, sorted_sales = compute.sort(sales["shop"], sales)
    return compute.reduce_by_key(shops, compute.lazy(sorted_sales).map(summarise), combine)


def main():
    random = np.random.default_rng(0)
    sales = np.zeros(1_000_000, Sale.dtype)
    sales["shop"], sales["units"] = random.integers(100, 106, len(sales)), random.integers(1, 9, len(sales))
    sales["price"] = random.lognormal(2, 0.5, len(sales))
    try:
        core.Device()
    except core.CUDAError:
        print("There is no GPU, so this runs on the host.")
        shops, summaries = group_by_shop(sales)
    else:
        on_gpu = core.Array.from_numpy(sales)
        shops, summaries = (result.to_numpy() for result in group_by_shop(on_gpu))

    for shop, (units, revenue, top_price) in zip(shops, summaries, strict=True):
        print(f"shop {shop}: {units} units, revenue {revenue:.0f}, top price {top_price:.2f}")


if __name__ == "__main__":
    main()
