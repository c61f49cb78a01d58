"""The libraries' handles: one for each context, made at first use and kept until the process ends."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NamedTuple

from cuda.math._runtime.plan import Plan


class Shared(NamedTuple):
    """A handle that remembers a stream is set to one, and used, with `lock` held."""

    handle: int
    lock: threading.Lock


_made: dict[tuple[Callable[[], int], int, int], Shared] = {}
_making = threading.Lock()


def shared(plan: Plan, create: Callable[[], int], lane: int = 0) -> Shared:
    """What `create` has made in the context of the plan's call. For `lane`, see lanes.py."""
    key = create, lane, _context_id() if plan.device_id >= 0 else 0
    with _making:
        if key not in _made:
            _made[key] = Shared(create(), threading.Lock())
        return _made[key]


def _context_id() -> int:
    """Unlike its address, this is never given to a later context."""
    from cuda.bindings.v2 import driver

    return driver.ctx_get_id(driver.ctx_get_current())
