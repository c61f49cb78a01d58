"""The typed, structured program that the front end builds and the printer prints.

Expressions are pure, so they can be repeated or dropped. Whatever reads or changes memory, or calls
a function that might, is the whole right side of a statement, and so happens once and in order.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from cuda.jit._errors import Location
from cuda.jit._types import Native, Static, Type


class Const(NamedTuple):
    type: Type
    value: Any


class Var(NamedTuple):
    type: Type
    name: str


class Argument(NamedTuple):
    """A scalar or an array that starts at a word of the entry point's parameter."""

    type: Type
    word: int
    contiguous: bool = False


class Apply(NamedTuple):
    """A C++ operator, or a function of the run-time headers."""

    type: Type
    function: str
    args: tuple[Expr, ...]
    template: tuple[Type | str | int, ...] = ()


class Cast(NamedTuple):
    type: Type
    value: Expr


class Make(NamedTuple):
    """A tuple, closure, record or complex number from its items."""

    type: Type
    items: tuple[Expr, ...]


class Item(NamedTuple):
    type: Type
    whole: Expr
    position: int


class Call(NamedTuple):
    type: Type
    function: Function
    args: tuple[Expr, ...]


class Functor(NamedTuple):
    """A C++ function object that calls `function` with the callee and then its own arguments."""

    type: Type
    function: Function
    callee: Expr


class Load(NamedTuple):
    """In a kernel, `site` is where a bad index is reported."""

    type: Type
    array: Expr
    indices: tuple[Expr, ...]
    site: int | None = None


Expr = Const | Var | Argument | Apply | Cast | Make | Item | Call | Functor | Load


class Assign(NamedTuple):
    """With no target the value is computed for its effects."""

    target: Var | None
    value: Expr


class Store(NamedTuple):
    array: Expr
    indices: tuple[Expr, ...]
    value: Expr
    site: int | None = None


class Assembly(NamedTuple):
    """Inline PTX. Each operand comes with its constraint letter."""

    text: str
    outputs: tuple[tuple[str, Var], ...]
    inputs: tuple[tuple[str, Expr], ...]


class If(NamedTuple):
    test: Expr
    then: Block
    otherwise: Block


class Loop(NamedTuple):
    """Repeats until a jump leaves it."""

    body: Block


class For(NamedTuple):
    counter: Var
    start: Expr
    stop: Expr
    step: Expr
    body: Block


class Jump(NamedTuple):
    keyword: str  # "break" or "continue"


class Return(NamedTuple):
    value: Expr


class Line(NamedTuple):
    """Says which Python line the following statements come from."""

    location: Location


Statement = Assign | Store | Assembly | If | Loop | For | Jump | Return | Line
Block = list[Statement]


class Function(NamedTuple):
    name: str
    parameters: tuple[Var, ...]
    variables: tuple[Var, ...]
    body: Block
    result: Type
    steps: int = 0  # Its size once every call in it is inlined.
    local_bytes: int = 0


# The hidden first parameter of every function of a kernel.
LAUNCH = Var(Native("const keel::Launch&"), "launch")
# Marks an index, with the array's type and the axis for a template. Narrowing replaces it.
INDEX = "keel::index"
STRING = Native("const char*")


def static(value: object) -> Expr:
    return Const(Static(value), None)
