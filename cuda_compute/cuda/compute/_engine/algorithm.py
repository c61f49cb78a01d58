"""Runs an algorithm: packs the arguments, finds or builds the plan for their types, checks, and launches."""

from __future__ import annotations

import functools
import operator
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, cast

import numpy as np

from cuda import core
from cuda.compute._engine import survey
from cuda.compute._engine.addresses import array_classes, as_storage
from cuda.compute._engine.builder import Builder, Plan
from cuda.compute._engine.checks import Checks
from cuda.core import dispatch
from cuda.core.dispatch import SCRATCH_ALIGNMENT, Argument, Call, Group, Packer, Replayed, Rules
from cuda.jit import embed
from cuda.jit.embed import Target

Values = tuple[Any, ...]
F = TypeVar("F", bound=Callable[..., Any])

OWN_STORAGE: Any = object()  # In place of temp_storage: allocate it.

host_target = Target()  # Tests put a GPU on fibers here, to run its kernels on host arrays.


class _Built(NamedTuple):
    plan: Plan
    checks: Checks
    rules: Rules | None
    written: int  # A bit for each array.
    signature: dict[str, str]
    binaries: dict[str, bytes]


_built: dict[tuple[Any, ...], _Built] = {}
_instances: weakref.WeakSet[Algorithm] = weakref.WeakSet()
_prepared: weakref.WeakValueDictionary[tuple[Any, ...], Algorithm] = weakref.WeakValueDictionary()
_replayed: list[Replayed] = []


def replayed(function: F) -> F:
    """Makes a repeated one-line call run natively. `cuda.core.dispatch.Replayed` says what it may do."""
    if _is_profiled():
        return function
    _replayed.append(embed.replayed(function))
    return cast(F, _replayed[-1])


def _is_profiled() -> bool:
    return bool(os.environ.get("NVTX_INJECTION64_PATH"))


def clear_all_caches() -> None:
    """Forget the code that this process has built. The disk cache stays: see `cuda.jit.clear_cache`."""
    _built.clear()
    _prepared.clear()
    survey.forget()
    for algorithm in _instances:
        algorithm._quick.clear()
    for function in _replayed:
        function.forget()


