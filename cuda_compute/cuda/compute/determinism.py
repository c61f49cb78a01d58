"""How reproducible a result must be."""

import enum

__all__ = ["Determinism"]


class Determinism(enum.IntEnum):
    """Every algorithm meets all three levels: the order of its operations depends only on sizes and types."""

    NOT_GUARANTEED = 0
    RUN_TO_RUN = 1
    GPU_TO_GPU = 2
