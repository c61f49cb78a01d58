"""Every scenario gives the same results as under NVIDIA's bindings, on the real driver."""

import pytest

pytestmark = pytest.mark.gpu

SCENARIOS = {
    "driver_resources.py": "devices contexts streams copies allocations pools arrays",
    "driver_code.py": "modules launches graph_nodes graph_structure",
    "runtime_calls.py": "devices memory arrays graphs",
    "management.py": "nvml_queries cufile_transfer",
}


@pytest.mark.parametrize(
    ("script", "scenario"), [(s, name) for s, names in SCENARIOS.items() for name in names.split()]
)
def test_agrees_with_nvidia(compare, script, scenario):
    compare(script, scenario)
