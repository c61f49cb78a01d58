"""The toolchain, crates of several files, the cache, saved files, and the lints of our own Rust."""

import errno
import hashlib
import os
import pickle
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from keel_testing.core import double_environment, run_python
from keel_testing.rust import ROOT, simulate

from cuda.core import CUDAError
from cuda.jit import CompileError, rust
from cuda.jit.rust import _toolchain

FILL = "#[keel::kernel] pub fn fill(out: keel::Mutable<u32>) {{ out.store(0, {}) }}"
USERS = sorted(
    [*ROOT.glob("samples/*/*.rs"), *ROOT.glob("benchmarks/*.rs"), *ROOT.glob("cuda_jit/tests/*/*.rs")]
)


def test_with_no_toolchain_the_error_says_how_to_get_one(monkeypatch, tmp_path):
    monkeypatch.delenv("RUSTC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"rustc is not on PATH.*conda-forge's `rust` and `rust-src`"):
        rust.compile("")
    for release, reason in (("1.80.0", "is Rust 1.80.0"), ("1.96.0", "(?s)lacks .*src")):
        (fake := tmp_path / release).write_text(f"#!/bin/sh\necho 'release: {release}\nhost: some'\n")
        fake.chmod(0o755)
        monkeypatch.setenv("RUSTC", str(fake))
        with pytest.raises(RuntimeError, match=reason):
            rust.compile("")


def test_importing_cuda_jit_does_not_load_it():
    check = (
        "import sys, cuda.jit; assert 'cuda.jit.rust' not in sys.modules; print(cuda.jit.rust.load.__name__)"
    )
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "load\n"


def test_bad_input():
    with pytest.raises(TypeError, match=r"pass Path\('lib.rs'\)"):
        rust.compile("lib.rs")
    with pytest.raises(TypeError, match="source must be Rust as a string, or a Path; got bytes"):
        rust.compile(b"")
    with pytest.raises(TypeError, match="link takes CUDA C"):
        rust.compile("", link=[3])
    with pytest.raises(TypeError, match="Expected the source of a Rust closure"):
        rust.closure(lambda v: v)


def test_diagnostics_arrive_whole(toolchain):
    with pytest.raises(CompileError, match=r"(?s)E0308.*kernels.rs:1:.*expected `u32`.*rustc --explain"):
        rust.compile(FILL.format("1.5"))
    for _ in range(2):  # From the cache too.
        with pytest.warns(UserWarning, match="unused variable: `idle`"):
            module = rust.compile(FILL.format("{ let idle = 1; 2 }"))
    with pytest.raises(ValueError, match=r"No function named 'fil' is marked #\[kernel\].*\['fill'\]"):
        module.kernel("fil")
    with pytest.raises(ValueError, match="arch must be such as"):
        module.kernel("fill").ptx("hopper")


def test_headers_of_every_form(toolchain):
    module = rust.compile("""
        use keel::*;
        /// Documented; with (brackets, and commas.
        #[kernel]
        #[allow(unused_mut)]
        pub fn odd<'a, T: Number + 'a, const N: usize>(
            mut r#type: T,  // A comment, too.
            _: u8,
            f: impl Fn(T, [u8; N]) -> Option<T>,
            out: Mutable<T, { 1 + 0 }>,
        ) where T: Copy { out.store(0, f(r#type, [0; N]).unwrap()) }
        #[cfg(any())]
        #[kernel]
        pub fn absent() {}
    """)
    kernel = module.kernel(
        "odd", T="i16", N=3, f=rust.closure("move |v, a| Some(v + k + a.len() as i16)", k="i16")
    )
    assert list(kernel.dtypes) == ["type", "_1", "k", "out"] and kernel.cubin(90)
    assert repr(module) == "<Rust module of odd>"


def test_operators_and_literals_in_a_header_are_not_brackets(toolchain):
    module = rust.compile(r"""
        #![allow(unused)]
        use keel::*;
        const N: usize = 3;
        #[kernel]
        pub fn k<'a, F: Fn([u8; 1 << 1], &'a u8) -> u8, const M: usize>(
            left: Shared<f32, { 1 << 8 }>,
            right: Shared<f32, { 512 >> 1 }>,
            compared: Shared<u8, { if N < 4 && N <= 5 { 128 } else { 1 } }>,
            matched: Shared<u8, { match N { 3 => 128, _ => 1 } }>,
            letters: Shared<u8, { '}' as usize + b'\'' as usize - '(' as usize }>,
            strings: Shared<u8, { "//,\")".len() + r#"/*"]\"#.len() }>,
            f: F, /* Nested /* comments */ ( */
            out: Mutable<f32, { 2 >> 1 }>,
        ) {}
    """)
    kernel = module.kernel("k", M=1, f=rust.closure("|a, _| a[0]"))
    assert list(kernel.dtypes) == ["out"] and kernel._compiled.shared_bytes == 2 * 1024 + 4 * 128


def test_options_are_constant_expressions(toolchain):
    module = rust.compile("""
        const SHAPE: (u32, usize) = (16, 2);
        const fn both<const A: usize, const B: usize>() -> usize { A * B }
        #[keel::kernel(block = SHAPE, cluster = [1, 1 << 1],)] pub fn named() {}
        #[keel::kernel(block = both::<32, WARPS>(), min_blocks = 3, fma = true)]
        pub fn generic<const WARPS: usize>(x: keel::Mutable<f32>) { x.store(0, x.load(0) * x.load(1) + 1.0) }
    """)
    named, generic = module.kernel("named").ptx(90), module.kernel("generic", WARPS=3).ptx(90)
    assert ".reqntid 16, 2, 1" in named and ".reqnctapercluster 1, 2, 1" in named
    assert ".reqntid 96, 1, 1" in generic and ".minnctapersm 3" in generic and "fma.rn" in generic


def test_a_kernel_is_found_by_any_path_that_exports_it(toolchain, tmp_path):
    module = rust.compile("""
        macro_rules! fill {
            ($module:ident, $visible:vis $name:ident($out:ident: $type:ty) $body:block) => {
                mod $module { #[keel::kernel] $visible fn $name($out: $type) $body }
            };
        }
        fill!(a, pub k(first: keel::Mutable<u32>) { first.store(0, 1111) });
        fill!(k, pub k(second: keel::Mutable<u32>) { second.store(0, 2222) });
        mod c {
            #[keel::kernel] pub unsafe fn g<const N: u32>(x: keel::Mutable<u32>) { unsafe { x.write(0, N) } }
        }
        pub use {a::k as renamed, c::g as generic, k::k};
        pub fn unmarked(_: keel::Mutable<u32>) {}
    """)
    for name, generics, parameter, number in [
        ("renamed", {}, "first", 1111),
        ("k", {}, "second", 2222),
        ("generic", {"N": 3333}, "x", 3333),
    ]:
        kernel = module.kernel(name, **generics)
        assert list(kernel.dtypes) == [parameter] and str(number) in kernel.ptx(90)
    with pytest.raises(ValueError, match="No function named 'unmarked'"):
        module.kernel("unmarked")
    module.save(tmp_path / "saved.keel", 90)
    assert "1111" in rust.load(tmp_path / "saved.keel").kernel("renamed").ptx(90)


@pytest.mark.parametrize("names_keel", [True, False])
def test_a_cargo_package_with_a_dependency(toolchain, tmp_path, names_keel):
    needs = f'[dependencies]\nkeel = {{ path = "{_toolchain.CRATES / "keel"}" }}'
    needs = needs if names_keel else "[dependencies]"
    files = {
        "app/Cargo.toml": needs + '\nother = { path = "../other" }',
        "app/src/lib.rs": f"pub use other::fill as theirs;\n{FILL.format('other::number()')}",
        "other/Cargo.toml": needs,
        "other/src/lib.rs": f"#[inline(never)] pub fn number() -> u32 {{ 4444 }}\n{FILL.format(5555)}",
    }
    for name, text in files.items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        package = f'[package]\nname = "{name.partition("/")[0]}"\nedition = "2021"'
        path.write_text(f"{'#![no_std]' if path.suffix == '.rs' else package}\n{text}")
    module = rust.compile(tmp_path / "app")
    assert "4444" in module.kernel("fill").ptx(90) and "5555" in module.kernel("theirs").ptx(90)
    assert str(tmp_path / "other" / "src" / "lib.rs") in module._sources
    (tmp_path / "other" / "Cargo.toml").write_text('[dependencies]\nkeel = "0.1"')
    with pytest.raises(CompileError, match="must depend on keel, which is not on crates"):
        rust.compile(tmp_path / "other")


def test_an_array_of_sums_stays_in_registers_and_shared_loads_merge(toolchain):
    ptx = rust.compile(ROOT / "benchmarks" / "jit_rust.rs").kernel("product").ptx(90)
    assert ".local" not in ptx and ptx.count("ld.shared.v4") >= 24 and ".minnctapersm 2" in ptx
    waits = "#[keel::kernel] pub fn k(flag: keel::Shared<u32, 1>) { while flag.load(0) == 0 {} }"
    assert "ld.relaxed.gpu.shared" in rust.compile(waits).kernel("k").ptx(90)


def test_what_is_given_as_rust_can_end_in_a_comment(toolchain, monkeypatch):
    simulate(monkeypatch)
    module = rust.compile(ROOT / "cuda_jit" / "tests" / "rust" / "tested.rs")
    scale = module.kernel("apply", T="f32 // items", f=rust.closure("|v| v * k // scaled", k="f32 // factor"))
    scale(2.0, np.ones(3, "f4"), out := np.zeros(3, "f4"))
    assert out.tolist() == [2, 2, 2]
    scale(1e300, np.ones(3, "f4"), out)  # As the manual says, it is rounded and not refused.
    assert np.isposinf(out).all()


@pytest.mark.parametrize("hints", ["C, align(8)", "align(8), C", "C,)] #[repr(align(8)"])
def test_repr_c_among_other_hints(toolchain, hints):
    module = rust.compile(f"""
        #[derive(Clone, Copy, keel::Plain)] #[repr({hints})] pub struct S {{ pub a: f32 }}
        #[keel::kernel] pub fn k(s: S, out: keel::Mutable<f32>) {{ out.store(0, s.a) }}
    """)
    assert module.kernel("k").dtypes["s"].itemsize == 8 and module.kernel("k").cubin(90)


def test_a_change_to_any_file_of_a_crate_is_seen_and_nothing_else_recompiles(
    toolchain, tmp_path, monkeypatch
):
    (folder := tmp_path / "my crate" / "src").mkdir(parents=True)
    (folder / "lib.rs").write_text("#![no_std]\npub mod inner;")
    modules = {}
    for number in (12345, 54321):
        (folder / "inner.rs").write_text(FILL.format(number))
        modules[number] = rust.compile(folder.parent)
    for number, module in modules.items():
        assert str(number) in module.kernel("inner::fill").ptx(90)
    cubin = modules[54321].kernel("inner::fill").cubin(90)
    monkeypatch.setattr(subprocess, "run", None)
    assert rust.compile(folder / "lib.rs").kernel("inner::fill").cubin(90) == cubin


def test_a_damaged_runtime_is_rebuilt_and_so_is_what_used_it(toolchain, tmp_path, monkeypatch):
    for built in (toolchain.sysroot, toolchain.tools):
        (tmp_path / built.name).symlink_to(built)
    monkeypatch.setenv("KEEL_CACHE_DIR", str(tmp_path))
    rust.compile(FILL.format(98765))
    (_toolchain.find().runtime / "keel.bc").write_bytes(b"cut short")
    assert "98765" in rust.compile(FILL.format(98765)).kernel("fill").ptx(90)


def test_a_cache_that_cannot_be_written_costs_a_warning(toolchain, tmp_path):
    (cache := tmp_path / "cache").mkdir(0o700)
    for built in (toolchain.sysroot, toolchain.tools):
        (cache / built.name).symlink_to(built)
    (cache / f"{toolchain.runtime.name}.lock").mkdir()  # Permissions would not stop root.
    (temporary := tmp_path / "temporary").mkdir()
    source = """
        import sys, warnings
        from cuda.jit import rust

        with warnings.catch_warnings(record=True, action="always") as said:
            assert "4321" in rust.compile(sys.argv[1]).kernel("fill").ptx(90)
        print(*(one.message for one in said))
    """
    said = run_python(source, FILL.format(4321), KEEL_CACHE_DIR=str(cache), TMPDIR=str(temporary))
    assert said == f"Compiled code is not being cached in {cache}: Is a directory. Set KEEL_CACHE_DIR."
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("mode", "error", "reason"),
    [
        (0o777, None, "others can write to it"),
        (0o700, OSError(errno.EROFS, "Read-only file system"), "Read-only file system"),
        (0o700, CompileError("rustc failed:\nNo space left on device (os error 28)"), "No space left"),
    ],
)
def test_what_the_cache_cannot_take_is_built_once_elsewhere(toolchain, tmp_path, mode, error, reason):
    def build(folder):
        if error and folder.is_relative_to(tmp_path):
            raise error
        built.append(folder)

    tmp_path.chmod(mode)
    built, fresh = [], _toolchain.Toolchain(toolchain.rustc, tmp_path)
    with pytest.warns(UserWarning, match=f"not being cached in .*{reason}") as said:
        (folder,) = {fresh._built(tmp_path.name, build) for _ in range(2)}
    assert len(said) == len(built) == 1 and folder.is_dir() and not folder.is_relative_to(tmp_path)


