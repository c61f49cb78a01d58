"""Each fault raises before any launch, names the argument, and leaves the outputs as they were."""

import numpy as np
import pytest
from keel_testing.compute import get

from cuda import compute, core
from cuda.compute import OpKind, SortOrder

N = 20_000


def calls(place):
    """For each algorithm: its function, its arguments, and the names of an input and of an output."""
    x, count = place.put(np.arange(N, dtype=np.int32)), place.put(np.int32([7, 7]))
    y, z, w = (place.put(np.full(N, 7, np.int32)) for _ in range(3))
    ends = {"start_offsets_in": place.put([0]), "end_offsets_in": place.put([N]), "num_segments": 1}
    plain, keys = {"d_in": x, "d_out": y, "num_items": N}, {"d_in_keys": x, "d_out_keys": y, "num_items": N}
    parts = {
        "d_first_part_out": y,
        "d_second_part_out": z,
        "d_unselected_out": w,
        "d_num_selected_out": count,
    }
    tests = {"select_first_part_op": bool, "select_second_part_op": bool}
    items = {"d_in_items": None, "d_out_items": None, "d_out_num_selected": count}
    levels = {"num_output_levels": 5, "lower_level": 0, "upper_level": 8, "num_samples": N}
    return {
        "unary_transform": (plain | {"op": OpKind.NEGATE}, "d_in", "d_out"),
        "reduce_into": (plain | {"op": OpKind.PLUS}, "d_in", "d_out"),
        "inclusive_scan": (plain | {"op": OpKind.PLUS}, "d_in", "d_out"),
        "select": (plain | {"cond": bool, "d_num_selected_out": count}, "d_in", "d_out"),
        "three_way_partition": ({"d_in": x, "num_items": N} | parts | tests, "d_in", "d_first_part_out"),
        "unique_by_key": (keys | items | {"op": OpKind.EQUAL_TO}, "d_in_keys", "d_out_keys"),
        "histogram_even": ({"d_samples": x, "d_histogram": y} | levels, "d_samples", "d_histogram"),
        "radix_sort": (keys | {"order": SortOrder.ASCENDING}, "d_in_keys", "d_out_keys"),
        "merge_sort": (keys | {"op": OpKind.LESS}, "d_in_keys", "d_out_keys"),
        "segmented_sort": (keys | ends | {"order": SortOrder.ASCENDING}, "d_in_keys", "d_out_keys"),
        "top_k_into": (plain | {"k": 5}, "d_in", "d_out"),
    }


NAMES = [
    *("unary_transform", "reduce_into", "inclusive_scan", "select", "three_way_partition", "unique_by_key"),
    *("histogram_even", "radix_sort", "merge_sort", "segmented_sort", "top_k_into"),
]


def read_only(array):
    if isinstance(array, np.ndarray):
        return np.broadcast_to(array, array.shape)
    interface = array.__cuda_array_interface__
    return type(
        "ReadOnly", (), {"__cuda_array_interface__": interface | {"data": (interface["data"][0], True)}}
    )()


@pytest.mark.parametrize("place", ["host", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize("name", NAMES)
def test_faults(place, name):
    given, source, target = calls(place)[name]
    count = "num_samples" if "num_samples" in given else "num_items"
    shared = place.put(np.full(N + 1, 7, np.int32))
    faults = [
        ({source: given[source][1:]}, ValueError, f"{source} has {N - 1} items, but {count} is {N}"),
        ({count: -1}, ValueError, f"{count} must be between 0"),
        ({count: 1.5}, TypeError, f"{count} must be an integer"),
        ({target: read_only(given[target])}, ValueError, f"{target} is read-only"),
        ({target: place.garbage(N, [("a", "i2"), ("b", "i2")])}, TypeError, target),
        ({source: [1, 2]}, TypeError, f"{source} must be an array"),
        ({source: "text"}, TypeError, source),
        ({target: compute.CountingIterator(0)}, TypeError, target),
    ]
    if name != "reduce_into":
        faults += [({source: shared[:-1], target: shared[1:]}, ValueError, f"{target} overlaps {source}")]
    if place.name == "gpu":
        faults += [
            ({target: np.zeros(N, np.int32)}, ValueError, f"{target} has an array on the host, but {source}")
        ]
    for change, error, message in faults:
        with pytest.raises(error, match=message):
            getattr(compute, name)(**given | change)
    assert (get(given[target]) == 7).all() and (get(shared) == 7).all()


@pytest.mark.parametrize("place", ["fibers", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
def test_temporary_storage(place):
    x, y = place.put(np.ones(5 * N, np.int32)), place.put(np.zeros(5 * N, np.int32))
    given = {"d_in": x, "d_out": y, "op": OpKind.PLUS, "init_value": None}
    scan = compute.make_inclusive_scan(**given)
    with pytest.raises(ValueError, match=r"temp_storage has 8 bytes, but this call needs \d+"):
        scan(temp_storage=place.garbage(8, "uint8"), num_items=len(x), **given)
    with pytest.raises(ValueError, match="temp_storage overlaps"):
        scan(temp_storage=y, num_items=len(x), **given)
    with pytest.raises(TypeError, match="d_in holds float32, but this scan was made for int32"):
        scan(temp_storage=None, num_items=1, **given | {"d_in": place.put(np.float32([1]))})
    assert not get(y).any()


def test_interleaved_arrays_do_not_overlap_and_a_broadcast_output_does():
    x = np.arange(6)
    compute.unary_transform(d_in=x[::2], d_out=x[1::2], op=OpKind.NEGATE, num_items=3)
    assert x.tolist() == [0, 0, 2, -2, 4, -4]
    with pytest.raises(ValueError, match="d_out has items that share memory"):
        same = np.lib.stride_tricks.as_strided(np.zeros(1, int), (3,), (0,))
        compute.unary_transform(d_in=x[::2], d_out=same, op=OpKind.NEGATE, num_items=3)


@pytest.mark.parametrize("dtype", [">i4", "U3", "O", "M8[s]"])
def test_types_with_no_meaning_here(dtype):
    with pytest.raises(TypeError):
        compute.sum(np.zeros(3, dtype))


def test_an_operator_that_cannot_be_compiled_shows_its_line():
    from cuda.jit import CompileError

    with pytest.raises(CompileError, match=r"test_bad_input.py.*\n.*\{v: 1\}"):
        compute.map(np.zeros(3), lambda v: {v: 1})


def test_positions_must_fit_their_output(place):
    x, narrow = place.put(np.arange(200)), place.put(np.zeros(1, "i1"))
    top = {"d_in": x, "d_out": None, "d_out_indices": narrow, "k": 1}
    search = {"d_data": x, "d_values": x[199:], "num_values": 1, "d_out": narrow}
    for call, given, most in ((compute.top_k_into, top, 128), (compute.lower_bound, search, 127)):
        call(num_items=most, **given)
        with pytest.raises(TypeError, match="holds int8, which is too narrow for positions up to 128"):
            call(num_items=most + 1, **given)
        assert get(narrow) == 127


def test_masks_and_complex_extremes_are_refused():
    for call in (compute.sum, core.Array.from_numpy):
        with pytest.raises(TypeError, match="would lose its mask"):
            call(np.ma.array([1, 2], mask=[0, 1]))
    for call in (compute.min, compute.max, compute.argmin, compute.argmax):
        with pytest.raises(TypeError, match="complex128, which has no extremes"):
            call(np.array([1j]))
