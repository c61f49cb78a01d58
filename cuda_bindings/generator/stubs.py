"""The .pyi of a module, from its table and from the few definitions in its own source."""

import ast
import re
from typing import Any

from generator.annotations import EXCERPTS
from generator.types import Recipe

_PREAMBLE = """\
# Generated from the API model.
import array
import builtins
import enum
import os
from collections.abc import Sequence
from typing import Any, Self, SupportsIndex, TypeAlias

from typing_extensions import Buffer

import cuda.bindings.driver
{imports}
_Address: TypeAlias = SupportsIndex | Buffer | None
_Text: TypeAlias = builtins.str | builtins.bytes | os.PathLike[builtins.str]

class _Handle:
    def __init__(self, init_value: SupportsIndex | None = 0, _ptr: int = 0) -> None: ...
    def __int__(self) -> int: ...
    def __index__(self) -> int: ...
    def getPtr(self) -> int: ...

class _Struct:
    def __buffer__(self, flags: int, /) -> memoryview: ...

class _Plain(_Struct):
    def __init__(self, _ptr: int = 0, **fields: Any) -> None: ...
    def getPtr(self) -> int: ...

class _Record(_Struct):
    @property
    def ptr(self) -> int: ...
    def __int__(self) -> int: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    @classmethod
    def from_buffer(cls, buffer: Buffer) -> Self: ...
    @classmethod
    def from_data(cls, data: Any) -> Self: ...
    @classmethod
    def from_ptr(cls, ptr: int, *args: Any, **kwargs: Any) -> Self: ...

class _Records(_Record):
    def __init__(self, size: int = 1) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: Any, /) -> Any: ...
"""
_METHODS = {
    "__cuda_stream__": "(self) -> tuple[int, int]",
    "set_dsts_srcs": "(self, dsts: Sequence[Any], srcs: Sequence[Any]) -> None",
}
_SCALARS = {"Integer": "int", "Float": "float", "Boolean": "bool", "Address": "int", "KernelArguments": "Any"}


def stub(library: str, rows: dict[str, Recipe], source: str) -> str:
    writer = _Writer(rows)
    shares_classes = library not in ("driver", *EXCERPTS)
    lines = [_PREAMBLE.format(imports=f"import cuda.bindings.{library}\n" * shares_classes)]
    for name, row in rows.items():
        lines += writer.row(name, row)
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            node.body = [ast.Expr(ast.Constant(...))]
            lines.append(ast.unparse(node))
    return "\n".join(lines) + "\n"


def _spell(name: str) -> str:
    return "_" + re.sub(r"\W", "_", name) if "." in name else name


