"""Which of NVML's functions only read, and need nothing but a device and small integers."""

import inspect
import re

QUERY = re.compile(
    r"(device|system)_(get|is)_.*|(unit_get|get_excluded_device)_count|get_vgpu_(version|driver.*)"
)
# An ordinary GPU has none of these objects, so the library refuses the null ones that stand for them.
ABSENT = re.compile(
    r"(unit|vgpu_type|vgpu_instance|gpu_instance|compute_instance)_get_.*|get_excluded.*index"
)
# These need an object that only a configured GPU has, or a struct to start from.
UNREACHABLE = set("device1 values uuid serial pci_bus_id nonce mig_device cper".split())  # noqa: SIM905


def safe_queries(nvml, pattern):
    """The parameters of each, by its name."""
    names = sorted(filter(pattern.fullmatch, dir(nvml)))
    queries = {name: list(inspect.signature(getattr(nvml, name)).parameters) for name in names}
    return {name: parameters for name, parameters in queries.items() if not UNREACHABLE & set(parameters)}
