"""What clients of NVIDIA's package use beside the algorithms."""

import ctypes

import numpy as np
import pytest

from cuda import compute
from cuda.compute import CountingIterator, ReverseIterator, TransformIterator, ZipIterator
from cuda.compute.op import RawOp


def test_an_iterators_kind_ignores_values():
    def kind(dtype, start, op):
        return ZipIterator(
            ReverseIterator(np.zeros(start, dtype)), TransformIterator(CountingIterator(start), op)
        ).kind

    first, second = (lambda v: v), (lambda v: -v)
    assert kind("i4", 1, first) == kind("i4", 2, first)
    assert len({kind("i4", 1, first), kind("i8", 1, first), kind("i4", 1, second)}) == 3


def test_a_raw_operator_is_asked_for_its_state_at_each_call():
    class Counting(RawOp):
        calls = 0

        def get_state(self):
            self.calls += 1
            return super().get_state() + bytes([self.calls])

    op = Counting(ltoir=b"code", name="f", state=b"a")
    assert [op.__keel_expand__()[1].tobytes() for _ in range(2)] == [b"a\1", b"a\2"]


def test_a_maker_clears_its_cache():
    from cuda.compute._engine import algorithm

    compute.sum(np.arange(3))
    assert algorithm._built
    compute.make_reduce_into.cache_clear()
    assert not algorithm._built


def test_a_type_as_ctypes():
    assert compute.types.to_ctypes_type(compute.types.int16) is ctypes.c_int16


def test_make_gives_one_object_for_the_same_types():
    def make(dtype, size):
        return compute.make_reduce_into(
            d_in=np.zeros(size, dtype), d_out=np.zeros(1, "i8"), op=compute.OpKind.PLUS
        )

    first = make("i8", 3)
    assert make("i8", 5) is first and make("i4", 3) is not first


@pytest.mark.parametrize(
    ("dtype", "name", "number"),
    [
        ("i1", "INT8", 0),
        ("f2", "FLOAT16", 8),
        ("?", "BOOLEAN", 12),
        ("c8", "STORAGE", 11),
        ("i4,i4", "STORAGE", 11),
    ],
)
def test_a_type_says_which_number_it_is(dtype, name, number):
    info = compute.types.from_numpy_dtype(dtype).info
    assert (info.size, info.alignment) == (np.dtype(dtype).itemsize, np.dtype(dtype).alignment)
    assert info.typenum == getattr(info.typenum, name) == number


def test_one_histogram_object_serves_any_number_of_samples():
    samples, counts = np.int16([0, 1, 1, 3]), np.zeros(2, "i4")
    given = {"d_samples": samples, "d_histogram": counts, "h_num_output_levels": 3}
    given |= {"h_lower_level": 0, "h_upper_level": 4}
    small, large = (compute.make_histogram_even(**given, num_samples=n) for n in (4, 2**40))
    assert small is large
    storage = np.empty(large(temp_storage=None, **given, num_samples=4), "u1")
    large(temp_storage=storage, **given, num_samples=4)
    assert counts.tolist() == [3, 1]


def test_a_proxy_says_why_it_has_no_address():
    with pytest.raises(RuntimeError, match="only in make_"):
        compute.ProxyArray("f4").__cuda_array_interface__["data"]


def test_a_reduction_does_not_narrow_the_fields_of_a_struct():
    wide, narrow = np.zeros(3, [("x", "i8")]), np.zeros(1, [("x", "i4")])
    with pytest.raises(TypeError, match="does not fit"):
        compute.reduce_into(d_in=wide, d_out=narrow, num_items=3, op=lambda a, b: a, h_init=narrow.copy())
