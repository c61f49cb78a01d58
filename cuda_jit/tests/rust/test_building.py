"""The toolchain, crates of several files, the cache, saved files, and the lints of our own Rust."""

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
from keel_testing.rust import ROOT, simulate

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
    (tmp_path / toolchain.sysroot.name).symlink_to(toolchain.sysroot)
    monkeypatch.setenv("KEEL_CACHE_DIR", str(tmp_path))
    rust.compile(FILL.format(98765))
    (_toolchain.find().runtime / "runtime.bc").write_bytes(b"cut short")
    assert "98765" in rust.compile(FILL.format(98765)).kernel("fill").ptx(90)


@pytest.mark.parametrize("arch", [75, 86, 100, 110, 120])
def test_other_architectures_assemble(toolchain, kernels, arch):
    for name in ("warps", "tiles::summarise", "quotients", *("rotate", "double_tiles") * (arch >= 90)):
        assert f".target sm_{arch}" in kernels.kernel(name).ptx(arch)
        assert kernels.kernel(name).cubin(arch).startswith(b"\x7fELF")


def test_a_saved_file(toolchain, tmp_path, monkeypatch):
    module, path = rust.compile(FILL.format(7)), tmp_path / "fill.keel"
    with pytest.raises(ValueError, match="nothing to save yet"):
        module.save(path, 90)
    kernel = module.kernel("fill")
    module.save(path, ["sm_80", 90])
    with pytest.raises(TypeError, match=r"cannot be pickled: use Module\.save"):
        pickle.dumps(module.kernel("fill"))
    monkeypatch.setenv("RUSTC", "absent")
    loaded = rust.load(path)
    assert [loaded.kernel("fill").cubin(arch) for arch in (80, 90)] == [kernel.cubin(80), kernel.cubin(90)]
    with pytest.raises(ValueError, match="fill was saved for sm_80, sm_90, not sm_100"):
        loaded.kernel("fill").cubin(100)
    with pytest.raises(ValueError, match=r"fill with checked=False was not saved\. The file has: fill"):
        loaded.kernel("fill", checked=False)

    first, checksum, body = (whole := path.read_bytes()).split(b"\n", 2)
    assert (first, checksum.decode()) == (b"keel rust 1", hashlib.sha256(body).hexdigest())
    damaged = {b"": "was not written by", whole[:-1]: "is damaged", b"keel rust 2\n": "has format 2"}
    for data, reason in damaged.items():
        path.write_bytes(data)
        with pytest.raises(ValueError, match=reason):
            rust.load(path)


def lint(toolchain, tool, *arguments, folder):
    command = [Path(toolchain.rustc).with_name(tool), *arguments]
    environment = os.environ | {"RUSTC_BOOTSTRAP": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert not (done.returncode or done.stdout or done.stderr), done.stdout + done.stderr


def test_rustfmt(toolchain):
    crate = _toolchain.CRATE
    lint(toolchain, "rustfmt", "--check", "--config-path", crate, crate / "lib.rs", *USERS, folder=ROOT)


@pytest.mark.parametrize("root", [_toolchain.CRATE / "lib.rs", *USERS], ids=lambda path: path.name)
def test_clippy(toolchain, root, tmp_path):
    flags = [*_toolchain.FLAGS, "--sysroot", toolchain.sysroot, "--emit=metadata", "-Dwarnings"]
    if root in USERS:
        flags += [*_toolchain.FEATURES, "-Zcrate-attr=no_std", "-L", toolchain.runtime, "--extern=keel"]
    lint(toolchain, "clippy-driver", *flags, root, folder=tmp_path)


def test_the_manuals_examples_run(toolchain, tmp_path, monkeypatch):
    simulate(monkeypatch)
    monkeypatch.setattr("cuda.core.Array", SimpleNamespace(from_numpy=np.array))
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "rust.md").read_text(), re.S)
    (script := tmp_path / "examples.py").write_text("\n".join(examples))
    names = runpy.run_path(str(script))
    assert names["y"].tolist() == [6] * 1000