def test_the_doctor_knows_the_oldest_rust():
    findings = pytest.importorskip("cuda.pathfinder._doctor.findings")
    assert findings._OLDEST_RUST == _toolchain._OLDEST


@pytest.mark.parametrize("arch", [75, 86, 88, 100, 107, 110, 120])
def test_other_architectures_assemble(toolchain, kernels, arch):
    for name in ("warps", "tiles::summarise", "quotients", *("rotate", "double_tiles") * (arch >= 90)):
        assert f".target sm_{ {88: 87, 107: 103}.get(arch, arch) }" in kernels.kernel(name).ptx(arch)
        assert kernels.kernel(name).cubin(arch).startswith(b"\x7fELF")


def test_a_saved_file(toolchain, tmp_path, monkeypatch):
    module, path = rust.compile(FILL.format(7)), tmp_path / "fill.keel"
    with pytest.raises(ValueError, match="nothing to save yet"):
        module.save(path, 90)
    kernel = module.kernel("fill")
    module.save(path, ["sm_80", 90])
    for nothing in ([], iter(())):
        with pytest.raises(ValueError, match="arch is empty"):
            module.save(path, nothing)
    monkeypatch.setenv("RUSTC", "absent")
    loaded = rust.load(path)
    assert [loaded.kernel("fill").cubin(arch) for arch in (80, 90)] == [kernel.cubin(80), kernel.cubin(90)]
    with pytest.raises(ValueError, match="fill was saved for sm_80, sm_90, not sm_100"):
        loaded.kernel("fill").cubin(100)
    with pytest.raises(ValueError, match=r"fill with checked=False was not saved\. The file has: fill"):
        loaded.kernel("fill", checked=False)

    whole = path.read_bytes()
    assert whole[:12] + whole[-32:] == b"KEELCODE\2\0\0\0" + hashlib.sha256(whole[:-32]).digest()
    damaged = {b"": "was not written by", whole[:-1]: "is damaged", b"KEELCODE\3" + whole[9:]: "has format 3"}
    for data, reason in damaged.items():
        path.write_bytes(data)
        with pytest.raises(ValueError, match=reason):
            rust.load(path)


