"""Memory and events across processes. Each test runs a parent of its own, with a time limit."""

import os
import pickle
import subprocess
import sys
import textwrap

import pytest
from keel_testing.core import ROOT
from keel_testing.pools import capped

import cuda.core as core

pytestmark = pytest.mark.gpu
PRELUDE = """
import asyncio, multiprocessing, os, signal
from keel_testing.core import read
from keel_testing.pools import capped
import cuda.core as core

spawn = multiprocessing.get_context("spawn")
device = core.Device()
device.set_current()
stream = device.create_stream()
SHARED = {"ipc_enabled": True}
RESOURCES = {
    "device": lambda: core.DeviceMemoryResource(0, capped(core.DeviceMemoryResourceOptions, **SHARED)),
    "pinned": lambda: core.PinnedMemoryResource(capped(core.PinnedMemoryResourceOptions, **SHARED)),
    "virtual": lambda: core.VirtualMemoryResource(0),
}
"""


@pytest.fixture
def script(device, tmp_path):
    def run(source, *args):
        (tmp_path / "parent.py").write_text(PRELUDE + textwrap.dedent(source))
        path = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), str(ROOT / "ci" / "testing")])
        command, environment = (
            [sys.executable, tmp_path / "parent.py", *args],
            os.environ | {"PYTHONPATH": path},
        )
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=45)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run


@pytest.mark.parametrize("kind", ["device", "pinned", "virtual"])
def test_a_child_reads_and_writes_the_parents_buffers(script, kind):
    printed = script(
        """
        def child(buffer, event, pipe):
            stream.wait(event)
            for shared in (buffer, pipe.recv()):
                print(read(shared, "u1", stream)[0], shared.is_mapped, flush=True)
                shared.fill(2, stream=stream)
            stream.sync()

        if __name__ == "__main__":
            resource = RESOURCES[os.sys.argv[1]]()
            buffers = [resource.allocate(64, stream=stream) for _ in range(2)]
            for buffer in buffers:
                buffer.fill(1, stream=stream)
            event = stream.record(options=core.EventOptions(ipc_enabled=True))
            ours, theirs = spawn.Pipe()
            process = spawn.Process(target=child, args=(buffers[0], event, theirs))
            process.start()
            ours.send(buffers[1])
            process.join()
            print(*(read(buffer, "u1")[63] for buffer in buffers), process.exitcode)
        """,
        kind,
    )
    assert printed == ["1", "True", "1", "True", "2", "2", "0"]


@pytest.mark.parametrize("kind", ["device", "pinned"])
def test_the_handle_of_a_pool_that_has_arrived_gives_that_pool_and_no_other_kind(script, kind):
    printed = script(
        """
        def child(resource, handle):
            importers = (core.DeviceMemoryResource, 0), (core.PinnedMemoryResource,)
            for kind, *where in importers:
                try:
                    print(kind.from_allocation_handle(*where, handle) is resource, flush=True)
                except TypeError:
                    print("refused", flush=True)

        if __name__ == "__main__":
            resource = RESOURCES[os.sys.argv[1]]()
            process = spawn.Process(target=child, args=(resource, resource.allocation_handle))
            process.start()
            process.join()
        """,
        kind,
    )
    assert printed == (["True", "refused"] if kind == "device" else ["refused", "True"])


def test_an_event_goes_through_a_queue_whose_thread_has_no_context(script):
    printed = script("""
        def child(queue):
            event = queue.get(timeout=60)
            asyncio.run(asyncio.wait_for(event, 30))
            print(event.is_ipc_enabled, event.is_done, event.device, event.context, flush=True)

        if __name__ == "__main__":
            queue, event = spawn.Queue(), stream.record(options=SHARED)
            queue.put(event)
            process = spawn.Process(target=child, args=(queue,))
            process.start()
            process.join()
            print(process.exitcode)
        """)
    assert printed == ["True", "True", "None", "None", "0"]


def test_the_parent_goes_on_when_a_child_with_its_buffer_is_killed(script):
    printed = script("""
        def child(buffer):
            buffer.fill(3, stream=stream)
            stream.sync()
            os.kill(os.getpid(), signal.SIGKILL)

        if __name__ == "__main__":
            resource = RESOURCES["device"]()
            buffer = resource.allocate(4, stream=stream)
            stream.sync()
            process = spawn.Process(target=child, args=(buffer,))
            process.start()
            process.join()
            print(process.exitcode, *read(buffer.copy_to(stream=stream), "u1"))
            buffer.close()
            resource.close()
    """)
    assert printed == ["-9", "3", "3", "3", "3"]


def test_what_cannot_be_shared_says_why(device, stream):
    pool = core.DeviceMemoryResource(0, capped(core.DeviceMemoryResourceOptions, ipc_enabled=True))
    descriptor = pool.allocate(8, stream=stream).ipc_descriptor
    assert pickle.loads(pickle.dumps(descriptor)) == descriptor and descriptor.size == 8
    virtual = core.VirtualMemoryResource(0)
    for error, message, attempt in [
        (RuntimeError, "ipc_enabled=True", lambda: pickle.dumps(device.allocate(8, stream=stream))),
        (RuntimeError, "ipc_enabled=True", lambda: pickle.dumps(stream.record())),
        (TypeError, "multiprocessing", lambda: pickle.dumps(pool.allocation_handle)),
        (TypeError, "multiprocessing", lambda: pickle.dumps(virtual.allocate(1))),
        (
            TypeError,
            "VirtualMemoryBuffer",
            lambda: core.Buffer.from_ipc_descriptor(virtual, descriptor, stream=stream),
        ),
        (RuntimeError, "send the resource before", lambda: pickle.loads(pickle.dumps(pool))),
    ]:
        with pytest.raises(error, match=message):
            attempt()
    assert pool.register(pool.uuid) is pool is pickle.loads(pickle.dumps(pool))


def test_threads_can_import_one_descriptor_at_once(script):
    printed = script("""
        def child(resource, descriptor):
            from concurrent.futures import ThreadPoolExecutor

            def first_byte(_):
                core.Device(0).set_current()
                return read(core.Buffer.from_ipc_descriptor(resource, descriptor, stream=stream), "u1")[0]

            with ThreadPoolExecutor(8) as pool:
                print(*set(pool.map(first_byte, range(400))), flush=True)

        if __name__ == "__main__":
            resource = RESOURCES["device"]()
            buffer = resource.allocate(4, stream=stream)
            buffer.fill(7, stream=stream)
            stream.sync()
            process = spawn.Process(target=child, args=(resource, buffer.ipc_descriptor))
            process.start()
            process.join()
            print(process.exitcode)
    """)
    assert printed == ["7", "0"]
