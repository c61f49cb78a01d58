"""The machine's GPUs as NVML sees them: all of them, whatever CUDA_VISIBLE_DEVICES says, with no context."""

from cuda.core.system import exceptions, typing
from cuda.core.system._device import Device, get_p2p_status, get_topology_common_ancestor
from cuda.core.system._events import register_events
from cuda.core.system._machine import (
    get_driver_branch,
    get_kernel_mode_driver_version,
    get_num_devices,
    get_nvml_version,
    get_process_name,
    get_user_mode_driver_version,
)
from cuda.core.system._parts import NvlinkInfo
from cuda.core.system.exceptions import *  # noqa: F403

CUDA_BINDINGS_NVML_IS_COMPATIBLE = True  # Every cuda.bindings that this package accepts has NVML.

__all__ = [
    "CUDA_BINDINGS_NVML_IS_COMPATIBLE",
    "Device",
    "NvlinkInfo",
    "exceptions",
    "get_driver_branch",
    "get_kernel_mode_driver_version",
    "get_num_devices",
    "get_nvml_version",
    "get_p2p_status",
    "get_process_name",
    "get_topology_common_ancestor",
    "get_user_mode_driver_version",
    "register_events",
    "typing",
]
__all__ += exceptions.__all__
