import numpy as np
import pytest
from keel_testing.compute import PLACES, REALS, across, assert_same, drawn, get, stable_order

from cuda import compute
from cuda.compute import DoubleBuffer, OpKind, SortOrder
from cuda.compute.algorithms import _sample_sort, _top_k

pytestmark = pytest.mark.usefixtures("as_if_large")  # test_axes.py has the short ones.


@across("int8", "uint32", "float64", on_gpu=REALS)
@drawn
def test_radix_keys(draw, place, dtype):
    x = draw.keys(draw.size(), dtype, nan=False)
    given = {
        "d_in_keys": place.put(x),
        "d_out_keys": place.garbage(len(x), dtype),
        "d_in_values": None,
        "d_out_values": None,
    }
    place.run(compute.make_radix_sort(order=SortOrder.ASCENDING, **given), num_items=len(x), **given)
    assert_same(given["d_out_keys"], x[stable_order(x)])
    assert_same(given["d_in_keys"], x)


@across("float16", "int32", on_gpu=REALS)
@drawn
def test_argsort_is_stable_with_nan_as_the_largest(draw, place, dtype):
    x = draw.keys(draw.size(), dtype)
    assert_same(compute.argsort(place.put(x), descending=True), stable_order(x, descending=True))


@drawn
def test_a_range_of_bits_in_double_buffers(draw, place):
    x, begin = draw.keys(draw.size(), "uint32"), draw.integer(1, 32)
    end, n = draw.integer(begin, 32), len(x)
    keys = DoubleBuffer(place.put(x), place.garbage(n, "uint32"))
    values = DoubleBuffer(place.put(np.arange(n, dtype=np.int32)), place.garbage(n, "int32"))
    given = {"d_in_keys": keys, "d_out_keys": None, "d_in_values": values, "d_out_values": None}
    compute.radix_sort(num_items=n, order=SortOrder.ASCENDING, begin_bit=begin, end_bit=end, **given)
    order = stable_order(x.astype(np.int64) >> begin & (1 << end - begin) - 1)
    assert_same(keys.current(), x[order])
    assert_same(values.current(), order.astype(np.int32))


def test_radix_sort_in_portions(place, monkeypatch):
    monkeypatch.setattr("cuda.compute.algorithms._radix_sort._PORTION_LIMIT", 20_000)
    x = np.random.default_rng(0).integers(0, 2**16, 50_001, np.uint16)
    assert_same(compute.sort(place.put(x)), np.sort(x))


def test_radix_sort_between_strided_arrays(place):
    x = np.random.default_rng(0).integers(-99, 99, 2000, np.int16)
    out = place.put(np.zeros(2000, np.int16))
    compute.radix_sort(
        d_in_keys=place.put(x)[::2], d_out_keys=out[1::2], num_items=1000, order=SortOrder.DESCENDING
    )
    assert_same(get(out).reshape(-1, 2).T, np.int16([[0] * 1000, np.sort(x[::2])[::-1]]))


@across("float32", on_gpu=REALS)
@drawn
def test_merge_sort_keys(draw, place, dtype):
    x = draw.keys(draw.size(), dtype, nan=False)
    given = {"d_in_keys": place.put(x), "d_out_keys": place.garbage(len(x), dtype), "op": OpKind.LESS}
    place.run(compute.make_merge_sort(**given), num_items=len(x), **given)
    assert_same(given["d_out_keys"], x[stable_order(x)])


@drawn
def test_merge_sort_pairs_in_place(draw, place):
    x = draw.keys(draw.size(), "int32")
    keys, values = place.put(x), place.put(np.arange(len(x)))
    given = {"d_in_keys": keys, "d_in_values": values, "d_out_keys": keys, "d_out_values": values}
    compute.merge_sort(op=lambda a, b: a % 10 > b % 10, num_items=len(x), **given)
    assert_same(values, stable_order(x % 10, descending=True))
    assert_same(keys, x[get(values)])


def test_large_tiles_and_merge_paths_from_a_kernel_of_their_own(place, monkeypatch):
    monkeypatch.setattr("cuda.compute.algorithms._merge_sort._LARGE", 0)
    monkeypatch.setattr("cuda.compute.algorithms._merge_sort._OWN_PATHS_TILES", 0)
    x = np.random.default_rng(0).random(50_001, np.float32)
    assert_same(compute.sort(place.put(x), less=OpKind.LESS), np.sort(x))


