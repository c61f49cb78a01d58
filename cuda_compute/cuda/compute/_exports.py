"""Lets a package import each of its names on first use, so that importing it costs almost nothing."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_demand(namespace: dict[str, Any], homes: dict[str, tuple[str, ...]]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `homes` gives the names in each submodule; "" lists the submodules."""

    def find(name: str) -> Any:
        for home, names in homes.items():
            if name in names:
                module = import_module(f"{namespace['__name__']}.{home or name}")
                namespace[name] = getattr(module, name) if home else module
                return namespace[name]
        raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")

    return find
