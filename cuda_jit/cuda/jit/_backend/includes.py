"""Pastes headers into a program, so that its text alone decides what is compiled and cached."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterable

OWN_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "include")
_DIRECTIVE = '#include "'
_ON_DEMAND = {
    "keel/decimals.cuh": ("py::to_decimals",),
    "keel/float8.cuh": ("e4m3", "e5m2"),
    "keel/powers.cuh": ("py::exact_", "py::inverse_root"),
    "keel/random.cuh": ("random::",),
    "keel/whole.cuh": ("py::Whole", "py::whole"),
}


@functools.cache
def _pieces(name: str, folders: tuple[str, ...]) -> tuple[str, ...]:
    """A header's text, cut at its includes: text, name, text, name, ..., text."""
    for folder in folders:
        with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, name), "rb", 0) as file:
            first, *rest = file.read().decode().replace("#pragma once", "").split(f"\n{_DIRECTIVE}")
            return (first, *(part for piece in rest for part in piece.split('"', 1)))
    raise FileNotFoundError(f"no header {name} in {', '.join(folders)}")


def paste(names: list[str], folders: tuple[str, ...]) -> str:
    """The headers and all that they include, each once. System headers are left to the compiler."""
    seen: set[str] = set()
    parts: list[str] = []

    def visit(name: str) -> None:
        if name in seen:
            return
        seen.add(name)
        line = 1
        for position, piece in enumerate(_pieces(name, (*folders, OWN_FOLDER))):
            if position % 2:
                visit(piece)
            else:
                parts.append(f'#line {line} "{name}"\n{piece}')
                line += piece.count("\n") + 1

    for name in names:
        visit(name)
    return "\n".join(parts)


def wanted_by(texts: Iterable[str]) -> list[str]:
    """The headers that few programs need, and so are parsed only for those that name something in them."""
    text = "".join(texts)
    return [header for header, names in _ON_DEMAND.items() if any(f"keel::{name}" in text for name in names)]
