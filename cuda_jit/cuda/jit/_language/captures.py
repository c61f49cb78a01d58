"""What a function reads from outside itself, fetched afresh at every call.

`cuda.core.dispatch` flattens a call's arguments into a cache key and parameter words. This module
tells it how to open up the objects that it does not know. A function becomes its `Recipe`, which
goes into the key, and its captures, which are flattened in turn. So a new value of a captured
number changes only the words, while another helper function or another dtype changes the key.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cuda.jit._language.annotations import meaning_of
from cuda.jit._language.marks import Mark, has_mark
from cuda.jit._language.postponed import Unreadable, read_annotation

if TYPE_CHECKING:
    import ast

Expansion = tuple[Any, ...]  # What goes into the key, then the values inside.
Attributes = dict[str, "Attributes"]  # `config.scale.x` is {"scale": {"x": {}}}.

# Modules whose attributes are taken not to change, and so are not read again at each call.
_SETTLED = {"builtins", "cmath", "cuda", "math", "ml_dtypes", "numba", "numpy", "operator"}
# Classes whose instances are part of the code as they are.
SETTLED_CLASSES = (type, ModuleType, BuiltinFunctionType, np.ufunc, type(np.where), np.dtype)


class Fixed:
    """An object that is part of the compiled code rather than an argument of it."""

    __slots__ = ("value", "_key")

    def __init__(self, value: object) -> None:
        self.value = value
        self._key = (type(value), repr(value) if isinstance(value, float | complex | tuple) else value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"constant({self.value!r})"


class Unusable(NamedTuple):
    """Stands for a capture that compiled code cannot use. That is an error only if it is reached."""

    reason: str


class Chosen(NamedTuple):
    """The key of an object of which only the named attributes are read."""

    names: tuple[str, ...]


class _Opened:
    """An expansion that has been worked out already."""

    __slots__ = ("expansion",)

    def __init__(self, *expansion: object) -> None:
        self.expansion = expansion


def constant(value: Any) -> Any:
    """Mark a number, string, None or tuple of them as part of the code: each new value compiles anew."""
    return Fixed(_plain(value))


def _plain(value: Any) -> object:
    if isinstance(value, Fixed):
        return value.value
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if value is None or isinstance(value, int | float | complex | str):
        return value
    raise TypeError(
        f"constant() takes a number, a string, None or a tuple of them, got {type(value).__name__}"
    )


def _frozen(value: Any) -> Any:
    """A capture that is needed at compile time, with the integers in it made constant."""
    if isinstance(value, _Opened):
        return _Opened(value.expansion[0], *map(_frozen, value.expansion[1:]))
    if isinstance(value, tuple | list):
        return tuple(map(_frozen, value))
    return Fixed(int(value)) if isinstance(value, int | np.integer) else value


def is_opened(value: object) -> bool:
    """Whether compiled code gets only the attributes that it reads from an object, and not the object."""
    kind = type(value)
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] not in _SETTLED
    if isinstance(value, tuple):
        return hasattr(kind, "_fields")
    return isinstance(value, type) or (kind not in _NATIVE and EXPANDERS[kind] is _expand_unknown)


def _choose(value: Any, attributes: Attributes) -> Any:
    if not is_opened(value):
        return value
    kind = type(value)
    missing = _Opened(Unusable(f"this {kind.__name__} has no such attribute"))
    found = (_choose_attribute(value, name, rest, missing) for name, rest in attributes.items())
    return _Opened(Chosen(tuple(attributes)), *found)


def _choose_attribute(owner: object, name: str, rest: Attributes, missing: _Opened) -> Any:
    value = getattr(owner, name, missing)
    return _choose(value, rest) if rest and value is not missing else value


class Recipe:
    """How to fetch the captures of every function that shares one code object.

    `names` has a name for each capture: a global or free variable, with a dot after it where only its
    attributes are read; `=x` for the default of parameter x; `:x` for its annotation.
    """

    def __init__(self, function: FunctionType) -> None:
        from cuda.jit._language.source import Source

        self.source = Source(function)
        self.constants: set[str] = set()
        code = function.__code__
        arguments = self.source.node.args
        outer = outer_names(self.source.node)
        cells = {name: index for index, name in enumerate(code.co_freevars)}
        self.variables = [
            (name.rstrip("."), cells.get(name.rstrip(".")), rest) for name, rest in outer.items()
        ]
        self.has_defaults = bool(function.__defaults__ or function.__kwdefaults__)
        positional = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
        defaulted = [*positional[len(positional) - len(function.__defaults__ or ()) :]]
        self._annotated = tuple(function.__annotations__)
        self.names = (
            *outer,
            *(f"={name}" for name in (*defaulted, *(function.__kwdefaults__ or ()))),
            *(f":{name}" for name in self._annotated),
        )
        if has_mark(
            code, Mark.NUMBA
        ):  # It takes integers for constants, and programs count on that for speed.
            values = self.expand(function)[1:]
            self.constants = {name for name, value in zip(outer, values, strict=False) if type(value) is int}

    def expand(self, function: FunctionType) -> Expansion:
        values: list[object] = []
        for name, cell, attributes in self.variables:
            try:
                if cell is not None:
                    value = function.__closure__[cell].cell_contents  # type: ignore[index]
                elif (value := function.__globals__.get(name, self)) is self:
                    value = function.__builtins__[name]  # type: ignore[attr-defined,unused-ignore]
            except (KeyError, ValueError):
                values.append(_Opened(Unusable(f"name {name!r} is not defined")))
            else:
                values.append(_choose(value, attributes) if attributes else value)
        if self.has_defaults:
            values += (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        for name in self._annotated:
            values.append(_annotation(function, name))
        if self.constants:
            values = [
                _frozen(v) if n in self.constants else v for n, v in zip(self.names, values, strict=True)
            ]
        return (self, *values)


def _annotation(function: FunctionType, name: str) -> object:
    annotation = function.__annotations__.get(name)
    if type(annotation) is not str:
        return meaning_of(annotation)
    meaning = read_annotation(function, annotation)
    return _Opened(Unusable(meaning.reason)) if type(meaning) is Unreadable else meaning


def bound_names(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names that a definition or a statement binds, and where. Nested functions have their own."""
    import ast

    pending = list(ast.iter_child_nodes(node))
    while pending:
        match child := pending.pop():
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.MatchAs(name=str(name)):
                yield name, child
            case ast.FunctionDef(name):
                yield name, child
        if not isinstance(child, ast.FunctionDef | ast.Lambda):
            pending += ast.iter_child_nodes(child)


