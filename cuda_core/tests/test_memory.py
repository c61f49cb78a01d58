import pickle

import numpy as np
import pytest
from keel_testing.core import read
from keel_testing.pools import POOL_CAP, capped

import cuda.core as core
from cuda.core import Buffer, Host, utils
from cuda.core._memory.device import SynchronousMemoryResource

gpu = pytest.mark.gpu
RESOURCES = {
    "device": lambda: core.DeviceMemoryResource(0),
    "device pool": lambda: core.DeviceMemoryResource(0, capped(core.DeviceMemoryResourceOptions)),
    "device with no pools": lambda: SynchronousMemoryResource(0),
    "pinned": lambda: core.PinnedMemoryResource(),
    "pinned pool": lambda: core.PinnedMemoryResource(capped(core.PinnedMemoryResourceOptions)),
    "pinned numa": lambda: core.PinnedMemoryResource(capped(core.PinnedMemoryResourceOptions, numa_id=0)),
    "pinned legacy": core.LegacyPinnedMemoryResource,
    "managed": lambda: core.ManagedMemoryResource(),
    "managed pool": lambda: core.ManagedMemoryResource(
        core.ManagedMemoryResourceOptions(preferred_location=0)
    ),
    "virtual": lambda: core.VirtualMemoryResource(0),
}


@pytest.fixture
def managed(stream):
    resource = core.ManagedMemoryResource()
    buffers = [resource.allocate(1 << 16, stream=stream) for _ in range(2)]
    stream.sync()
    return buffers


@gpu
@pytest.mark.parametrize("name", RESOURCES)
def test_a_kernel_can_use_every_resources_memory(stream, run, name):
    resource = RESOURCES[name]()
    with resource.allocate(8, stream=stream) as buffer, resource.allocate(0, stream=stream) as empty:
        buffer.fill(np.int32(4), stream=stream)
        run("add", buffer, 1, block=2)
        copy = buffer.copy_to(stream=stream)
        assert read(copy)[:2] == [5, 5] and copy.memory_resource is resource and empty.size == 0
        assert buffer.is_host_accessible == name.startswith(("pinned", "managed"))
        assert buffer.is_managed == name.startswith("managed") and buffer.is_device_accessible
        bare = Buffer.from_handle(buffer.handle, 8)
        assert (bare.is_host_accessible, bare.is_managed) == (buffer.is_host_accessible, buffer.is_managed)
        if buffer.is_host_accessible:
            assert np.from_dlpack(buffer).view("i4").tolist() == [5, 5]
        stream.sync()
    assert buffer.is_closed and buffer.handle == 0


@gpu
def test_pool_attributes_and_closing(stream):
    pool = core.DeviceMemoryResource(0, capped(core.DeviceMemoryResourceOptions))
    buffer = pool.allocate(1024, stream=stream)
    pool.attributes.release_threshold, pool.attributes.reuse_allow_opportunistic = 1 << 20, False
    assert (pool.attributes.used_mem_current, pool.attributes.release_threshold) == (1024, 1 << 20)
    assert pool.attributes.reuse_allow_opportunistic is False and pool.peer_accessible_by == set()
    pool.trim()
    pool.close()
    buffer.fill(3, stream=stream)
    assert read(buffer, "u1") == [3] * 1024 and repr(pool) == "<DeviceMemoryResource device=0 closed>"
    with pytest.raises(RuntimeError, match="closed"):
        pool.allocate(1, stream=stream)


@gpu
def test_out_of_memory_gives_the_request_and_what_is_free(device, stream):
    with pytest.raises(core.CUDAOutOfMemoryError, match=r"4.00 TiB; device 0 has .* GiB free of"):
        device.allocate(4 << 40, stream=stream)
    pool = core.DeviceMemoryResource(0, capped(core.DeviceMemoryResourceOptions))
    with pytest.raises(MemoryError, match="max_size"):
        pool.allocate(4 * POOL_CAP, stream=stream)


@gpu
def test_bad_buffer_operations(device, stream):
    buffer = device.allocate(6, stream=stream)
    for error, message, attempt in [
        (ValueError, "not a possible size", lambda: device.allocate(-1, stream=stream)),
        (TypeError, "Expected a Stream", lambda: device.allocate(1, stream=None)),
        (
            ValueError,
            "sizes mismatch",
            lambda: buffer.copy_from(device.allocate(4, stream=stream), stream=stream),
        ),
        (ValueError, "not divisible", lambda: buffer.fill(b"1234", stream=stream)),
        (OverflowError, "256", lambda: buffer.fill(256, stream=stream)),
        (RuntimeError, "not IPC-enabled", lambda: buffer.ipc_descriptor),
    ]:
        with pytest.raises(error, match=message):
            attempt()


@pytest.mark.parametrize("wrong", [4096.5, np.float32(4096), "4096", np.array(4096)])
def test_an_address_is_never_rounded_parsed_or_read_from_an_array(wrong):
    for wrap in (core.Stream.from_handle, lambda address: Buffer.from_handle(address, 4)):
        with pytest.raises(TypeError, match="must be an address"):
            wrap(wrong)


def test_from_handle_takes_integers_of_any_class_and_a_resource_that_can_free():
    from cuda.bindings import driver

    exporting = type("uint64", (np.uint64,), {"__dlpack__": None})  # as in NumPy 2.6
    for address in (4096, np.uint64(4096), exporting(4096), driver.CUdeviceptr(4096)):
        assert Buffer.from_handle(address, np.int64(4)).handle == 4096
    with pytest.raises(TypeError, match="'float'"):
        Buffer.from_handle(4096, 1.5)
    with pytest.raises(TypeError, match="mr must be a MemoryResource, not ndarray"):
        Buffer.from_handle(4096, 4, np.zeros(1))


