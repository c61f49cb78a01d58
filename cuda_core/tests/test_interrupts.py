"""Ctrl-C ends a wait, and leaves the work and the stream as they were."""

import ctypes
import gc
import signal
import threading
import weakref

import numpy as np
import pytest
from keel_testing.core import ON_DOUBLE, Double, eventually, run_python

import cuda.core as core
from cuda.core.utils import StridedMemoryView

pytestmark = pytest.mark.gpu

WAITS = {
    "stream": lambda stream, array: stream.sync(),
    "event": lambda stream, array: stream.record().sync(),
    "blocking event": lambda stream, array: stream.record(options={"blocking_sync": True}).sync(),
    "device": lambda stream, array: stream.device.sync(),
    "to NumPy": lambda stream, array: array.to_numpy(),
    "from NumPy": lambda stream, array: core.Array.from_numpy(np.zeros(1 << 20), stream=stream),
}


@pytest.fixture
def held(stream, run, ints):
    """An array of one 5, on a stream that stays busy until the function beside it is called."""
    array, pinned = ints(5), core.LegacyPinnedMemoryResource().allocate(4)
    stop = ctypes.c_int.from_address(int(pinned.handle))
    stop.value = 0
    run("hold", pinned)

    def release():
        stop.value = 1
        if ON_DOUBLE:
            Double().seem_busy(False)

    if ON_DOUBLE:
        Double().seem_busy(True)
    yield array, release
    release()
    stream.sync()


def interrupt(wait):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            wait()
    finally:
        signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(stream, held, wait):
    array, release = held
    interrupt(lambda: WAITS[wait](stream, array))
    assert not stream.record().is_done
    release()
    assert array.to_numpy().tolist() == [5]


@pytest.mark.parametrize("wait", WAITS)
def test_a_long_wait_ends_with_its_work(stream, held, wait):
    array, release = held
    end = stream.record()
    threading.Timer(0.1, release).start()
    WAITS[wait](stream, array)
    assert end.is_done


def test_a_stream_may_be_closed_during_its_wait(stream, held):
    _, release = held
    end, same = stream.record(), core.Stream.from_handle(stream.handle)
    threading.Timer(0.1, lambda: (same.close(), release())).start()
    same.sync()
    assert end.is_done and same.is_closed


@pytest.mark.hardware
def test_an_interrupted_copy_keeps_its_host_memory(stream, ints, request):
    def copy(host):
        source.copy_to(StridedMemoryView.from_array_interface(host), stream=stream, blocking=True)

    source = StridedMemoryView.from_dlpack(ints(7), stream_ptr=-1)
    pinned = core.LegacyPinnedMemoryResource().allocate(4)
    hosts = [np.from_dlpack(pinned).view("i4") for _ in range(2)]
    alive = weakref.ref(hosts[0])
    copy(hosts.pop())  # The first copy's imports could outlast the timer.
    _, release = request.getfixturevalue("held")
    interrupt(lambda: copy(hosts.pop()))
    gc.collect()
    assert alive() is not None
    release()
    stream.sync()
    assert eventually(lambda: alive() is None)


def test_the_first_wait_may_come_as_python_exits():
    program = """
        from cuda import core

        class Owner:
            def __del__(self):
                self.stream.sync()
                print("done")

        owner = Owner()
        owner.stream = core.Device().create_stream()
    """
    assert run_python(program) == "done"
