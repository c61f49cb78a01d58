"""Finds rustc, and builds once for each: `core` and `keel` for the GPU, and our macros and linker."""

from __future__ import annotations

import atexit
import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from cuda.jit._backend import cache as _cache
from cuda.jit._language.errors import CompileError

CRATES = Path(__file__).with_name("crates")
TARGET = "nvptx64-nvidia-cuda"
# rustc's output serves every GPU: the architecture is chosen when LLVM's IR becomes PTX.
CODE_FLAGS = ("-Ctarget-cpu=sm_75", "-Copt-level=3", "-Ccodegen-units=1", "-Cpanic=abort")
FLAGS = ("--edition=2024", "--crate-type=rlib", f"--target={TARGET}", *CODE_FLAGS)
# No pass may run before the barriers are linked in and known to be convergent.
UNOPTIMISED = "-Cno-prepopulate-passes"
# rustc ties a crate to one build of its dependencies, so each build has random bytes to key them by.
_IDENTITY = "identity"
_OLDEST = (1, 96)  # cuda.pathfinder's doctor has the same number.
_FULL = re.compile("No space left on device|Disk quota exceeded")  # As rustc and LLVM's tools report it.
_ADVICE = (
    "Kernels in Rust need Rust 1.96 with its source. Get conda-forge's `rust` and `rust-src` "
    "(in Keel's repository, `./pixiw run fetch-rust`) or rustup's component `rust-src`, "
    "and put rustc on PATH or set RUSTC. Kernels that were saved elsewhere load without Rust."
)
_NEED_A_HEAP = ("alloc", "std", "Vec", "vec", "Box", "String", "format", "Rc", "Arc", "to_vec", "to_string")
_NO_HEAP = (
    "note: a kernel has no heap to allocate from, and so neither `alloc` nor `std`; "
    "use an array of fixed length, or pass one in"
)


def find() -> Toolchain:
    name = os.environ.get("RUSTC") or "rustc"
    if not (path := shutil.which(name)):
        missing = "rustc is not on PATH" if name == "rustc" else f"RUSTC names {name}, which was not found"
        raise RuntimeError(f"{missing}. {_ADVICE}")
    return _toolchain(os.path.abspath(path), _cache.folder())


@functools.cache
def _toolchain(rustc: str, cache: str) -> Toolchain:
    return Toolchain(rustc, Path(cache).absolute())


