"""Calls between Rust, CUDA C++ and Python kernels; and what else needs real hardware."""

import re

import numpy as np
import pytest
from keel_testing.compute import get

from cuda.core import (
    Array,
    Device,
    LaunchConfig,
    Linker,
    LinkerOptions,
    ObjectCode,
    Program,
    ProgramOptions,
    launch,
)
from cuda.jit import CompileError, Disjoint, constant, kernel, rust, thread

on_gpu = pytest.mark.parametrize(
    "place", [pytest.param("gpu", marks=[pytest.mark.gpu, pytest.mark.hardware])], indirect=True
)
CALLER = """
extern "C" __global__ void twice(Body* bodies, Body by) {
    bodies[threadIdx.x] = rust_moved(rust_moved(bodies[threadIdx.x], by), by);
}
"""
FOREIGN = """
unsafe extern "C" { safe fn other(value: f32) -> f32; }
#[keel::kernel]
pub fn k(out: keel::Mutable<f32>) { out.store(0, other(out.load(0))) }
"""


@kernel
def apply(f, x, out: Disjoint):
    i = thread.index()
    if i in out:
        out[i] = f(f(x[i]))


def wave(x):
    return np.tanh(x) + np.sin(x) + np.sqrt(abs(x)) + np.take([0.5, 0.25, -1, 2], abs(x).astype(int) % 4)


def test_a_python_kernel_inlines_a_function_with_a_table(kernels):
    x = np.zeros(4)
    built = apply.compile(kernels.function("wave").extern(), x, x.copy(), arch="sm_90")
    assert "STEPS" in built.ptx and not re.search(r"\.func.*wave", built.ptx) and built.registers


def test_cpp_passes_structs_in_registers(kernels):
    source = kernels.function("moved").cpp + CALLER
    assert b".local" not in Program(source, "c++", ProgramOptions(arch="compute_90")).compile("ptx").code
    assert Program(source, "c++", ProgramOptions(arch="sm_90")).compile("cubin").code


def test_functions_that_differ_have_different_names(toolchain):
    module = rust.compile("""
        use keel::device;
        #[device] pub fn map(f: impl Fn(f32) -> f32, v: f32) -> f32 { f(v) }
        #[device] pub fn number<const N: i32>() -> i32 { N }
        #[device] pub fn same<T>(v: T) -> T { v }
        #[device] pub fn same_f32(v: f32) -> f32 { -v }
        #[device] pub fn a_b() -> i32 { 1 }
        #[device] pub fn a_b_() -> i32 { 2 }
        pub mod a {
            #[keel::device] pub fn b() -> i32 { 3 }
            #[keel::device] pub fn c() -> i32 { 4 }
        }
    """)
    closures = [rust.closure(f"|v| v {sign} 2.0") for sign in "+*"]
    closures += [rust.closure("|v| v + k as f32", k=dtype) for dtype in ("i32", "u8")]
    functions = [module.function("map", f=closure) for closure in closures]
    functions += [module.function("number", N=-3), module.function("same", T="f32")]
    functions += map(module.function, ("a_b_", "a::b"))
    plain = [module.function("number", N=3), *map(module.function, ("same_f32", "a_b", "a::c"))]
    assert [one.name for one in plain] == ["rust_number_3", "rust_same_f32", "rust_a_b", "rust_a_c"]
    assert len({one.name for one in functions + plain}) == len(functions + plain)
    x, source = np.zeros(4, "f4"), "".join(one.cpp for one in functions + plain)
    assert Program(source, "c++", ProgramOptions(arch="sm_90")).compile("cubin").code
    assert apply.compile(functions[0].extern(), x, x.copy(), arch="sm_90").registers


def test_names_that_cpp_cannot_have(toolchain):
    module = rust.compile("""
        #![allow(non_camel_case_types)]
        #[derive(Clone, Copy, keel::Plain)] #[repr(C)]
        pub struct template { pub r#type: u8, pub r#struct: u8, pub größe: u8 }
        #[derive(Clone, Copy, keel::Plain)] #[repr(C)]
        pub struct S { pub new: f32, pub new_: f32, pub class: [template; 3] }
        #[keel::device] pub fn same(s: S) -> S { s }
    """)
    caller = """
        extern "C" __global__ void k(S* s, template_* t) {
            *s = rust_same(*s);
            s->new_ = s->new__ + s->class_[0].type + t->struct_ + t->gru00f6u00dfe;
        }
    """
    function = module.function("same")
    assert Program(function.cpp + caller, "c++", ProgramOptions(arch="sm_90")).compile("cubin").code
    assert function.operator()["ltoir"]


