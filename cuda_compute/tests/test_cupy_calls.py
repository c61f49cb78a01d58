"""The ways in which CuPy's accelerator calls the algorithms, without CuPy. ci/clients runs the real one."""

from types import SimpleNamespace

import numpy as np
import pytest

from cuda import compute
from cuda.compute import CountingIterator, DoubleBuffer, ProxyArray, SortOrder, TransformIterator, ZipIterator
from cuda.compute.op import RawOp
from cuda.core import Array, Device, Program, ProgramOptions

N = 6000
VALUES = np.random.default_rng(0).permutation(N).astype("f4")
MODULE = """
struct Key { long long row; float value; };
struct Best { float value; int index; };
struct Numbered { int index; float value; };
struct alignas(16) Complex { double re, im; };
#define OP extern "C" __device__ void
OP row_of(long long* width, long long* i, long long* row) { *row = *i / *width; }
OP by_row(Key* a, Key* b, char* less) { *less = a->row != b->row ? a->row < b->row : a->value < b->value; }
OP by_flag(unsigned char* a, unsigned char* b, char* less) { *less = !a[8] && b[8]; }
OP candidate(Numbered* item, Best* best) { *best = {item->value, item->index}; }
OP better(Best* a, Best* b, Best* c) { *c = b->index < 0 || a->index >= 0 && a->value > b->value ? *a : *b; }
OP index_of(Best* best, long long* index) { *index = best->index; }
OP product(long long* pair, long long* result) { *result = pair[0] * pair[1]; }
OP total(long long* pair, long long* result) { *result = pair[0] + pair[1]; }
OP add(Complex* a, Complex* b, Complex* sum) { *sum = {a->re + b->re, a->im + b->im}; }
"""


@pytest.fixture(scope="module")
def raw():
    """Operators that all come from one module."""
    options = ProgramOptions(
        arch=f"sm_{Device().arch}", relocatable_device_code=True, link_time_optimization=True
    )
    ltoir = Program(MODULE, "c++", options).compile("ltoir").code
    return lambda name, **state: RawOp(ltoir=ltoir, name=name, **state)


def pointer(array):
    return SimpleNamespace(ptr=int(array.buffer.handle), owner=array)


def workspace(size):
    return SimpleNamespace(data=pointer(Array.empty(size, "u1")), nbytes=size)


def run(algorithm, **arguments):
    """Of a copy that has been through CuPy's cache of files."""
    algorithm, stream = compute.deserialize(algorithm.serialize()), Device().default_stream
    storage = workspace(algorithm(temp_storage=None, **arguments))
    algorithm(temp_storage=storage, stream=stream, **arguments)
    stream.sync()


@pytest.mark.gpu
@pytest.mark.hardware
@pytest.mark.parametrize("dtype", ["u1", "f4"], ids=["an odd number of passes", "an even one"])
def test_a_sorts_alternates_are_addresses_that_come_after_the_size(dtype):
    host = VALUES.astype("i4").astype(dtype)
    keys, values = Array.from_numpy(host), Array.from_numpy(np.arange(N))
    nothing = {"d_out_keys": None, "d_out_values": None}
    sort = compute.make_radix_sort(
        d_in_keys=DoubleBuffer(ProxyArray(dtype), ProxyArray(dtype)),
        d_in_values=DoubleBuffer(values, values),
        order=SortOrder.ASCENDING,
        **nothing,
    )
    doubles = [DoubleBuffer(each, SimpleNamespace(data=SimpleNamespace(ptr=4096))) for each in (keys, values)]
    given = {"d_in_keys": doubles[0], "d_in_values": doubles[1], "num_items": N, **nothing}
    storage = workspace(sort(temp_storage=None, **given))
    for double in doubles:
        double.alternate().data = pointer(Array.empty(N, double.current().dtype))
    sort(temp_storage=storage, stream=Device().default_stream, **given)
    Device().default_stream.sync()
    found = [each.data.owner if dtype == "u1" else each for each in map(DoubleBuffer.current, doubles)]
    np.testing.assert_array_equal(found[0].to_numpy(), np.sort(host))
    np.testing.assert_array_equal(found[1].to_numpy(), np.argsort(host, kind="stable"))


def test_an_address_needs_something_to_give_its_size():
    address, keys = SimpleNamespace(data=SimpleNamespace(ptr=4096)), np.arange(4)
    given = {"d_out_keys": keys.copy(), "d_in_values": None, "d_out_values": None}
    sort = compute.make_radix_sort(d_in_keys=keys, order=SortOrder.ASCENDING, **given)
    with pytest.raises(TypeError, match="no nbytes"):
        sort(temp_storage=address, d_in_keys=keys, num_items=4, **given)
    with pytest.raises(TypeError, match="One of the two buffers"):
        sort(temp_storage=None, d_in_keys=DoubleBuffer(address, address), d_out_keys=None, num_items=4)


