"""PyTorch, CuPy and JAX behind one interface, and imitations of them for the driver's stand-in.

An imitation has the names that Keel looks for, and its library's habits: where work goes, and when memory is
reused.
"""

import contextlib
import functools
import sys
import threading
from types import ModuleType, SimpleNamespace

import numpy as np

from cuda import core
from cuda.core._driver.bindings import call, driver
from keel_testing.core import TESTS

ITEMS = 32


@functools.cache
def kernel(name):
    return _cubin().get_kernel(name)


@functools.cache
def _cubin():
    return core.Program((TESTS / "kernels.cu").read_text(), "c++").compile("cubin")


def run(name, stream, *args):
    """On a bare address, so that Keel learns nothing from it."""
    config = core.LaunchConfig(grid=1, block=ITEMS)
    core.launch(core.Stream.from_handle(stream or 1), config, kernel(name), *args)


class Torch:
    def __init__(self):
        import torch

        self.torch, self.new_stream, self.using = torch, torch.cuda.Stream, torch.cuda.stream

    def current(self):
        return self.torch.cuda.current_stream().cuda_stream

    def full(self, value):
        return self.torch.full((ITEMS,), value, dtype=self.torch.int32, device="cuda")

    def take(self, array, by_interface):
        return self.torch.as_tensor(array, device="cuda") if by_interface else self.torch.from_dlpack(array)

    def capture(self, body):
        """Returns a function that replays it on the current stream."""
        with self.torch.cuda.graph(graph := self.torch.cuda.CUDAGraph()):
            body()
        return graph.replay


class CuPy:
    def __init__(self):
        import cupy

        self.cupy, self.new_stream = cupy, functools.partial(cupy.cuda.Stream, non_blocking=True)

    def using(self, stream):
        return stream

    def current(self):
        return self.cupy.cuda.get_current_stream().ptr

    def full(self, value):
        return self.cupy.full(ITEMS, value, np.int32)

    def take(self, array, by_interface):
        return self.cupy.asarray(array) if by_interface else self.cupy.from_dlpack(array)


def jax_full(value):
    import jax.numpy as jnp

    return jnp.full(ITEMS, value, jnp.int32)


def real():
    return [Torch(), CuPy()], jax_full


# The imitations


class _Stream:
    def __init__(self):
        self.ptr = self.cuda_stream = int(call(driver.cuStreamCreate, 1))

    def __del__(self):
        if not sys.is_finalizing():
            call(driver.cuStreamDestroy, self.ptr)


class _Memory:
    """Freed in the order of the stream that it was allocated on, or with none at once."""

    dtype, shape, strides, is_cuda, device = np.dtype(np.int32), (ITEMS,), (4,), True, 0

    def __init__(self, stream=None, exported=None):
        self.stream, self.exported = stream, exported
        if exported:
            address = exported[1]
        else:
            address = (
                call(driver.cuMemAllocAsync, 4 * ITEMS, stream.ptr)
                if stream
                else call(driver.cuMemAlloc, 4 * ITEMS)
            )
        self.data = SimpleNamespace(ptr=int(address), device_id=0)

    def __del__(self):
        if not (self.exported or sys.is_finalizing()):
            call(driver.cuMemFreeAsync, self.data.ptr, self.stream.ptr) if self.stream else call(
                driver.cuMemFree, self.data.ptr
            )

    def __dlpack__(self, **options):
        view = core.Array(core.Buffer.from_handle(self.data.ptr, 4 * ITEMS, owner=self), ITEMS, np.int32)
        return view.__dlpack__(**options | {"stream": -1})

    def __dlpack_device__(self):
        return 2, 0

    def __add__(self, one):
        result = type(self)(self.library.stream())
        run("increment", result.stream.ptr, result.data.ptr, self.data.ptr)
        return result

    def tolist(self):
        return core.Array(core.Buffer.from_handle(self.data.ptr, 4 * ITEMS), ITEMS, np.int32).tolist()


class _Imitation:
    def __init__(self, package, array_name, **members):
        self._local, self._default = threading.local(), SimpleNamespace(ptr=0, cuda_stream=0)
        self.Array = type(array_name, (_Memory,), {"__module__": package, "library": self, **members})
        self.module, self.cuda = (
            sys.modules.setdefault(name, ModuleType(name)) for name in (package, f"{package}.cuda")
        )
        self.new_stream = type("Stream", (_Stream,), {"__module__": package})
        vars(self.module).update({array_name: self.Array, "cuda": self.cuda})

    def stream(self, device=0):
        return getattr(self._local, "stream", self._default)

    def current(self, device=0):
        return self.stream().ptr

    @contextlib.contextmanager
    def using(self, stream):
        earlier, self._local.stream = self.stream(), stream
        try:
            yield
        finally:
            self._local.stream = earlier

    def full(self, value):
        result = self.Array(self.stream())
        run("set", self.current(), result.data.ptr, value)
        return result

    def take(self, array, by_interface):
        address = array.buffer.handle
        if by_interface:
            assert array.__cuda_array_interface__["data"][0] == address
            return self.Array(exported=(array, address))
        return self.Array(exported=(array.__dlpack__(stream=self.current() or 1), address))


class _TorchImitation(_Imitation):
    """It never destroys a stream."""

    def __init__(self):
        members = dict.fromkeys(("is_neg", "is_conj", "_is_zerotensor"), lambda self: False)
        storage = SimpleNamespace(device=SimpleNamespace(type="cuda"), data_ptr=lambda: 1)
        members |= {"detach": lambda self: self, "data_ptr": lambda self: self.data.ptr}
        members |= {"untyped_storage": lambda self: storage, "is_nested": False, "layout": "strided"}
        super().__init__("torch", "Tensor", __torch_dispatch__=None, **members)
        kind, self.pool = self.new_stream, []
        kind.stream_id, self.new_stream = 1, lambda: self.pool.append(kind()) or self.pool[-1]
        native = SimpleNamespace(_cuda_getCurrentRawStream=self.current)
        autograd = SimpleNamespace(graph=SimpleNamespace(increment_version=id))
        vars(self.module).update(Stream=kind, strided="strided", _C=native, autograd=autograd)
        vars(self.cuda).update(_initialized=True, current_stream=self.stream, get_allocator_backend=str)

    def capture(self, body):
        core.Device().sync()
        with self.using(stream := self.new_stream()):
            call(driver.cuStreamBeginCapture, stream.ptr, driver.CUstreamCaptureMode(0))
            body()
            graph = call(driver.cuStreamEndCapture, stream.ptr)
        executable = _Executable(call(driver.cuGraphInstantiate, graph, 0))
        call(driver.cuGraphDestroy, graph)
        return lambda: call(driver.cuGraphLaunch, executable.raw, self.current())


class _Executable:
    def __init__(self, raw):
        self.raw = raw

    def __del__(self):
        if not sys.is_finalizing():
            call(driver.cuGraphExecDestroy, self.raw)


def imitations():
    cupy = _Imitation("cupy", "ndarray")
    vars(cupy.cuda).update(Stream=cupy.new_stream, get_current_stream=cupy.stream)
    jax_array = type("Array", (_Memory,), {"__module__": "jax"})

    def jax_full(value):
        result, stream = jax_array(), _Stream()
        run("set", stream.ptr, result.data.ptr, value)
        call(driver.cuStreamSynchronize, stream.ptr)
        return result

    return [_TorchImitation(), cupy], jax_full