class _Writer:
    def __init__(self, rows: dict[str, Recipe]) -> None:
        self.rows = rows

    def row(self, name: str, row: Recipe) -> list[str]:
        spelled = _spell(name)
        match row:
            case ("enum", members):
                return [f"class {spelled}(enum.IntEnum):", *(f"    {k} = {v}" for k, v in members.items())]
            case ("handle", base, *_):
                return [f"class {spelled}({f'{base[2]}.{base[1]}' if base else '_Handle'}):", "    ..."]
            case ("struct", _, base, _, _, _, _, fields, *_):
                lines = [f"class {spelled}(_{base}):", "    ..."]
                for field, _, codec in fields:
                    lines += self.field(field, codec, base)
                return lines
            case ("subclass", base):
                return [f"class {spelled}({base}): ..."]
            case ("with_method", method, inner):
                return [*self.row(name, inner), f"    def {method}{_METHODS[method]}: ..."]
            case ("error", _, _, base):
                return [f"class {name}({base}): ..."]
            case ("error", *_):
                init = "    def __init__(self, status: int, *detail: int | None) -> None: ..."
                return [f"class {name}(Exception):", "    status: int", init]
            case ("value", ("name", target, *module)):
                return [f"{spelled}: TypeAlias = {'.'.join([*module, _spell(target)])}"]
            case _ if "." in name:
                return []
            case ("function", _, _, recipe):
                return [self.function(name, recipe)]
            case ("value", ("helper", "requests", _, _, request)):
                params = ", ".join(f"{param}: Any" for param in (*request["passed"], *request["takes"]))
                return [f"def {name}({params}) -> Any: ..."]
            case ("value", ("helper", "structs", _)):
                return [f"def {name}(objType: type) -> int: ..."]
        return [f"{name}: {'int' if isinstance(row[1], int) else 'Any'}"]

    def field(self, name: str, codec: Recipe, base: str) -> list[str]:
        gives, takes = self.gives(codec), self.takes(codec)
        if base == "Records":
            return [f"    {name}: Any"]
        if codec[0] in ("Integer", "Float", "Boolean"):
            return [f"    {name}: {gives}"]
        getter = ["    @property", f"    def {name}(self) -> {gives}: ..."]
        return [*getter, f"    @{name}.setter", f"    def {name}(self, value: {takes}) -> None: ..."]

    def kind(self, codec: Recipe) -> str:
        """For a class: "enum", "handle", "struct" or "many"; otherwise ""."""
        if codec[0] != "codec":
            return ""
        row = self.rows.get(codec[1], ("handle",))
        row = row[2] if row[0] == "with_method" else row
        kind = {"subclass": "struct", "value": "handle"}.get(row[0], row[0])
        return "many" if kind == "struct" and "Records" in row else kind

    def gives(self, codec: Recipe) -> str:
        match codec:
            case ("codec", name, *module):
                return ".".join([*module, _spell(name)])
            case ("String", as_str, *_) | ("Text", _, as_str):
                return "builtins.str" if as_str else "builtins.bytes"
            case ("Bytes", _):
                return "builtins.bytes"
            case ("Array", item, _, _, wrap) | ("List", (_, item), _, wrap, *_):
                return "Any" if wrap else self.several(item)
        return _SCALARS[codec[0]]

    def several(self, item: Recipe) -> str:
        return self.gives(item) if self.kind(item) == "many" else f"list[{self.gives(item)}]"

    def takes(self, codec: Recipe) -> str:
        match codec:
            case ("Array", item, *_) | ("List", (_, item), *_):
                return "Any" if self.kind(item) == "many" else f"Sequence[{self.takes(item)}]"
            case ("String", _, True):
                return "_Text | None"
        by_kind = {"enum": "int", "handle": "SupportsIndex | None", "struct": "_Struct", "many": "_Struct"}
        by_codec = {"Integer": "SupportsIndex", "Address": "_Address", "String": "_Text", "Text": "_Text"}
        return by_kind.get(self.kind(codec)) or by_codec.get(codec[0]) or self.gives(codec)

    def given(self, step: Recipe) -> str:
        match step:
            case ("Value" | "StructValue" | "Out" | "Kept", _, _, codec, *_):
                return self.takes(codec)
            case ("Reference" | "Destroyed", _, _, codec, *_):
                return f"{self.takes(codec)} | int | None"
            case ("Items", _, _, codec, *_):
                return f"Sequence[{self.takes(codec)}] | _Address"
            case ("Buffer", *_):
                return "_Address"
        return "Any"

    def returned(self, step: Recipe) -> str:
        match step:
            case ("Out" | "OutOwner" | "Reference", _, _, codec, *_) | ("OutStruct", _, _, codec, _):
                return self.gives(codec)
            case ("OutItems", _, _, _, _, _, (_, _, "typed_array", _)):
                return "array.array[int]"
            case ("OutItems" | "BorrowedItems", _, _, codec, *_):
                return self.several(codec)
            case ("OutBytes", _, _, _, form):
                return "builtins.str" if form == "str" else "builtins.bytes"
        return "Any"

    def function(self, name: str, recipe: dict[str, Any]) -> str:
        steps = {step[2]: step for step in recipe["steps"]}
        params = [f"{param}: {self.given(steps[index])}" for param, index in recipe["inputs"]]
        for position, default in enumerate(reversed(recipe["defaults"]), 1):
            params[-position] += f" = {default!r}"
        outputs = [self.returned(steps[index]) for _, index in recipe["outputs"]]
        outputs += [self.gives(recipe["result"])] if recipe["result"] else []
        if (status := self.rows[".status"][1][1]) and recipe["returns"] != "bare":
            result = f"tuple[{', '.join([self.gives(status), *outputs])}]"
        else:
            result = f"tuple[{', '.join(outputs)}]" if len(outputs) > 1 else outputs[0] if outputs else "None"
        return f"def {name}({', '.join(params)}) -> {result}: ..."