def test_a_comparison_that_is_no_order_stays_within_the_arrays(place):
    x = np.random.default_rng(0).random(40_000, np.float32)
    x[::3] = np.nan
    out = place.put(np.full(40_200, 7, np.float32))
    compute.merge_sort(d_in_keys=place.put(x), d_out_keys=out[100:-100], op=OpKind.LESS, num_items=len(x))
    assert (get(out) == 7).sum() == 200


@across("float32", on_gpu=("uint8", "int64"))
@drawn
def test_merge(draw, place, dtype):
    a, b = (np.sort(draw.keys(draw.size(), dtype, nan=False), kind="stable") for _ in range(2))
    both = np.concatenate([a, b])
    assert_same(compute.merge(place.put(a), place.put(b)), both[stable_order(both)])


def test_merge_carries_values_and_prefers_the_first(place):
    keys, values = place.garbage(5, "int64"), place.garbage(5, "int64")
    first = {"d_in_keys1": place.put([1, 3, 3]), "d_in_values1": compute.CountingIterator(0), "num_items1": 3}
    second = {"d_in_keys2": place.put([0, 3]), "d_in_values2": compute.CountingIterator(10), "num_items2": 2}
    compute.merge_into(d_out_keys=keys, d_out_values=values, **first, **second)
    assert (get(keys).tolist(), get(values).tolist()) == ([0, 1, 3, 3, 3], [10, 0, 1, 2, 11])


def order_in_segments(x, offsets, descending):
    by_key = stable_order(x, descending)
    return by_key[np.argsort(np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))[by_key], kind="stable")]


@across("float32", on_gpu=REALS)
@drawn
def test_segmented_sort_keys(draw, place, dtype):
    x = draw.keys(draw.size(), dtype, nan=False)
    offsets = draw.offsets(len(x))
    given = {"d_in_keys": place.put(x), "d_out_keys": place.garbage(len(x), dtype)}
    given |= {"start_offsets_in": place.put(offsets[:-1]), "end_offsets_in": place.put(offsets[1:])}
    sort = compute.make_segmented_sort(order=SortOrder.ASCENDING, **given)
    place.run(sort, num_items=len(x), num_segments=len(offsets) - 1, **given)
    assert_same(given["d_out_keys"], x[order_in_segments(x, offsets, False)])


@across("int16", on_gpu=("float32", "uint64"))
@drawn
def test_segmented_sort_pairs_in_double_buffers(draw, place, dtype):
    x = draw.keys(draw.size(), dtype, nan=False)
    n, offsets = len(x), draw.offsets(len(x))
    keys, values = (
        DoubleBuffer(place.put(v), place.garbage(n, v.dtype)) for v in (x, np.arange(n, dtype=np.int32))
    )
    ends = {"start_offsets_in": place.put(offsets[:-1]), "end_offsets_in": place.put(offsets[1:])}
    compute.segmented_sort(
        d_in_keys=keys,
        d_in_values=values,
        num_items=n,
        num_segments=len(offsets) - 1,
        order=SortOrder.DESCENDING,
        **ends,
    )
    order = order_in_segments(x, offsets, True)
    assert_same(keys.current(), x[order])
    assert_same(values.current(), order.astype(np.int32))


@across("float32", "uint8", on_gpu=REALS)
@drawn
def test_top_k(draw, place, dtype):
    x, largest = draw.keys(draw.size(), dtype), dtype != "uint8"
    k = min(draw.one_of(10, 1, 1024, 0, 2048, 2049, 5000, len(x)), len(x))
    values, indices = compute.top_k(place.put(x), k, largest=largest)
    best = stable_order(x, descending=largest)[:k]
    assert_same(indices, best)
    assert_same(values, x[best])