def test_a_kernel_pickles_with_the_architectures_it_was_built_for(toolchain, monkeypatch):
    def no_gpu(device_id):
        raise CUDAError("No NVIDIA driver was found")

    monkeypatch.setattr("cuda.core.Device", no_gpu)
    kernel = rust.compile(FILL.format(7)).kernel("fill")
    with pytest.raises(pickle.PicklingError, match=r"no GPU to compile for: first call its cubin\(\)"):
        pickle.dumps(kernel)
    cubins = [kernel.cubin(80), kernel.cubin(90)]
    copy = pickle.loads(pickle.dumps(kernel))
    monkeypatch.setattr(subprocess, "run", None)
    for one in (copy, pickle.loads(pickle.dumps(copy))):
        assert [one.cubin(80), one.cubin(90)] == cubins and one._sources == kernel._sources
    with pytest.raises(ValueError, match="fill was saved for sm_80, sm_90, not sm_100"):
        copy.cubin(100)


@pytest.mark.workspace
def test_a_kernel_pickles_for_the_current_gpu_and_launches_with_no_rust(toolchain, tmp_path):
    sender = """
        import pathlib, pickle, sys
        from cuda.jit import rust

        module = rust.compile(sys.argv[2])
        pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps([module.kernel("each"), module.kernel("tiled")]))
    """
    receiver = """
        import pathlib, pickle, sys
        import numpy as np
        sys.path.insert(0, sys.argv[2])
        from keel_testing.core import Double
        from cuda.core import Array, Device

        Device().set_current()
        double, out = Double(), Array.from_numpy(np.zeros(8, "f4"))
        before = double.calls("cuLaunchKernel")
        for kernel in pickle.loads(pathlib.Path(sys.argv[1]).read_bytes()):
            kernel(out)
        print(double.calls("cuLaunchKernel") - before, double.take_faults())
    """
    crate = """
        #[keel::kernel] pub fn each(_out: keel::Disjoint<f32>) {}
        #[keel::kernel] pub fn tiled(_out: &mut keel::tile::Piece<f32, 32, 4>) {}
    """
    run_python(sender, path := tmp_path / "kernels.pickle", crate, **double_environment())
    assert (
        run_python(receiver, path, ROOT / "ci" / "testing", RUSTC="absent", **double_environment()) == "2 []"
    )


