"""What code is compiled for."""

from __future__ import annotations

import functools
from typing import NamedTuple

# By compute capability: the KiB of shared memory that a block may have, and the threads on a multiprocessor.
_LIMITS = {75: (64, 1024), 80: (163, 2048), 90: (227, 2048), 100: (227, 2048), 103: (227, 2048)}
_OTHER_LIMITS = (99, 1536)


class Target(NamedTuple):
    """A GPU architecture such as 90, or 0 for the host.

    With `on_fibers`, that GPU's kernels are compiled for the host, where each thread runs as a fiber.
    `multiprocessors` sizes grids; it never changes the code.
    """

    capability: int = 0
    multiprocessors: int = 1
    on_fibers: bool = False

    @staticmethod
    @functools.cache
    def of_device(device_id: int) -> Target:
        from cuda.core import Device

        device = Device(device_id)
        major, minor = device.compute_capability
        return Target(10 * major + minor, device.properties.multiprocessor_count)

    @property
    def runs_on_host(self) -> bool:
        return self.on_fibers or not self.capability

    @property
    def shared_bytes_per_block(self) -> int:
        return 1024 * _LIMITS.get(self.capability or 90, _OTHER_LIMITS)[0]

    @property
    def threads_per_multiprocessor(self) -> int:
        return _LIMITS.get(self.capability, _OTHER_LIMITS)[1]