def run(
    *command: str | Path, folder: Path | None = None, **variables: str
) -> subprocess.CompletedProcess[str]:
    """If the program fails, what it wrote to stderr is the error's message."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ
        | {"RUSTC_BOOTSTRAP": "1", **variables},  # The GPU target is open only to nightly features.
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        headlines = "".join(line for line in done.stderr.splitlines() if line.startswith("error"))
        is_missing = any(
            words in headlines
            for words in ("cannot find", "can't find", "undeclared", "unresolved", "no method")
        )
        note = (
            f"\n{_NO_HEAP}" if is_missing and any(f"`{name}`" in headlines for name in _NEED_A_HEAP) else ""
        )
        raise CompileError(f"{Path(command[0]).name} failed:\n{done.stderr.rstrip()}{note}")
    return done


def _digest_of(*crates: str) -> str:
    files = (
        path for crate in crates for path in sorted((CRATES / crate / "src").rglob("*")) if path.is_file()
    )
    return _cache.digest(*(path.read_bytes() for path in files))


class Toolchain:
    def __init__(self, rustc: str, cache: Path) -> None:
        self.rustc, self._cache = rustc, cache
        self._uncached: set[str] = set()
        version, root = self._ask("-vV"), Path(self._ask("--print=sysroot"))
        release, host = (re.search(rf"(?m)^{key}: (\S+)", version) for key in ("release", "host"))
        if not (release and host):
            raise RuntimeError(f"{rustc} does not answer as rustc does. {_ADVICE}")
        if tuple(map(int, release[1].split(".")[:2])) < _OLDEST:
            raise RuntimeError(f"{rustc} is Rust {release[1]}. {_ADVICE}")
        self.root, self.host = root, host[1]
        self._library = root / "lib" / "rustlib" / "src" / "rust" / "library"
        if not self._library.exists():
            raise RuntimeError(f"{rustc} lacks {self._library}. {_ADVICE}")
        self._core_key = _cache.digest(version, *FLAGS)
        self._tools_key = _cache.digest(version, _digest_of("keel-macros", "keel-build"))
        self._crate_key = _digest_of("keel")

    def _ask(self, question: str) -> str:
        return subprocess.run([self.rustc, question], capture_output=True, text=True).stdout.strip()

    @property
    def sysroot(self) -> Path:
        return self._built(f"rust-core-{self._core_key[:32]}", self._build_core)

    @property
    def core(self) -> list[Path]:
        """The code of `core`, and of the compiler's own functions."""
        return sorted(self.sysroot.rglob("*.bc"), reverse=True)

    @property
    def tools(self) -> Path:
        """Holds the procedural macros, and the program keel-link."""
        return self._built(f"rust-tools-{self._tools_key[:32]}", self._build_tools)

    @property
    def runtime(self) -> Path:
        """Holds libkeel.rmeta and keel.bc."""
        key = _cache.digest(
            self._crate_key, *((one / _IDENTITY).read_bytes() for one in (self.sysroot, self.tools))
        )
        return self._built(f"rust-keel-{key[:32]}", self._build_runtime)

    @property
    def key(self) -> str:
        """For cache entries that rustc or the linker wrote."""
        return _cache.digest((self.runtime / _IDENTITY).read_bytes())

    @property
    def externs(self) -> list[str]:
        """The flags that let a crate use `keel`."""
        return [f"-L{self.runtime}", f"-Ldependency={self.tools}", "--extern=keel"]

    def compile(self, *arguments: str | Path, folder: Path) -> str:
        """Runs rustc for the GPU, and returns its warnings."""
        done = run(self.rustc, *FLAGS, UNOPTIMISED, "--sysroot", self.sysroot, *arguments, folder=folder)
        return done.stderr.rstrip()

    def link(self, *arguments: str | Path, folder: Path) -> str:
        """Runs keel-link, and returns what it prints."""
        return run(self.tools / "keel-link", self.root, *arguments, folder=folder).stdout

    def _build_core(self, folder: Path) -> None:
        (output := folder / "lib" / "rustlib" / TARGET / "lib").mkdir(parents=True)
        common = [self.rustc, *FLAGS, "--cap-lints=allow", "-Zforce-unstable-if-unmarked"]
        common += ["--emit=metadata,llvm-bc"]
        run(*common, "--crate-name=core", self._library / "core/src/lib.rs", folder=output)
        run(
            *common,
            *("--crate-name=compiler_builtins", "--extern=core=libcore.rmeta"),
            *('--cfg=feature="compiler-builtins"', '--cfg=feature="mem"'),
            self._library / "compiler-builtins/compiler-builtins/src/lib.rs",
            folder=output,
        )

    def _build_tools(self, folder: Path) -> None:
        if not shutil.which(linker := os.environ.get("CC") or "cc"):
            raise RuntimeError(f"Rust links its macros with a C compiler, but {linker} was not found; set CC")
        common = (self.rustc, "--edition=2024", "-Cstrip=symbols", f"-Clinker={linker}")
        macros, build = CRATES / "keel-macros" / "src", CRATES / "keel-build" / "src"
        kind = ("--crate-type=proc-macro", "--extern=proc_macro", "--crate-name=keel_macros")
        run(*common, *kind, macros / "lib.rs", folder=folder)
        run(
            *common,
            "--crate-type=rlib",
            "--crate-name=keel_build",
            "-Copt-level=1",
            build / "lib.rs",
            folder=folder,
        )
        run(*common, "-L.", "--extern=keel_build", build / "bin" / "keel-link.rs", folder=folder)
        (folder / "libkeel_build.rlib").unlink()

    def _build_runtime(self, folder: Path) -> None:
        source = CRATES / "keel" / "src"
        self.compile(
            *("--crate-name=keel", "--emit=metadata,llvm-bc", f"--remap-path-prefix={source}=keel"),
            *(f"-L{self.tools}", "--extern=keel_macros", source / "lib.rs"),
            folder=folder,
        )

    def _built(self, name: str, build: Callable[[Path], None]) -> Path:
        """A folder of the cache or, if that cannot take it, one that lasts as long as the process."""
        if name not in self._uncached:
            try:
                return _built_in(self._cache, name, build)
            except OSError as error:
                reason = error.strerror or str(error)
            except CompileError as error:
                if not (full := _FULL.search(str(error))):
                    raise
                reason = full[0]
            _cache.warn_of_no_cache(str(self._cache), reason)
            self._uncached.add(name)
        return _built_in(_temporary_folder(), name, build)


@functools.cache
def _temporary_folder() -> Path:
    folder, owner = Path(tempfile.mkdtemp(prefix="keel-rust-")).absolute(), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # A forked child leaves it to its parent.
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def _built_in(parent: Path, name: str, build: Callable[[Path], None]) -> Path:
    """One process builds the folder while the others wait, and it appears whole."""
    import fcntl

    folder = parent / name
    parent.mkdir(0o700, parents=True, exist_ok=True)
    _cache._check_private(str(parent))
    if not _is_whole(folder):
        with open(f"{folder}.lock", "w") as lock, tempfile.TemporaryDirectory(dir=parent) as scratch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_whole(folder):
                (staged := Path(scratch, name)).mkdir()
                build(staged)
                (staged / _IDENTITY).write_bytes(os.urandom(16))
                files = (path for path in staged.rglob("*") if path.is_file())
                sizes = {str(path.relative_to(staged)): path.stat().st_size for path in files}
                (staged / "sizes.json").write_text(json.dumps(sizes))
                shutil.rmtree(folder, ignore_errors=True)
                staged.rename(folder)
    return folder


def _is_whole(folder: Path) -> bool:
    try:
        sizes = json.loads((folder / "sizes.json").read_text())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False
