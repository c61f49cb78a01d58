"""Devices, contexts, streams and events."""

import asyncio
import os
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from keel_testing.core import run_python

import cuda.core as core
from cuda.core._driver.api import driver_version

gpu = pytest.mark.gpu


@gpu
def test_device_facts(device):
    assert device is core.Device() is pickle.loads(pickle.dumps(device)) is core.Device.get_all_devices()[0]
    assert repr(device) == f"<Device 0 ({device.name})>" and device.can_access_peer(device)
    assert device.arch == "".join(map(str, device.compute_capability))
    assert uuid.UUID(device.uuid) and device.pci_bus_id.count(":") == 2
    assert device.properties.warp_size == 32 and device.properties.memory_pools_supported is True
    with pytest.raises(ValueError, match="device_id must be within"):
        core.Device(99)


@gpu
def test_every_property_is_the_drivers_attribute_of_that_name(device):
    from cuda.bindings import driver

    properties = type(device.properties)(0)
    for name in dir(properties):
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name.upper()}")
        status, value = driver.cuDeviceGetAttribute(attribute, 0)
        assert getattr(properties, name) == (0 if status else value), name
    with pytest.raises(AttributeError, match="read-only"):
        properties.warp_size = 64


@gpu
def test_stream_options(device):
    default, chosen = device.create_stream(), device.create_stream(options=core.StreamOptions(False, -1))
    assert [(s.is_nonblocking, s.priority) for s in (default, chosen)] == [(True, 0), (False, -1)]
    assert (default.device, default.context) == (device, device.context)
    assert core.Stream.from_handle(int(default.handle)) == default == device.create_stream(default) != chosen
    default.close()
    with pytest.raises(RuntimeError, match="closed"):
        default.sync()


@gpu
def test_wait_orders_two_streams(device, stream, run, ints):
    values, other = ints(1, 0, 0), device.create_stream()
    run("slow_copy", values[1], values[0])
    other.wait(stream)
    run("slow_copy", values[2], values[1], on=other)
    stream.wait(other.record())
    assert values.to_numpy().tolist() == [1, 1, 1]


@gpu
def test_events_time_work(device, stream, run, ints):
    timed, value = core.EventOptions(timing_enabled=True), ints(0)
    start = stream.record(options=timed)
    run("slow_copy", value, value)
    end = stream.record(device.create_event(timed))
    end.sync()
    assert end.is_done and end - start > 0 and end.device == device
    with pytest.raises(RuntimeError, match="timing_enabled"):
        end - stream.record()
    with pytest.raises(RuntimeError, match="must be recorded"):
        device.create_event(timed) - start


@gpu
@pytest.mark.parametrize("kind", ["stream", "event", "blocking event"])
def test_await_lets_other_tasks_run(stream, run, ints, kind):
    value, order = ints(0), []

    async def wait():
        run("slow_copy", value, value)
        event = stream.record(options={"blocking_sync": kind == "blocking event"})
        was_done = event.is_done
        await (stream if kind == "stream" else event)
        return event.is_done and (was_done or order == ["other"])

    async def other():
        order.append("other")

    async def both():
        return await asyncio.gather(wait(), other())

    assert asyncio.run(both())[0]


@gpu
def test_the_default_stream_is_resolved_on_each_thread(device):
    def on_new_thread():
        with pytest.raises(core.CUDAError, match="set_current"):
            device.default_stream.context  # noqa: B018
        core.Device(0).set_current()
        return device.default_stream.context

    assert ThreadPoolExecutor(1).submit(on_new_thread).result() == device.context


@pytest.mark.parametrize(
    ("setting", "outcome"),
    [("", "legacy"), ("00", "legacy"), ("1", "per-thread"), ("false", "is 'false'; expected 0 or 1")],
)
def test_the_variable_chooses_the_default_stream(setting, outcome):
    source = """
        try:
            from cuda.core._queues.stream import default_stream
            print(default_stream())
        except ValueError as error:
            print(error)
    """
    assert outcome in run_python(source, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=setting)


