"""The table of Python callables that compile to something other than their own source."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from cuda.jit import _ir as ir

# Takes the builder, then the call's arguments as expressions. Its signature is the intrinsic's.
Lowering = Callable[..., ir.Expr]
L = TypeVar("L", bound=Lowering)

LOWERINGS: dict[object, Lowering] = {}


def lowers(*callables: object) -> Callable[[L], L]:
    def register(lowering: L) -> L:
        LOWERINGS.update(dict.fromkeys(callables, lowering))
        return lowering

    return register
