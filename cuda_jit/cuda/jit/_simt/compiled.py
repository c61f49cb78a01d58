"""One compiled form of a kernel: its binary, what can be learnt from that, and its loading."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path

from cuda.jit._backend import cache, cubins, toolchains
from cuda.jit._language.errors import CompileError
from cuda.jit._runtime.kernel import Loaded, bind_cubin, plan_for
from cuda.jit._simt.context import Context
from cuda.jit._simt.generate import Generated
from cuda.jit._simt.notes import Note, float64_notes, local_memory_notes


def _options_of(context: Context) -> dict[str, bool]:
    options = context.options
    return {"lineinfo": True, "fma": options.fma or options.fastmath, "fastmath": options.fastmath}


def _arch_of(context: Context) -> str:
    capability = context.target.capability
    return f"sm_{capability}{'a' * (context.has_ptx and capability >= 90)}"


def digest_of(generated: Generated) -> str:
    """Of all that decides the binary, except where the source lies."""
    text, context = re.sub(r"(?m)^#line .*$", "", generated.text), generated.context
    return cache.digest(text, _arch_of(context), repr(_options_of(context)), *context.links)


class CompiledKernel:
    """A kernel as compiled for one GPU, one block and one set of argument types. See `Kernel.compile`."""

    __module__ = "cuda.jit"

    def __init__(self, generated: Generated, preloaded: Mapping[str, bytes]) -> None:
        self._generated, self._context = generated, generated.context
        try:
            self._binary = (preloaded and preloaded.get(digest_of(self._generated))) or self._compile()
        except Exception as error:
            if not (self._context.has_ptx or self._context.foreign_source) or isinstance(error, OSError):
                raise
            raise CompileError(
                f"the PTX or external code in {generated.name} does not compile:\n{error}"
            ) from None

    @property
    def _options(self) -> dict[str, bool]:
        return _options_of(self._context)

    def _compile(self) -> bytes:
        if self._context.target.runs_on_host:
            return toolchains.compile_for_host(self.cpp, "-O1" if self._context.threads_meet else "-O2")
        return toolchains.compile_for_gpu(self.cpp, self.arch, tuple(self._context.links), **self._options)

    @property
    def arch(self) -> str:
        """Such as "sm_90". With inline PTX it is "sm_90a", which has all of that GPU's instructions."""
        return _arch_of(self._context)

    @property
    def cpp(self) -> str:
        """The whole program. The kernel's own functions come last, after the run-time headers."""
        return self._generated.text

    @functools.cached_property
    def ptx(self) -> str:
        """The kernel as PTX."""
        linked = bool(self._context.links)
        return toolchains.compile_to_ptx(self.cpp, self.arch, relocatable=linked, **self._options)

    @property
    def cubin(self) -> bytes:
        """The machine code, as the driver loads it and `cuobjdump` reads it."""
        return self._binary

    @property
    def registers(self) -> int:
        """For each thread."""
        return cubins.attribute(self._binary, cubins.REGISTER_COUNT)

    @property
    def local_bytes(self) -> int:
        """For each thread: spilled registers, and local arrays that did not stay in registers."""
        return cubins.attribute(self._binary, cubins.STACK_SIZE)

    @property
    def shared_bytes(self) -> int:
        """For each block, before the dynamic part."""
        return self._generated.shared_bytes

    @functools.cached_property
    def notes(self) -> list[Note]:
        """The lines that are likely to be slow: each has a `kind`, a `filename`, a `line` and a `message`.

        "local" marks a use of local memory, for spilled registers or an array that is not in registers.
        "float64" marks arithmetic in that type where the arrays hold narrower floats.
        """
        found = float64_notes(self._generated) + (
            local_memory_notes(self._binary) if self.local_bytes else []
        )
        return sorted(found, key=lambda note: (note.filename, note.line))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `Kernel.load`."""
        from cuda.jit._runtime import stored

        Path(path).write_bytes(
            stored.dumps("kernel", {"binaries": {digest_of(self._generated): self._binary}})
        )

    def _load(self, device_id: int) -> Loaded:
        generated, context = self._generated, self._context
        room = context.target.shared_bytes_per_block - self.shared_bytes
        dynamic_limit = room if context.has_dynamic_shared else 0
        rules = {
            "block": context.block,
            "cluster": context.cluster,
            "rank": context.rank or (min(context.default_rank, 3) if context.is_inferred else 0),
            "shared_bytes": self.shared_bytes,
            "dynamic_limit": dynamic_limit,
            "cooperative": context.cooperative,
            "tiled": [(array, generated.arrays[array].name, *rest) for array, *rest in context.tensor_maps],
            "explain": context.sites.explain,
            "integers": generated.integers,
        }
        loaded = plan_for(
            generated.name, generated.words, generated.arrays, **(rules | dict(generated.rules))
        )
        if context.target.runs_on_host:
            library = toolchains.load_on_host(self._binary)
            loaded.plan.bind_host(toolchains.address_of(library, generated.symbol), library)
        else:
            bind_cubin(
                loaded.plan, self._binary, generated.symbol, device_id, self.shared_bytes + dynamic_limit
            )
        return loaded

    def __repr__(self) -> str:
        use = f"{self.registers} registers, {self.shared_bytes} bytes shared, {self.local_bytes} bytes local"
        notes = "".join(f"\n  {note}" for note in self.notes)
        return f"<CompiledKernel {self._generated.name} for {self.arch}: {use}{notes}>"
