"""Ctrl-C ends a wait, and leaves the work and the stream as they were."""

import ctypes
import signal
import threading

import numpy as np
import pytest
from keel_testing.core import ON_DOUBLE, Double

import cuda.core as core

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


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(stream, held, wait):
    array, release = held
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            WAITS[wait](stream, array)
    finally:
        signal.signal(signal.SIGINT, earlier)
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