def lint(toolchain, tool, *arguments, folder):
    command = [Path(toolchain.rustc).with_name(tool), *arguments]
    environment = os.environ | {"RUSTC_BOOTSTRAP": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert not (done.returncode or done.stdout or done.stderr), done.stdout + done.stderr


def test_rustfmt(toolchain):
    lint(toolchain, "rustfmt", "--check", "--config-path", ROOT / "rust", *USERS, folder=ROOT)


@pytest.mark.parametrize("root", USERS, ids=lambda path: path.name)
def test_clippy(toolchain, root, tmp_path):
    flags = [*_toolchain.FLAGS, "--sysroot", toolchain.sysroot, "--emit=metadata", "-Dwarnings"]
    lint(toolchain, "clippy-driver", *flags, *toolchain.externs, "-Zcrate-attr=no_std", root, folder=tmp_path)


@pytest.mark.workspace  # They use cuda.compute, which a release of cuda-jit does not install.
def test_the_manuals_examples_run(toolchain, tmp_path, monkeypatch):
    simulate(monkeypatch)
    monkeypatch.setattr("cuda.core.Array", SimpleNamespace(from_numpy=np.array))
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "rust.md").read_text(), re.S)
    (script := tmp_path / "examples.py").write_text("\n".join(examples))
    names = runpy.run_path(str(script))
    assert names["y"].tolist() == [6] * 1000