@gpu
def test_green_contexts_share_memory_and_split_the_device(device, run, ints):
    whole = device.resources.sm
    groups, rest = whole.split(core.SMResourceOptions(count=(16, 16)))
    assert [group.sm_count for group in (*groups, rest)] == [16, 16, whole.sm_count - 32]
    values = ints(0, 0)
    for number, group in enumerate(groups):
        context = device.create_context(core.ContextOptions([group]))
        stream = context.create_stream()
        assert context.is_green and stream.context == context and stream.resources.sm.sm_count == 16
        context.close()
        run("add", values[number], number + 1, on=stream)
        stream.record().sync()
    assert values.to_numpy().tolist() == [1, 2] and device.context.resources.sm.sm_count == whole.sm_count


@gpu
def test_a_green_context_can_be_current(device, run):
    (group,), _ = device.resources.sm.split(core.SMResourceOptions())
    primary, green = device.context, device.create_context(core.ContextOptions([group]))
    assert device.set_current(green) == primary and device.context == green
    stream = device.create_stream()
    with device.allocate(4, stream=stream) as buffer:
        buffer.fill(0, stream=stream)
        run("add", buffer, 2, on=stream)
        assert core.Array(buffer, 1, "i4").item() == 2
    device.sync()
    with pytest.raises(RuntimeError, match="while it is current"):
        green.close()
    assert device.set_current(primary) == green == stream.context


@gpu
def test_bad_splits_and_contexts(device):
    sm = device.resources.sm
    with pytest.raises(core.CUDAError, match=r"^CUDA_ERROR_"):
        sm.split(core.SMResourceOptions(count=[64] * 10))
    with pytest.raises(ValueError, match="an entry for each group"):
        sm.split(core.SMResourceOptions(count=(8, 8), backfill=[True]))
    with pytest.raises(ValueError, match="dry run"):
        device.create_context(core.ContextOptions(sm.split(core.SMResourceOptions(16), dry_run=True)[0]))
    with pytest.raises(ValueError, match="needs ContextOptions"):
        device.create_context()


@gpu
def test_unequal_groups_and_work_queues_or_the_driver_that_they_need(device):
    unequal = core.SMResourceOptions(count=(16, 32))
    if driver_version() >= (13, 1):
        assert [group.sm_count for group in device.resources.sm.split(unequal)[0]] == [16, 32]
        queues = device.resources.workqueue
        queues.configure(core.WorkqueueResourceOptions("green_ctx_balanced", 2))
        assert (queues.sharing_scope, queues.concurrency_limit) == ("green_ctx_balanced", 2)
        return
    for attempt in (lambda: device.resources.sm.split(unequal), lambda: device.resources.workqueue):
        with pytest.raises(RuntimeError, match=r"CUDA 13\.1"):
            attempt()


@gpu
def test_checkpoint_and_restore(device):
    printed = run_python(
        """
        import os, numpy
        from cuda.core import Array, Device, checkpoint
        values, process = Array.from_numpy(numpy.arange(3)), checkpoint.Process(os.getpid())
        assert process.restore_thread_id > 0
        for step in (lambda: process.lock(10_000), process.checkpoint, process.restore, process.unlock):
            step()
            print(process.state)
        print(*values.to_numpy())
        """,
        timeout=45,
    )
    assert printed.splitlines() == ["locked", "checkpointed", "locked", "running", "0 1 2"]


def test_checkpoint_arguments_are_checked_first():
    process = core.checkpoint.Process(os.getpid())
    for error, message, attempt in [
        (ValueError, "pid must be at least 1", lambda: core.checkpoint.Process(0)),
        (TypeError, "timeout_ms must be an int", lambda: process.lock(0.5)),
        (ValueError, "not a GPU's UUID", lambda: process.restore({"old": "new"})),
        (TypeError, "gpu_mapping", lambda: process.restore([])),
    ]:
        with pytest.raises(error, match=message):
            attempt()
