"""Frees across streams, exit, fork, and callbacks on other threads."""

import ctypes
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from keel_testing.core import eventually, read, run_python
from keel_testing.pools import capped

import cuda.core as core

pytestmark = pytest.mark.gpu


class Foreign:
    """Another library's stream."""

    def __init__(self):
        from cuda.bindings import driver

        self.raw = int(driver.cuStreamCreate(1)[1])

    def __cuda_stream__(self):
        return 0, self.raw


@pytest.mark.parametrize("kind", ["own", "foreign", "legacy", "per-thread"])
@pytest.mark.parametrize(
    "wrap", [lambda a: a, lambda a: a.buffer, core.utils.StridedMemoryView.from_any_interface]
)
def test_a_buffer_dropped_while_another_stream_uses_it_is_not_reused(device, stream, run, ints, kind, wrap):
    other = {
        "own": device.create_stream,
        "foreign": Foreign,
        "legacy": lambda: core.LEGACY_DEFAULT_STREAM,
        "per-thread": lambda: core.PER_THREAD_DEFAULT_STREAM,
    }[kind]()
    pool = core.DeviceMemoryResource(0, capped(core.DeviceMemoryResourceOptions))
    out, source = ints(0), core.Array(pool.allocate(4, stream=stream), 1, "i4")
    source.buffer.fill(np.int32(7), stream=stream)
    stream.sync()
    run("slow_copy", out, wrap(source), on=other)
    del source
    pool.allocate(4, stream=stream).fill(0, stream=stream)
    assert out.item() == 7


def test_dropped_arrays_serve_the_next_of_their_size_until_a_wait(device):
    printed = run_python("""
        from cuda.core import Array, Device, LEGACY_DEFAULT_STREAM
        device = Device()
        device.set_current()
        side, pool = device.create_stream(), device.memory_resource

        def new(mib, stream=LEGACY_DEFAULT_STREAM):
            return Array.empty(mib << 20, "u1", stream=stream)

        def show():
            print(pool.attributes.used_mem_current >> 20, end=" ")

        new(2)
        show()
        address = new(2).buffer.handle
        same, elsewhere, larger = new(2), new(2, side), new(4)
        assert same.buffer.handle == address
        show()
        del same, elsewhere, larger
        device.sync(), device.sync(), show()  # The first only queues the frees.
        many = [new(2) for _ in range(9)] + [new(18)]
        del many
        device.sync(), device.sync(), show()  # The first only queues the frees.
    """)
    assert printed == "2 8 0 0"


def test_an_array_that_another_stream_reads_is_not_recycled_early(device, run, ints):
    legacy, out = core.LEGACY_DEFAULT_STREAM, ints(0)
    source = core.Array.from_numpy(np.int32([7]), stream=legacy)
    legacy.sync()
    run("slow_copy", out, source)
    del source
    core.Array.empty(1, "i4", stream=legacy).buffer.fill(0, stream=legacy)
    assert out.item() == 7


def test_the_free_keeps_its_stream_when_a_view_is_dropped_last(device, tracker):
    stream = device.create_stream()
    raw = int(stream.handle)
    buffer = tracker.allocate(8, stream=stream)
    view = core.Array(buffer, 8, "u1").view("i4")[1:]
    buffer.close()
    stream.close()
    assert tracker.live
    del view
    assert [int(stream.handle) for stream in tracker.freed_on] == [raw]


def test_close_can_choose_the_stream(device, stream, tracker):
    other = device.create_stream()
    tracker.allocate(8, stream=stream).close(other)
    assert tracker.freed_on == [other]


def test_a_buffer_can_be_dropped_on_a_thread_with_no_context(device, tracker):
    held = [tracker.allocate(8, stream=device.default_stream), device.create_stream(), device.create_event()]
    thread = threading.Thread(target=held.clear)
    thread.start()
    thread.join()
    assert not tracker.live


