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
    "use_count #1 returned: ours .*, NVIDIA's None",  # NVIDIA's drops the count.
    "vgpu_instance_get_metadata #1: ours {'raised'",  # NVIDIA's ignores the library's refusal.
    # The headers' other names for this union are macros. Ours are the same class, NVIDIA's are subclasses.
    r"\w+GetAttribute #1 returned\[1\]: ours cudaLaunchAttributeValue, NVIDIA's cuda\w+AttrValue",
]


@pytest.mark.parametrize(
    ("script", "scenario"), [(s, name) for s, names in SCENARIOS.items() for name in names.split()]
)
def test_agrees_with_nvidia(compare, script, scenario):
    compare(script, scenario, known=KNOWN)