@gpu
def test_copy_batch(device, stream, ints):
    sources = [ints(1).buffer, ints().buffer, ints(2, 3).buffer, ints(4).buffer]
    targets = [device.allocate(source.size, stream=stream) for source in sources]
    hinted = utils.CopyOptions(dst_location_hint=device, overlap_mode="prefer_overlap_with_compute")
    utils.copy_batch(stream, sources, targets, options=[hinted, hinted, hinted, utils.CopyOptions()])
    assert [read(target) for target in targets] == [[1], [], [2, 3], [4]]
    targets[0].copy_from(sources[3], stream=stream, options=hinted)
    assert read(targets[0]) == [4]
    with pytest.raises(ValueError, match="Copy 1 has a source of 0 bytes and a target of 8"):
        utils.copy_batch(stream, sources, targets[::-1])
    with pytest.raises(ValueError, match="dsts has 1 entries; expected 4"):
        utils.copy_batch(stream, sources, targets[:1])
    with pytest.raises(TypeError, match="legacy default stream"):
        utils.copy_batch(core.LEGACY_DEFAULT_STREAM, sources, targets)


def test_copy_options_are_checked():
    assert utils.CopyOptions("any").src_access_order is utils.MemcpySrcAccessOrder.ANY
    with pytest.raises(ValueError, match="overlap_mode is 'fast'; expected one of: default"):
        utils.CopyOptions(overlap_mode="fast")


@pytest.mark.parametrize("host", [Host(), Host(1), Host.numa_current()], ids=repr)
def test_each_host_is_one_object(host):
    assert pickle.loads(pickle.dumps(host)) is host is eval(repr(host))
    with pytest.raises(ValueError, match="numa_id"):
        Host(-1)


@gpu
def test_advice_on_pooled_memory_is_taken_or_refused_with_the_remedy(managed):
    try:
        managed[0].read_mostly = True
    except core.CUDAError as error:
        assert "cuMemAllocManaged" in error.__notes__[0]
    else:
        assert managed[0].read_mostly


@gpu
def test_managed_advice(device, request):
    from cuda.bindings import driver

    _, address = driver.cuMemAllocManaged(1 << 16, 1)
    request.addfinalizer(lambda: driver.cuMemFree(address))
    buffer = core.ManagedBuffer.from_handle(address, 1 << 16)
    buffer.read_mostly, buffer.preferred_location, buffer.accessed_by = True, device, [Host()]
    buffer.accessed_by.add(device)
    assert (buffer.read_mostly, buffer.preferred_location, buffer.accessed_by) == (
        True,
        device,
        {Host(), device},
    )
    buffer.read_mostly, buffer.preferred_location, buffer.accessed_by = False, Host(), []
    assert (buffer.read_mostly, buffer.preferred_location, buffer.accessed_by) == (False, Host(), set())
    buffer.preferred_location = None
    assert buffer.preferred_location is None
    with pytest.raises(ValueError, match="NUMA node"):
        buffer.accessed_by = [Host(0)]


@gpu
def test_managed_prefetch(device, stream, managed, ints):
    managed[0].prefetch(device, stream=stream)
    stream.sync()
    assert managed[0].last_prefetch_location == device
    utils.prefetch_batch(stream, managed, [Host(), device])
    stream.sync()
    assert [buffer.last_prefetch_location for buffer in managed] == [Host(), device]
    with pytest.raises(ValueError, match="not managed memory"):
        utils.prefetch_batch(stream, [ints(1).buffer], device)
    with pytest.raises(TypeError, match="Device or a Host"):
        managed[0].prefetch(0, stream=stream)


@gpu
def test_discarded_memory_can_be_written_again(device, stream, managed):
    managed[0].discard(stream=stream)
    managed[1].discard_prefetch(device, stream=stream)
    for buffer in managed:
        buffer.fill(9, stream=stream)
        assert set(read(buffer, "u1")) == {9}


@gpu
def test_managed_preferences(device):
    def preferred(*fields):
        return core.ManagedMemoryResource(core.ManagedMemoryResourceOptions(*fields)).preferred_location

    assert [preferred(), preferred(-1), preferred(0, "device")] == [None, ("host", None), ("device", 0)]
    for fields in [(-2,), (0, "host"), (None, "device"), (0, "disk")]:
        with pytest.raises(ValueError, match="preferred_location"):
            preferred(*fields)


@gpu
@pytest.mark.parametrize("blocked", [False, True])
def test_a_virtual_buffer_grows_and_keeps_its_contents(stream, blocked):
    resource = core.VirtualMemoryResource(0)
    small = resource.allocate(1, stream=stream)
    granule = small.size
    if blocked:
        _neighbour = resource.modify_allocation(small, granule + 1)
    small.fill(1, stream=stream)
    large = resource.modify_allocation(small, granule + 1)
    assert large.size == 2 * granule and not (blocked and large.handle == small.handle)
    assert resource.modify_allocation(large, 1) == large
    small.close()
    assert core.Array(large, 2, "u1", strides=[granule - 1]).to_numpy().tolist() == [1, 1]
    large.fill(2, stream=stream)
    assert np.all(core.Array(large, large.size, "u1").to_numpy() == 2)


@gpu
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"allocation_type": "managed"}, "allocation_type"),
        ({"location_type": "host"}, "handle_type=None"),
        ({"location_type": "host_numa"}, "numa_id"),
        ({"numa_id": 0}, "numa_id"),
        ({"self_access": "w"}, "self_access"),
    ],
)
def test_bad_virtual_options(device, fields, message):
    with pytest.raises(ValueError, match=message):
        core.VirtualMemoryResource(0, core.VirtualMemoryResourceOptions(**fields))