def test_a_thread_ends_after_the_work_on_its_default_stream(device, stream, run, ints):
    own, out, source, ends = core.PER_THREAD_DEFAULT_STREAM, ints(0), ints(7), []
    stream.sync()

    def work():
        device.set_current()
        core.Array.empty(1, "i4", stream=own)
        run("slow_copy", out, source, on=own)
        ends.append(own.record())

    (worker := threading.Thread(target=work)).start(), worker.join()
    assert ends[0].is_done and out.item() == 7


def test_a_pool_serves_a_thread_with_no_context(device, stream):
    def work():
        with device.allocate(8, stream=stream) as buffer:
            buffer.fill(1, stream=stream)
            return read(buffer, "u1", stream)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == [1] * 8
        pool.submit(device.allocate(8, stream=stream).close).result()
        pool.submit(device.allocate(8, stream=device.default_stream).close).result()


def test_exit_with_live_objects_is_silent(device):
    assert not run_python("""
        import threading, time
        from cuda.core import Device, host_launch
        device = Device()
        device.set_current()
        stream = device.create_stream()
        buffer, event = device.allocate(8, stream=stream), stream.record()
        done, unfinished = (device.create_graph_builder().begin_building() for _ in range(2))
        buffer.fill(0, stream=done)
        done.callback(lambda: None)
        graph = done.end_building().complete()
        graph.launch(stream)
        host_launch(stream, lambda: None)
        stream.sync()
        threading.Thread(target=lambda: (Device(0).set_current(), time.sleep(60)), daemon=True).start()
    """)


def test_after_a_fork_the_error_says_to_spawn_unless_cuda_was_unused(device):
    printed = run_python(
        """
        import os, sys
        from cuda.core import CUDAError, Device

        def in_child(action):
            if pid := os.fork():
                return os.waitpid(pid, 0)
            try:
                print(action(), flush=True)
            except CUDAError as error:
                print(error, flush=True)
            sys.exit()

        in_child(lambda: Device().device_id)
        stream = Device().create_stream()
        buffer = Device().allocate(8, stream=stream)
        in_child(stream.sync)
        in_child(Device)
        buffer.fill(0, stream=stream)
        stream.sync()
        """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    first, *later = printed.splitlines()
    assert first == "0" and ["spawn" in line for line in later] == [True, True]


@pytest.mark.hardware
def test_callbacks_do_not_deadlock_with_threads_that_call_the_driver(device):
    printed = run_python(
        """
        from concurrent.futures import ThreadPoolExecutor
        from cuda.core import Device, host_launch

        def work(_):
            Device(0).set_current()
            stream, seen = Device().create_stream(), []
            for number in range(100):
                host_launch(stream, lambda number=number: seen.append(number))
                Device().allocate(8, stream=stream).fill(0, stream=stream)
                Device().create_stream().record().sync()
            Device().sync()
            return seen == list(range(100))

        print(all(ThreadPoolExecutor(4).map(work, range(4))))
        """,
        timeout=30,
    )
    assert printed == "True"


def test_a_callback_is_kept_until_it_has_run(stream, run, ints):
    seen, value = [], ints(0)

    def callback():
        seen.append(1)

    gone = weakref.ref(callback)
    run("slow_copy", value, value)
    core.host_launch(stream, callback)
    del callback
    stream.sync()
    assert seen == [1] and eventually(lambda: gone() is None)


def test_a_callbacks_error_is_reported_and_the_stream_goes_on(stream, monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: seen.append(report.exc_type))
    core.host_launch(stream, lambda: 1 / 0)
    core.host_launch(stream, ctypes.CFUNCTYPE(None, ctypes.c_void_p)(seen.append), user_data=5)
    stream.sync()
    assert seen == [ZeroDivisionError, 5]


def test_bad_callbacks(stream):
    with pytest.raises(TypeError, match="callable"):
        core.host_launch(stream, 1)
    with pytest.raises(TypeError, match="CFUNCTYPE"):
        core.host_launch(stream, ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0))
    with pytest.raises(ValueError, match="user_data"):
        core.host_launch(stream, print, user_data=1)