@pytest.mark.gpu
@pytest.mark.hardware
def test_rows_are_sorted_by_keys_that_raw_operators_make_and_compare(raw):
    row_of = raw("row_of", state=np.int64(100).tobytes(), state_alignment=8)
    rows = TransformIterator(CountingIterator(np.int64(0)), row_of, value_type=compute.types.int64)
    keys = ZipIterator(rows, Array.from_numpy(VALUES))
    out = Array.empty(N, np.dtype([("row", "i8"), ("value", "f4")], align=True))
    assert keys.value_type.dtype.itemsize == out.dtype.itemsize
    order = Array.empty(N, "i8")
    given = {"d_in_keys": keys, "d_out_keys": out, "d_in_values": CountingIterator(np.int64(0))}
    given |= {"d_out_values": order, "op": raw("by_row")}
    run(compute.make_merge_sort(**given), num_items=N, **given)
    expected = np.sort(VALUES.reshape(-1, 100)).ravel()
    np.testing.assert_array_equal(out.to_numpy()["value"], expected)
    np.testing.assert_array_equal(VALUES[order.to_numpy()], expected)


@pytest.mark.gpu
@pytest.mark.hardware
@pytest.mark.parametrize("rows", [1, 60])
def test_a_reduction_maps_into_a_record_and_out_of_it(raw, rows):
    start = np.array((0, -1), np.dtype([("value", "f4"), ("index", "i4")], align=True))
    best, out = compute.types.from_numpy_dtype(start.dtype), Array.empty(rows, "i8")
    numbered = ZipIterator(CountingIterator(np.zeros((), "i4")), Array.from_numpy(VALUES))
    given = {
        "d_in": TransformIterator(numbered, raw("candidate"), best),
        "op": raw("better"),
        "h_init": start,
    }
    given["d_out"] = compute.TransformOutputIterator(out, raw("index_of"), best)
    if rows == 1:
        run(compute.make_reduce_into(**given), num_items=N, **given)
    else:
        offsets, width = CountingIterator(np.int64(0)), compute.ConstantIterator(np.int64(N // rows))
        for name, op in ("start_offsets_in", "product"), ("end_offsets_in", "total"):
            offsets = given[name] = TransformIterator(
                ZipIterator(offsets, width), raw(op), compute.types.int64
            )
        run(compute.make_segmented_reduce(**given), num_segments=rows, max_segment_size=N // rows, **given)
    expected = VALUES.reshape(rows, -1).argmax(1) + np.arange(0, N, N // rows)
    np.testing.assert_array_equal(out.to_numpy(), expected)


@pytest.mark.gpu
@pytest.mark.hardware
def test_a_scan_in_place_by_an_operator_that_aligns_complex_numbers_to_their_size(raw):
    host, proxy = (VALUES % 7 + 1j).astype("c16"), ProxyArray("c16")
    scan, items = compute.make_inclusive_scan(d_in=proxy, d_out=proxy, op=raw("add")), Array.from_numpy(host)
    run(scan, d_in=items, d_out=items, num_items=N, op=raw("add"), init_value=None)
    np.testing.assert_array_equal(items.to_numpy(), np.cumsum(host))


@pytest.mark.gpu
@pytest.mark.hardware
@pytest.mark.parametrize("dtype", ["?", "i1", "u8"])
def test_bins_are_counted_by_an_object_made_for_no_samples(dtype):
    host, counts = (VALUES % 2).astype(dtype), Array.empty(2, "u8")
    levels = {"h_num_output_levels": np.int32([3]), "h_lower_level": np.int64([0])}
    levels["h_upper_level"] = np.int64([2])
    count = compute.make_histogram_even(
        d_samples=ProxyArray(dtype), d_histogram=ProxyArray("u8"), num_samples=0, **levels
    )
    run(count, d_samples=Array.from_numpy(host), d_histogram=counts, num_samples=N, **levels)
    assert counts.to_numpy().tolist() == [N // 2, N // 2]


@pytest.mark.gpu
@pytest.mark.hardware
def test_a_raw_comparison_moves_bools_byte_for_byte(raw):
    flags = np.random.default_rng(0).choice(np.uint8([0, 0, 1, 7, 255]), N)
    out = Array.empty(N, np.dtype([("place", "i8"), ("flag", "?")], align=True))
    keys = ZipIterator(CountingIterator(np.int64(0)), Array.from_numpy(flags.view("?")))
    given = {
        "d_in_keys": keys,
        "d_out_keys": out,
        "d_in_values": None,
        "d_out_values": None,
        "op": raw("by_flag"),
    }
    run(compute.make_merge_sort(**given), num_items=N, **given)
    order = np.argsort(flags != 0, kind="stable")
    np.testing.assert_array_equal(out.to_numpy()["place"], order)
    np.testing.assert_array_equal(out.to_numpy()["flag"].view("u1"), flags[order])