def test_an_operator_is_inlined_at_link_time(kernels):
    operator = kernels.function("larger", T="i32").operator()
    source = f"""
        extern "C" __device__ void {operator["name"]}(void*, void*, void*);
        extern "C" __global__ void k(int* x) {{
            int a = x[0], b = x[1], c;
            {operator["name"]}(&a, &b, &c);
            *x = c;
        }}
    """
    options = {"arch": "sm_90", "link_time_optimization": True}
    parts = (
        Program(source, "c++", ProgramOptions(**options)).compile("ltoir"),
        ObjectCode.from_ltoir(operator["ltoir"]),
    )
    ptx = Linker(*parts, options=LinkerOptions(ptx=True, **options)).link("ptx").code
    assert b"max.s32" in ptx and b"call" not in ptx and b".local" not in ptx
    assert Linker(*parts, options=LinkerOptions(**options)).link("cubin").code


@pytest.mark.parametrize("form", ["source", "ptx", "ltoir", "python"])
def test_a_kernel_links_with(toolchain, form):
    link = 'extern "C" __device__ float other(float v) { return v + 1; }'
    if form == "python":
        step = constant(2)
        link = rust.export(lambda v: v + step, "other", np.float32, [np.float32])
    elif form != "source":
        options = ProgramOptions(
            arch="sm_90", relocatable_device_code=True, link_time_optimization=form == "ltoir"
        )
        link = Program(link, "c++", options).compile(form)
    assert rust.compile(FOREIGN, link=[link]).kernel("k").cubin(90).startswith(b"\x7fELF")


def test_what_cannot_cross(toolchain):
    step = 2
    with pytest.raises(TypeError, match="other captures numbers or arrays"):
        rust.export(lambda v: v + step, "other", np.float32, [np.float32])
    with pytest.raises(TypeError, match="can take and return bool, integers, float32 and float64"):
        rust.export(abs, "other", np.float32, [np.complex64])
    with pytest.raises(CompileError, match=r"(?s)k does not link.*nonsense"):
        rust.compile(FOREIGN, link=["nonsense"]).kernel("k").cubin(90)
    module = rust.compile("""
        #[keel::device] pub fn first(x: keel::Slice<f32>) -> f32 { x[0] }
        #[keel::device] pub fn ratio(a: i32, b: i32) -> i32 { a / b }
        #[keel::device] pub fn tree(n: u32) -> u32 { if n < 2 { n } else { tree(n - 1) + tree(n - 2) } }
    """)
    assert "trap;" in module.function("ratio").cpp  # A panic is no call.
    with pytest.raises(CompileError, match="x of first must be a number or a Plain struct"):
        module.function("first")
    with pytest.raises(CompileError, match="tree is recursive"):
        module.function("tree")


@on_gpu
def test_others_call_rust(kernels, place):
    x = np.random.default_rng(0).uniform(-5, 5, 1000)
    apply(kernels.function("wave").extern(), place.put(x), out := place.put(x))
    np.testing.assert_allclose(get(out), wave(wave(x)), atol=1e-3)

    (device := Device()).set_current()
    body = kernels.kernel("shift").dtypes["by"]
    by, bodies = np.array(((1, 2, 3), (1, 4), 7), body), Array.from_numpy(np.ones(32, body))
    code = Program(kernels.function("moved").cpp + CALLER, "c++", ProgramOptions(arch=f"sm_{device.arch}"))
    twice = code.compile("cubin").get_kernel("twice")
    launch(device.default_stream, LaunchConfig(grid=1, block=32), twice, bodies, by[()])
    device.sync()
    assert (get(bodies) == np.array(((3, 5, 7), (1, 16), 15), body)).all()


@on_gpu
def test_rust_calls_cpp_and_python(kernels, place):
    kernels.kernel("foreign")(out := place.put(np.zeros(50, "f4")))
    np.testing.assert_array_equal(get(out), (3 * np.arange(50) + 1) ** 3)


@on_gpu
def test_tile_copies(kernels, place):
    x = np.random.default_rng(0).random((20, 100), "f4")
    kernels.kernel("double_tiles")[(4, 3), (32, 8)](place.put(x), out := place.put(x))
    np.testing.assert_array_equal(get(out), 2 * x)


@on_gpu
def test_tensors_of_more_than_two_to_the_thirty_items_on_their_own_stream(kernels, place):
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.full((2**31 + 5,), 3, dtype=torch.int16, device="cuda")
        out = torch.zeros_like(x)
        kernels.kernel("apply", T="i16", f=rust.closure("|v| v * factor", factor="i16"))(7, x, out)
        assert (out.min().item(), out.max().item()) == (21, 21)
