"""Readings that only the NVML double can fix in advance, or that need two devices."""

import pytest

from cuda.core import system
from cuda.core.system.typing import FieldId

pytestmark = pytest.mark.gpu


@pytest.fixture
def first():
    return system.Device(index=0)


def test_readings_are_decoded(first):
    assert (first.memory_info.reserved, first.pci_info.device_id) == (10, 0x2330)
    assert first.current_clock_event_reasons == ["gpu_idle", "hw_slowdown"]
    assert (first.get_clock("memory").get_max_mhz(), first.get_cpu_affinity()) == (2619, [0, 2])
    assert [(process.pid, process.used_gpu_memory) for process in first.compute_running_processes] == [
        (42, 1024)
    ]
    (sensor,) = first.temperature.get_thermal_settings("all")
    assert (sensor.controller, sensor.current_temp, sensor.target) == ("lm99", 40, "board")
    assert [link.version for link in first.get_nvlinks()] == [(3, 1)] * 2
    assert [instance.index for instance in first.mig.get_all_devices()] == [1]
    assert first.attributes.multiprocessor_count == 0


def test_numbered_parts_are_bounded(first):
    fan = first.get_fan()
    assert (fan.speed, fan.control_policy) == (30, "temperature_controlled")
    for get in (first.get_fan, first.get_nvlink):
        with pytest.raises(ValueError, match="There is no"):
            get(2)


def test_a_field_fails_alone(first):
    fields = first.get_field_values([(FieldId.DEV_ENERGY, 5), FieldId.DEV_ECC_PENDING])
    assert (fields[0].value, fields[0].scope_id, repr(fields[1])) == (
        7,
        5,
        "<FieldValue DEV_ECC_PENDING unavailable>",
    )
    with pytest.raises(system.NotSupportedError):
        fields.validate()


def test_two_devices(first):
    second = system.Device(index=1)
    assert second.to_cuda_device().device_id == 1
    assert system.get_topology_common_ancestor(first, second) == "hostbridge"
    assert [system.get_p2p_status(first, second, ability) for ability in ("read", "nvlink")] == [
        "ok",
        "not supported",
    ]
    with pytest.raises(TypeError, match="to_system_device"):
        system.get_p2p_status(first, second.to_cuda_device(), "read")


def test_events(first):
    event = first.register_events(["clock", "xid_critical_error"]).wait()
    assert (event.device, event.event_type, event.event_data) == (first, "xid_critical_error", 79)
    with pytest.raises(system.NvmlTimeoutError):
        first.register_events("clock").wait(1)
    (bound,) = system.register_events("bind").wait(buffer_size=1)
    assert (bound.event_type, bound.device.index) == ("bind", 1)
