"""Every scenario gives the same results as under NVIDIA's bindings, on the real driver."""

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.hardware]

SCENARIOS = {
    "driver_resources.py": "devices contexts streams copies allocations pools arrays",
    "driver_code.py": "modules launches graph_nodes graph_structure",
    "runtime_calls.py": "devices memory arrays graphs",
    "sharing.py": "ipc checkpoint notifications foreign_objects batches green_contexts texture_references",
    "management.py": "nvml_calls nvml_without_the_hardware nvml_events cufile_transfer",
}
KNOWN = [
    "cuDeviceGetLuid ",  # NVIDIA's cuts the eight bytes at the first zero.
    "device_get_gsp_firmware_version #1 returned",  # NVIDIA's returns the first character's code.
]


@pytest.mark.parametrize(
    ("script", "scenario"), [(s, name) for s, names in SCENARIOS.items() for name in names.split()]
)
def test_agrees_with_nvidia(compare, script, scenario):
    compare(script, scenario, known=KNOWN)