@pytest.mark.parametrize("place", ["fibers", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize("runs", [1, 32, 2**20])
def test_top_k_guesses_well_in_sorted_runs(place, runs):
    """A wrong guess gives the right result too, but a thousand times later."""
    x = place.put(np.tile(np.arange(2**20 // runs, dtype=np.float32), runs))
    given = (x, place.garbage(100, "float32"), None, None, len(x), 100, True, None)
    storage = place.garbage(_top_k.run_top_k(*given, None), "uint8")
    _top_k.run_top_k(*given, storage)
    state = 0 if place.name == "gpu" else -storage.ctypes.data % 128
    listed = get(storage)[state + 24 : state + 32].view(np.uint64).item()
    assert 100 <= listed < (12_000 if runs == 2**20 else 3000)


SORTING_METHODS = ["SAMPLE_SORT_INPUT", "SAMPLE_SORT_LIST", "MERGE_SORT_LIST"]


def force_top_k(monkeypatch, method):
    """Sizes choose the method, and some would need more items than fibers can handle."""
    monkeypatch.setattr(_top_k, "_method", lambda n, k: _top_k._Method[method])


@pytest.mark.parametrize("place", PLACES[1:], indirect=True)
@pytest.mark.parametrize("dtype", ["int16", "float64"])
@pytest.mark.parametrize("method", SORTING_METHODS)
@drawn
def test_every_sort_of_top_k(draw, place, monkeypatch, method, dtype):
    force_top_k(monkeypatch, method)
    x = draw.keys(max(draw.size(), 2049), dtype)
    k = draw.one_of(len(x), 2049, draw.integer(2049, len(x)))
    values, indices = compute.top_k(place.put(x), k)
    best = stable_order(x, descending=True)[:k]
    assert_same(indices, best)
    assert_same(values, x[best])


@pytest.mark.parametrize("place", PLACES[1:], indirect=True)
@pytest.mark.parametrize("method", SORTING_METHODS)
def test_every_sort_of_top_k_leaves_out_what_a_filter_drops(place, monkeypatch, method):
    force_top_k(monkeypatch, method)
    x = np.random.default_rng(0).integers(0, 1000, 20_000).astype(np.int32)
    on_place = place.put(x)
    for limit in (0, 1, 100, 900):
        kept = np.flatnonzero(x < limit)
        indices = compute.lazy(on_place).filter(lambda v: v < limit).top_k(5000)[1]  # noqa: B023
        assert_same(indices, kept[stable_order(x[kept], descending=True)[:5000]])


@pytest.mark.parametrize(
    ("method", "k"), [("PICK_FROM_LIST", 100), *((method, 30_000) for method in SORTING_METHODS)]
)
def test_top_k_does_not_depend_on_its_samples(place, monkeypatch, method, k):
    """A list overflows, and with no list buckets are too large for their blocks."""
    force_top_k(monkeypatch, method)
    monkeypatch.setattr(_top_k, "_capacity", lambda n, k: k)
    monkeypatch.setattr(_sample_sort, "_buckets", lambda n: 16)
    x = np.random.default_rng(0).integers(0, 500, 60_000).astype(np.float32)
    assert_same(compute.top_k(place.put(x), k)[1], stable_order(x, descending=True)[:k])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_comparisons_that_are_built_in_put_nan_on_top(place, dtype):
    x = np.random.default_rng(0).integers(-50, 50, 20_000).astype(dtype)
    x[::3] = np.nan
    ordered, halves = np.sort(x), [place.put(np.sort(half)) for half in np.split(x, 2)]
    assert_same(compute.sort(place.put(x), less=OpKind.LESS), ordered)
    assert_same(compute.sort(place.put(x), less=OpKind.GREATER), ordered[::-1])
    assert_same(compute.merge(*halves), ordered)
    found = place.garbage(99, "int32")
    given = {"d_data": place.put(ordered), "num_items": len(x), "d_values": place.put(x), "num_values": 99}
    for side, bound in (("left", compute.lower_bound), ("right", compute.upper_bound)):
        bound(d_out=found, **given)
        assert_same(found, np.searchsorted(ordered, x[:99], side).astype("int32"))


def test_records_and_complex_numbers_sort_part_by_part(place):
    random = np.random.default_rng(0)
    records = np.zeros(20_000, [("tag", "u1"), ("inner", [("size", "f4")]), ("z", "c8")])
    parts = random.integers(0, 5, (4, len(records))).astype("f4")
    parts[1, ::3] = np.nan
    records["tag"], records["inner"]["size"], records["z"] = parts[0], parts[1], parts[2] + 1j * parts[3]
    assert_same(compute.argsort(place.put(records)), np.lexsort(parts[::-1]))
    assert_same(compute.unique(place.put(records["z"])), np.unique(records["z"]))


@pytest.mark.parametrize("place", PLACES[1:], indirect=True)
def test_radix_storage_for_many_keys_serves_for_fewer(place):
    size = 3_400_000 if place.name == "gpu" else 60_000
    x, out = np.random.default_rng(0).integers(0, 2**16, size, np.uint16), place.garbage(size, "uint16")
    given = {"d_in_keys": place.put(x), "d_out_keys": out, "d_in_values": None, "d_out_values": None}
    sort = compute.make_radix_sort(order=SortOrder.ASCENDING, **given)
    sizes = [sort(temp_storage=None, num_items=n, **given) for n in range(0, size + 1, size // 200)]
    assert sizes == sorted(sizes)
    storage = place.garbage(sizes[-1], "uint8")
    for n in (size // 40, size // 7, size // 2, size):
        sort(temp_storage=storage, num_items=n, **given)
        assert_same(out[:n], np.sort(x[:n]))