class Algorithm:
    """A subclass names its arguments and counts, and writes its code in `_plan`.

    Instances are the objects that `make_*` returns, and a shared one serves the one-shot calls. A call
    keeps nothing in the instance, so threads can share one.
    """

    _name: ClassVar[str]
    _arguments: ClassVar[tuple[str, ...]]
    _counts: ClassVar[tuple[str, ...]] = ("num_items",)
    _by_value: ClassVar[tuple[str, ...]] = ()
    _counts_in_memory: ClassVar[bool] = True  # The first count may be an array.
    _reads_first: ClassVar[bool] = False
    _plan: ClassVar[Any]  # A static method that makes a Plan from a Builder and the options.

    def __init__(self, *options: Any) -> None:
        self._options = options
        self._signature: dict[str, str] = {}  # The types that a prepared object is held to.
        self._binaries: dict[str, bytes] | None = None  # A prepared object's cubins, by digest.
        self._pack = self._packer(self._arguments)
        self._quick: dict[tuple[Any, ...], tuple[Rules, int, Callable[..., None], Callable[..., int]]] = {}
        _instances.add(self)
        if _is_profiled():
            import nvtx

            self._run = nvtx.annotate(self._name, domain="cuda.compute")(self._run)  # type: ignore[method-assign]

    @classmethod
    @functools.cache
    def _shared(cls, *options: Any) -> Self:
        return cls(*options)

    @classmethod
    @functools.cache
    def _packer(cls, names: tuple[str, ...]) -> Packer:
        return embed.packer(names, cls._by_value)

    def _run(self, values: Values, counts: Values, stream: Any, storage: Any = OWN_STORAGE) -> int:
        """Returns the bytes of temporary storage that the call needs. With no storage that is all."""
        call = self._pack(*values)
        found = self._quick.get(call.key)
        if found is not None and call.obeys(found[0], counts):
            _, written, launch, scratch = found
            call.writes(written)
        else:
            call, (launch, scratch), counts = self._resolve(call, values, counts, stream)
        if storage is None:
            _check_stream(stream, call.device_id)
            size = scratch(call, *counts)
        elif storage is OWN_STORAGE:
            size = call.run(launch, scratch, counts, stream, None)
        else:
            lent = storage if type(storage) in array_classes else as_storage(storage)
            size = call.run(launch, scratch, counts, stream, lent)
        return size + SCRATCH_ALIGNMENT - 1 if size else 1

    def _unchecked_size(self, values: Values, counts: Values, stream: Any) -> int:
        """What `_run` gives with no storage, for arrays that only stand in for those of the real call."""
        call, built = self._find(self._arguments, values, stream)
        return built.plan.scratch(call, *map(_natural, counts, self._counts)) + SCRATCH_ALIGNMENT - 1

    def _resolve(self, call: Call, values: Values, counts: Values, stream: Any) -> tuple[Call, Plan, Values]:
        """The path of a first call, of unusual layouts, and of every error."""
        names = self._arguments
        in_memory = self._counts_in_memory and _is_in_memory(counts[0], call.device_id)
        if in_memory:
            names, values, counts = (*names, self._counts[0]), (*values, counts[0]), (0, *counts[1:])
        counts = tuple(map(_natural, counts, self._counts))
        call, built = self._find(names, values, stream)
        if in_memory:
            counts = (built.checks.bound(call, self._counts[0]), *counts[1:])
        if built.rules is None or not call.obeys(built.rules, counts):
            built.checks.check(call, counts)
        elif not in_memory and call.device_id is not None:
            self._quick[call.key] = (built.rules, built.written, *built.plan)
        call.writes(built.written)
        return call, built.plan, counts

    def _find(self, names: tuple[str, ...], values: Values, stream: Any) -> tuple[Call, _Built]:
        call = self._packer(names)(*values)
        device = (
            embed.device_of(self._packer(names)(*values), stream)
            if call.device_id is None
            else call.device_id
        )
        built = _built.get((self._name, self._options, call.key, device))
        if built is None:
            if proxy := next(_proxies(names, call), None):
                raise TypeError(
                    f"{proxy} holds a proxy, which has no data: proxies serve only in make_* calls"
                )
            target = host_target if device < 0 else Target.of_device(device)
            call, code, plan = self._generate(names, values, target)
            self._hold_to(code.signature)
            binaries = self._compile(code)
            code.unit.load(next(iter(binaries.values())), device)
            checks = Checks(code.accesses, self._counts, reads_first=self._reads_first)
            stored = {} if device < 0 else binaries
            built = _Built(plan, checks, checks.quick_rules(), checks.written, code.signature, stored)
            _built[self._name, self._options, call.key, device] = built
        self._hold_to(built.signature)
        if self._binaries is not None:
            self._binaries = self._binaries | built.binaries
        return call, built

    def _generate(self, names: tuple[str, ...], values: Values, target: Target) -> tuple[Call, Builder, Plan]:
        def generate(call: Call) -> tuple[Builder, Plan]:
            arguments = dict(zip(names, dispatch.describe(call), strict=True))
            code = Builder(
                target, call.word_count, arguments, names[-1] if names[-1] in self._counts else None
            )
            return code, self._plan(code, *self._options)

        call, (code, plan) = embed.specialise(self._packer(names), values, generate)
        return call, code, plan

    def _compile(self, code: Builder) -> dict[str, bytes]:
        digest = code.unit.digest()
        stored = None if code.target.runs_on_host else (self._binaries or {}).get(digest)
        return {digest: stored or code.unit.compile()}

    def _hold_to(self, signature: dict[str, str]) -> None:
        for name, expected in self._signature.items():
            if signature.get(name, expected) != expected:
                raise TypeError(
                    f"{name} holds {signature[name]}, but this {self._name} was made for {expected}"
                )

    def _prepare(self, values: Values, compute_capability: Any) -> Self:
        """Builds for the arguments' own device, or for the GPUs named."""
        self._binaries = {}
        call = self._pack(*values)
        if compute_capability is not None:
            targets = [Target(capability) for capability in _capabilities(compute_capability)]
        elif any(_proxies(self._arguments, call)):
            targets = [Target.of_device(core.Device().device_id)]
        else:
            call, built = self._find(self._arguments, values, None)
            self._signature = built.signature
            return self._interned(call, *self._binaries)
        for target in targets:
            _, code, _ = self._generate(self._arguments, values, target)
            self._signature, self._binaries = code.signature, self._binaries | self._compile(code)
        return self

    def _interned(self, call: Call, *digests: str) -> Self:
        """`make_*` gives one object for the same types, as NVIDIA's does."""
        return cast(Self, _prepared.setdefault((type(self), self._options, call.key, digests), self))

    def serialize(self) -> bytes:
        """The same as `cuda.compute.serialize(self)`."""
        from cuda.compute.algorithms._serialization import serialize

        return serialize(self)

    def __reduce__(self) -> tuple[Any, ...]:
        from cuda.compute.algorithms._serialization import deserialize

        return deserialize, (self.serialize(),)

    def __repr__(self) -> str:
        return f"<{self._name} of {', '.join(f'{name}: {type_}' for name, type_ in self._signature.items())}>"


def _check_stream(stream: Any, device: int | None) -> None:
    """A call that only asks for a size queues nothing, but refuses what the next call would."""
    if not (stream is None or isinstance(stream, core.Stream) or device in (None, -1)):
        core.Device(device).create_stream(stream)


def _is_in_memory(count: Any, device: int | None) -> bool:
    """A host array beside device arrays is just a number."""
    if isinstance(count, np.ndarray):
        return device == -1
    if isinstance(count, int | float | str | np.generic) or count is None:
        return False
    place = embed.packer(["count"])(count).device_id
    return place is not None and (place >= 0 or device == -1)


def _natural(count: Any, name: str) -> int:
    try:
        number = operator.index(count.item() if isinstance(count, np.ndarray) and count.size == 1 else count)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(count).__name__}") from None
    if not 0 <= number < 2**62:
        raise ValueError(f"{name} must be between 0 and 2**62, got {number}")
    return number


def _proxies(names: Sequence[str], call: Call) -> Iterator[str]:
    def has_proxy(argument: Argument) -> bool:
        match argument:
            case Group(key=("proxy" | "proxy_value", *_)):
                return True
        return any(map(has_proxy, getattr(argument, "members", ())))

    return (
        name for name, argument in zip(names, dispatch.describe(call), strict=True) if has_proxy(argument)
    )


def _capabilities(given: Any) -> list[int]:
    """Takes 90, (9, 0), "90", "9.0" or "sm_90", or a list of those."""
    match given:
        case (int(major), int(minor)) if 0 <= minor <= 9 and not isinstance(given, list):
            return _capabilities(10 * major + minor)
        case [_, *_]:
            return sorted({capability for one in given for capability in _capabilities(one)})
        case str() if (digits := given.removeprefix("sm_").replace(".", "")).isdecimal():
            return _capabilities(int(digits))
        case int() if given >= 75:
            return [given]
    raise ValueError(
        f"compute_capability must be 75 or more, as in 90, (9, 0), '9.0' or a list of those; got {given!r}"
    )
