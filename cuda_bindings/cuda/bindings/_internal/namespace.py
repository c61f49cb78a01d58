"""Fills a public module from its table, one name at a time, as each is first used.

A row of a table is a recipe: a tuple whose first item names a method here or a class of the engine, and
whose other items are its arguments, which may be recipes too. `generator/tables.py` writes them.
"""

from __future__ import annotations

import marshal
import sys

from cuda.bindings._internal import engine, methods
from cuda.bindings._internal._fast_enum import FastEnum, FastEnumMetaclass
from cuda.bindings._internal.library import library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Recipe = tuple[Any, ...]

# A finalizer may be the first to use a name, when Python is exiting and can no longer import.
_imported: dict[str, Any] = {methods.__name__: methods}


def lazy(module: str, library_name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a public module."""
    namespace = Namespace(module, library_name)
    return namespace.get, namespace.names


class Namespace:
    def __init__(self, module: str, library_name: str) -> None:
        self.module = module
        self.library = library(library_name)
        self._rows = self.library.table(module)
        self._public = vars(_imported.setdefault(module, sys.modules[module]))
        self._private: dict[str, Any] = {}  # Rows with a dot in their name.

    def get(self, name: str) -> Any:
        made = self._private if "." in name else self._public
        if name in made:
            return made[name]
        if name == "__all__":
            return [key for key in self.names() if key[0] != "_"]
        if name not in self._rows:
            raise AttributeError(f"module {self.module!r} has no attribute {name!r}")
        kind, *arguments = marshal.loads(self._rows[name])
        # If two threads get here together, both go on with the first one's object.
        return made.setdefault(name, getattr(self, f"_define_{kind}")(name, *arguments))

    def names(self) -> list[str]:
        ours = [
            name
            for name, value in list(self._public.items())
            if name.startswith("__") or getattr(value, "__module__", None) == self.module
        ]
        return sorted({*ours, *(name for name in self._rows if "." not in name)})

    def make(self, recipe: Any, params: dict[int, Any] | None = None) -> Any:
        if type(recipe) is list:
            return tuple([self.make(item, params) for item in recipe])
        if type(recipe) is not tuple:
            return recipe
        kind, *arguments = recipe
        if kind == "param" and params is not None:
            return params[arguments[0]]
        if kind[0].isupper():
            return getattr(engine, kind)(*[self.make(argument, params) for argument in arguments])
        return getattr(self, f"_make_{kind}")(*arguments)

    # The rows of a table.

    def _define_value(self, name: str, recipe: Any) -> Any:
        return self.make(recipe)

    def _define_enum(self, name: str, members: dict[str, int]) -> Any:
        cls: Any = FastEnumMetaclass(name, (FastEnum,), {"__module__": self.module, **members})
        cls._codec = engine.Enum(cls)
        return cls

    def _define_handle(
        self, name: str, base: Recipe | None, integer: Recipe, family: str, pointer: bool
    ) -> Any:
        cls = engine.subclass(f"{self.module}.{name}", self.make(base) or engine.Handle)
        cls._codec = engine.HandleCodec(cls, self.make(integer), family, pointer)
        return cls

    def _define_struct(
        self,
        name: str,
        module: str,
        base: str,
        tag: str,
        size: int,
        align: int,
        initial: bytes,
        fields: list[Recipe],
        layout: Any = None,
    ) -> Any:
        members = {
            field: engine.Field(tag, field, offset, self.make(codec)) for field, offset, codec in fields
        }
        cls = self._make_name(base, f"cuda.bindings._internal.{module}")._derive(
            name.lstrip("."), self.module, members
        )
        cls._layout = layout
        cls._codec = engine.StructCodec(cls, tag, size, align, initial)
        return cls

    def _define_subclass(self, name: str, base: str) -> Any:
        cls = engine.subclass(f"{self.module}.{name}", self.get(base))
        cls._codec = cls._codec.for_class(cls)
        return cls

    def _define_with_method(self, name: str, method: str, row: Recipe) -> Any:
        cls = getattr(self, f"_define_{row[0]}")(name, *row[1:])
        setattr(cls, method, self._make_name(method, "cuda.bindings._internal.methods"))
        return cls

    def _define_error(self, name: str, *arguments: Any) -> Any:
        return self._make_helper("errors", "define", name, *arguments)

    def _define_function(self, name: str, c_name: str, doc: str, recipe: dict[str, Any]) -> Any:
        params: dict[int, Any] = {}
        for step in recipe.pop("steps"):
            params[step[2]] = self.make(step, params)
        options = {key: self.make(value, params) for key, value in recipe.items()}
        shim, address = self.library.shim(c_name), lambda: self.library.address(c_name)
        steps = tuple(params.values())
        return engine.Function(
            self.module, name.lstrip("."), doc, shim, address, steps=steps, **options
        ).builtin()

    # The parts of a row that are not the engine's classes.

    def _make_name(self, name: str, module: str = "") -> Any:
        if module and module not in _imported:
            __import__(module)
            _imported[module] = sys.modules[module]
        return getattr(_imported[module], name) if module else self.get(name)

    def _make_codec(self, name: str, module: str = "") -> Any:
        return self._make_name(name, module)._codec

    def _make_query(self, name: str) -> Any:
        return self.get(name).__self__

    def _make_late(self, recipe: Recipe) -> Callable[[], Any]:
        return lambda: self.make(recipe)

    def _make_attributes(self, enum: str, recipes: dict[int, Recipe]) -> Callable[[int], Any]:
        codecs: dict[int, Any] = {}

        def codec_for(attribute: int) -> Any:
            if attribute not in codecs:
                if attribute not in recipes:
                    raise ValueError(f"{int(attribute)} is not a {enum} that has a value")
                codecs[attribute] = self.make(recipes[attribute])
            return codecs[attribute]

        return codec_for

    def _make_helper(self, module: str, function: str, *arguments: Any) -> Any:
        """What a function of another internal module returns, given this namespace."""
        return self._make_name(function, f"cuda.bindings._internal.{module}")(self, *arguments)
