"""Find the points nearest to a query. The distances are computed inside the top-k and never stored."""

import math

import numpy as np

from cuda import compute, core


def nearest(points, query, k):
    """Another query reuses the compiled code, since captured arrays are read at each call."""

    def distance(row):
        total = np.float32(0)
        for axis in range(len(query)):
            total += (points[row, axis] - query[axis]) ** 2
        return math.sqrt(total)

    rows = compute.lazy(compute.CountingIterator(0), len(points))
    return rows.map(distance).top_k(k, largest=False)


def main():
    random = np.random.default_rng(0)
    points, query = random.random((1_000_000, 8), np.float32), random.random(8, np.float32)
    try:
        core.Device()
    except core.CUDAError:
        print("There is no GPU, so this runs on the host.")
        distances, rows = nearest(points, query, 5)
    else:
        on_gpu = core.Array.from_numpy(points), core.Array.from_numpy(query)
        distances, rows = (result.to_numpy() for result in nearest(*on_gpu, 5))

    for row, distance in zip(rows, distances, strict=True):
        print(f"point {row} at distance {distance:.4f}")


if __name__ == "__main__":
    main()
