"""`cuda.jit`: a `Kernel` whose arrays are all Mutable, and whose NumPy arguments travel to the
GPU and back.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from cuda.core.dispatch import ArrayArgument, Call, describe
from cuda.jit._backend.target import Target
from cuda.jit._language.captures import EXPANDERS
from cuda.jit._language.marks import Mark, marked
from cuda.jit._runtime.portable import portable
from cuda.jit._simt.compiled import CompiledKernel
from cuda.jit._simt.context import Options
from cuda.jit._simt.kernel import Kernel
from cuda.jit.numba._arrays import DeviceNDArray, is_cuda_array, to_device
from cuda.jit.numba._context import core_stream, given_stream, gpu_count
from cuda.jit.numba._missing import Explaining
from cuda.jit.numba.types import Signature, signature_of

_FOR_ALL_THREADS = 256
# What these ask for always happens, or cannot change a result.
_HARMLESS = {"boundscheck", "cache", "debug", "forceinline", "inline", "launch_bounds", "lineinfo", "lto"}
_HARMLESS |= {"max_registers", "opt"}


class _WithConstants(dict[type, Any]):
    """Expanders under which a NumPy array that a kernel captures stands for a copy on the GPU, made once."""

    def __init__(self) -> None:
        self._copies: dict[int, tuple[Any, ...]] = {}

    def __missing__(self, kind: type) -> Any:
        self[kind] = self._uploaded if issubclass(kind, np.ndarray) else EXPANDERS[kind]
        return self[kind]

    def _uploaded(self, array: np.ndarray) -> tuple[None, DeviceNDArray]:
        if id(array) not in self._copies:
            self._copies[id(array)] = array, to_device(array)
        return None, self._copies[id(array)][1]


class _Named:
    """A named tuple whose names reach the kernel."""

    def __init__(self, fields: tuple[str, ...], members: tuple[Any, ...]) -> None:
        self._expansion = (("named tuple", fields), *members)

    def __keel_expand__(self) -> tuple[Any, ...]:
        return self._expansion


def _rebuilt(given: tuple[Any, ...], members: list[Any]) -> Any:
    fields = getattr(given, "_fields", ())
    return _Named(fields, tuple(members)) if fields else tuple(members)


def _with_names(arg: Any) -> Any:
    return _rebuilt(arg, list(map(_with_names, arg))) if isinstance(arg, tuple) else arg


class _Form(Kernel):
    """The kernel for one signature, or for any arguments."""

    def __init__(self, function: FunctionType, options: Options, signature: Signature | None) -> None:
        self._expanders = _WithConstants() if gpu_count() else EXPANDERS
        super().__init__(_typed(function, signature), options)
        self.signature = signature

    def takes(self, args: tuple[Any, ...]) -> bool:
        wanted = self.signature.args if self.signature else ()
        given = describe(self._packer(self._function, *args))[1:]
        return all(map(_fits, given, wanted))

    def _generate(self, call: Call, target: Target, block: Any, wide: bool) -> CompiledKernel:
        wanted = self.signature.args if self.signature else ()
        for name, given, type_ in zip(self._signature.parameters, describe(call)[1:], wanted, strict=False):
            if not _fits(given, type_):
                shown = (
                    f"a {given.ndim}-D array of {given.dtype}"
                    if isinstance(given, ArrayArgument)
                    else "no array"
                )
                raise TypeError(f"{name} of {self.__name__} is declared {type_!r}, but is {shown}")
        return super()._generate(call, target, block, wide)


def _fits(given: Any, wanted: Any) -> bool:
    if isinstance(given, ArrayArgument):
        return (given.ndim, given.dtype) == (wanted.ndim, wanted.dtype)
    return wanted.ndim is None


def _typed(function: Any, signature: Signature | None) -> FunctionType:
    """Numba ignores annotations, and converts numbers as the signature says."""
    annotations = {}
    if signature is not None:
        names = list(inspect.signature(function).parameters)
        if len(names) != len(signature.args):
            raise TypeError(
                f"{function.__name__} has {len(names)} parameters, but its signature {len(signature.args)}"
            )
        declared = zip((*names, "return"), (*signature.args, signature.return_type), strict=True)
        annotations = {name: of for name, of in declared if of and of.dtype is not None and of.ndim is None}
    return marked(function, Mark.NUMBA, annotations)


class Dispatcher(Explaining):
    """`f[grid, block, stream, shared_bytes](*args)` launches it. Other kernels can also call it."""

    _shown_as = "kernel"

    def __init__(self, function: FunctionType, options: Options, signatures: list[Signature]) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self._options, self._signatures = function, options, signatures
        self._as_helper = _typed(function, signatures[0] if len(signatures) == 1 else None)
        if any(each.return_type and each.return_type.dtype is not None for each in signatures):
            raise TypeError(
                f"A kernel returns void; give {function.__name__} device=True, or another signature"
            )

    @functools.cached_property
    def _forms(self) -> list[_Form]:
        given: list[Signature | None] = [*self._signatures] or [None]
        return [_Form(self.py_func, self._options, each) for each in given]

    def _form_for(self, args: tuple[Any, ...]) -> _Form:
        *others, last = self._forms
        return next((form for form in others if form.takes(args)), last) if others else last

    def __keel_expand__(self) -> tuple[None, FunctionType]:
        return None, self._as_helper

    def __getitem__(self, launch: Any) -> Callable[..., None]:
        if not isinstance(launch, tuple) or not 2 <= len(launch) <= 4:
            raise ValueError(
                f"A launch is [grid, block], then optionally a stream and shared bytes; got {launch!r}"
            )
        return functools.partial(self._launch, *launch, *(0, 0)[len(launch) - 2 :])

    def _launch(self, grid: Any, block: Any, stream: Any, shared_bytes: int, *args: Any) -> None:
        queue, travelling = given_stream(stream), dict[int, tuple[np.ndarray, DeviceNDArray]]()
        if gpu_count():
            args = tuple([_on_device(arg, stream, travelling) for arg in args])
            if queue is None and not any(
                hasattr(arg, "__dlpack__") and not isinstance(arg, np.generic) for arg in args
            ):  # It would run on the host.
                queue = core_stream(0)
        else:
            args = tuple(map(_with_names, args))
        self._form_for(args)[grid, block, queue, shared_bytes](*args)
        for host, copy in travelling.values():
            if host.flags.writeable:
                copy.copy_to_host(host, stream)

    def __call__(self, *args: Any) -> None:
        raise ValueError(f"A kernel needs its launch: call {self.py_func.__name__}[grid, block](...)")

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., None]:
        """A 1-D launch of at least `ntasks` threads."""
        if ntasks < 0:
            raise ValueError(f"forall() needs a number of tasks that is not negative, not {ntasks}")
        threads = tpb or _FOR_ALL_THREADS
        return self[-(-ntasks // threads), threads, stream, sharedmem]

    def specialize(self, *args: Any) -> Dispatcher:
        """The kernel itself, since finding its code for some arguments takes no Python."""
        return self

    def compile(
        self, *args: Any, arch: str | int | None = None, block: Any = _FOR_ALL_THREADS
    ) -> CompiledKernel:
        """As `cuda.jit.Kernel.compile`: it takes arguments, and not a signature."""
        args = tuple(map(_with_names, args))
        return self._form_for(args).compile(*args, arch=arch, block=block)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (portable(self.py_func), self._options, self._signatures)

    def __repr__(self) -> str:
        return f"<kernel {self.py_func.__name__}>"


def _unpickle(sent: Any, options: Options, signatures: list[Signature]) -> Dispatcher:
    return Dispatcher(sent._function, options, signatures)


def _on_device(arg: Any, stream: Any, travelling: dict[int, tuple[np.ndarray, DeviceNDArray]]) -> Any:
    if type(arg) is DeviceNDArray:
        return arg._items
    if isinstance(arg, tuple):
        return _rebuilt(arg, [_on_device(member, stream, travelling) for member in arg])
    if not isinstance(arg, np.ndarray):
        return arg
    if is_cuda_array(arg):
        return to_device(arg)._items
    if id(arg) not in travelling:
        travelling[id(arg)] = arg, to_device(arg, stream)
    return travelling[id(arg)][1]._items


def jit(func_or_sig: Any = None, device: bool = False, *, fastmath: Any = False, **options: Any) -> Any:
    """Makes a kernel, or with `device=True` a function for kernels. It may be given a signature, or a list of
    them.
    """
    if unknown := [name for name, value in options.items() if name not in _HARMLESS and value]:
        instead = "; use cuda.jit.extern" * (unknown[0] == "link")
        raise TypeError(f"Keel's Numba layer has no cuda.jit({unknown[0]}=...){instead}")
    is_function = inspect.isfunction(func_or_sig) or hasattr(func_or_sig, "py_func")
    listed = func_or_sig if isinstance(func_or_sig, list) else [func_or_sig]
    signatures = [] if is_function or func_or_sig is None else list(map(signature_of, listed))

    def decorate(given: Any) -> Any:
        function = getattr(given, "py_func", given)
        if not device:
            return Dispatcher(
                function, Options(True, False, True, None, None, bool(fastmath), True), signatures
            )
        helper = _typed(function, signatures[0] if len(signatures) == 1 else None)
        vars(helper)["py_func"] = function
        return helper

    return decorate(func_or_sig) if is_function else decorate
