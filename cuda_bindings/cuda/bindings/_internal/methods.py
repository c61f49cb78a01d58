"""The methods that some classes have beyond their C type. An annotation attaches each to its class."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


def __cuda_stream__(self: Any) -> tuple[int, int]:
    """The protocol by which libraries pass streams: its version, and the handle."""
    return 0, int(self)


def set_dsts_srcs(self: Any, dsts: Sequence[Any], srcs: Sequence[Any]) -> None:
    """Sets the destinations and sources of the copies, and their count."""
    if len(dsts) != len(srcs):
        raise ValueError(f"got {len(dsts)} destinations but {len(srcs)} sources")
    self.dsts, self.srcs, self.count = dsts, srcs, len(dsts)