def outer_names(definition: ast.FunctionDef | ast.Lambda) -> dict[str, Attributes]:
    import ast

    found: dict[str, Attributes] = {}
    pending: list[tuple[ast.AST, frozenset[str]]] = [(definition, frozenset())]
    while pending:
        node, local = pending.pop()
        root, path = node, []
        while isinstance(root, ast.Attribute):
            path.append(root.attr)
            root = root.value
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            local |= {name for name, _ in bound_names(node)}
            body = node.body if isinstance(node, ast.FunctionDef) else [node.body]
            pending += ((child, local) for child in reversed(body))
        elif not isinstance(root, ast.Name):
            pending += ((child, local) for child in reversed(list(ast.iter_child_nodes(node))))
        elif root.id not in local:
            level = found.setdefault(f"{root.id}." if path else root.id, {})
            for name in reversed(path):
                level = level.setdefault(name, {})
    return found


# By the identity of the code object, which its recipe keeps alive. Equal code is not the same code.
_recipes: dict[int, Recipe] = {}


def recipe_of(function: FunctionType) -> Recipe:
    return _recipes.get(id(function.__code__)) or _recipes.setdefault(id(function.__code__), Recipe(function))


def _expand_function(function: FunctionType) -> Expansion:
    recipe = _recipes.get(id(function.__code__)) or recipe_of(function)
    return recipe.expand(function) if recipe.names else (recipe,)


def _expand_partial(call: functools.partial[Any]) -> Expansion:
    return (Partial(len(call.args), tuple(call.keywords)), call.func, *call.args, *call.keywords.values())


class Partial(NamedTuple):
    """The key of a `functools.partial`: its values are the function, then its arguments."""

    positional: int
    keywords: tuple[str, ...]


def _expand_settled(value: object) -> Expansion:
    return (value,)


class _Exported:
    """Puts on a class the array interface that an object has only as its own attribute, or as CuPy's
    `data.ptr`.
    """

    def __init__(self, owner: Any) -> None:
        self._owner, self.dtype = owner, getattr(owner, "dtype", None)

    @property
    def __cuda_array_interface__(self) -> Any:
        owner = self._owner
        if hasattr(owner, "__cuda_array_interface__"):
            return owner.__cuda_array_interface__
        dtype = np.dtype(np.uint8 if self.dtype is None else self.dtype)
        if (shape := getattr(owner, "shape", None)) is None:
            shape = (owner.size if hasattr(owner, "size") else owner.nbytes // dtype.itemsize,)
        described = {"shape": shape, "typestr": dtype.str, "strides": getattr(owner, "strides", None)}
        return described | {"version": 3, "data": (owner.data.ptr, False)}


def _expand_unknown(value: object) -> Expansion:
    if hasattr(value, "__cuda_array_interface__") or hasattr(getattr(value, "data", None), "ptr"):
        return (None, _Exported(value))
    return (Unusable(f"a value of type {type(value).__name__} cannot be used in compiled code"),)


_NATIVE = {int, float, complex, bool, tuple, list, type(None)}
_PROTOCOLS = ("__cuda_array_interface__", "__dlpack__", "__array_interface__")


class _Expanders(dict[type, Callable[[Any], Expansion] | None]):
    """For each class, the function that opens its instances, or None for arrays and numbers."""

    def __missing__(self, kind: type) -> Callable[[Any], Expansion] | None:
        expander: Callable[[Any], Expansion] | None
        if issubclass(kind, SETTLED_CLASSES):
            expander = _expand_settled
        elif hasattr(kind, "__keel_expand__"):
            expander = kind.__keel_expand__
        elif issubclass(kind, enum.Enum | str):
            expander = lambda value: (Fixed(value),)  # noqa: E731
        elif issubclass(kind, (*_NATIVE, np.generic)) or any(hasattr(kind, name) for name in _PROTOCOLS):
            expander = None
        elif kind.__module__.startswith("numba") and "Dispatcher" in kind.__name__:
            expander = lambda jitted: _expand_function(jitted.py_func)  # noqa: E731
        elif kind.__module__.startswith("numba") and ".types.scalars" in kind.__module__:
            expander = _expand_settled
        else:
            expander = _expand_unknown
        self[kind] = expander
        return expander


EXPANDERS = _Expanders(
    {
        FunctionType: _expand_function,
        functools.partial: _expand_partial,
        Fixed: _expand_settled,
        _Opened: lambda opened: opened.expansion,
    }
)
