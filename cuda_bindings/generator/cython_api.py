"""The `cy*` module of a library: a .pxd to cimport, and the .pyx whose functions forward to the library.

An extension that cimports one compares each function's signature with its own as a string, and looks for an
exception only after one particular result. Both follow NVIDIA's, so what was built against theirs runs.
"""

import dataclasses
import itertools
import re

from generator.annotations import Annotations
from generator.dialects import identifier
from generator.model import (
    PRIMITIVES,
    Constant,
    Declaration,
    Enum,
    Function,
    Model,
    Struct,
    Typedef,
    Variable,
    parse,
    pointee,
)
from generator.tables import exported_functions

_PREAMBLE = """\
# Generated from the API model. Compile as C++.
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libcpp cimport bool
"""

_LOOKUP = """\
# cython: language_level=3
from libc.stdint cimport uintptr_t

cdef void* _addresses[{count}]


cdef void* _look_up(int index) except NULL with gil:
    # Finds all at once, since a client may first call one of them from a destructor, as Python exits.
    from cuda.bindings._internal.library import library
    own, names = library("{library}"), "{names}".split()
    own.address(names[index])
    for k in range({count}):
        if address := own.find(names[k], may_load=False):
            _addresses[k] = <void*><uintptr_t>address
    return _addresses[index]
"""


class CythonApi:
    def __init__(self, model: Model, notes: Annotations) -> None:
        self.model, self.notes, self.abi = model, notes, notes.cython
        self.functions = [self._respelled(function) for function in exported_functions(model, notes)]
        self.failure, _, self.failure_value = self.abi.failure.partition(" = ")
        # What nearly every function returns. In cuFile that is a struct around the status.
        results = [function.result for function in self.functions]
        self.outcome = max(set(results), key=results.count)
        spelled = " ".join([*results, *(param.type for f in self.functions for param in f.params)])
        self.tagged = {word for word in re.findall(r"\w+", spelled) if re.fullmatch(self.abi.tagged, word)}

    def pxd(self) -> str:
        model, notes = self.model, self.notes
        lines = [_PREAMBLE, self.abi.preamble]
        included = set(notes.headers[1:]) & set(model.header_of.values()) - set(notes.restated_headers)
        lines += [f'cdef extern from "{header}":\n    pass\n' for header in sorted(included)]
        types = (d for d in model.declarations.values() if not isinstance(d, Function) or d.callback)
        for restated, group in itertools.groupby(
            types, lambda d: model.header_of[d.name] in notes.restated_headers
        ):
            body = [line for declaration in group for line in self._declare(declaration, restated)]
            lines += [*(body if restated else self._extern(body)), ""]
        for declaration in map(parse, self.abi.declarations):
            lines += self._declare(declaration, True) if isinstance(declaration, Typedef) else []
        if isinstance(model.declarations[model.resolve(self.outcome)], Struct):
            lines += self._extern([f"const {self.outcome} {self.failure}"])
        return "\n".join([*lines, *map(self._head, self.functions)]) + "\n"

    def pyx(self) -> str:
        names = " ".join(function.name for function in self.functions)
        parts = [_LOOKUP.format(count=len(self.functions), library=self.notes.name, names=names)]
        for index, function in enumerate(self.functions):
            types = ", ".join(param.type for param in function.params)
            call = f"(<{function.result} (*)({types}) noexcept nogil>_address)"
            arguments = ", ".join(identifier(param.name) for param in function.params)
            parts.append(
                f"\n{self._head(function)}:\n"
                f"    cdef void* _address = _addresses[{index}]\n"
                f"    if _address == NULL:\n"
                f"        _address = _look_up({index})\n"
                f"    {'' if function.result == 'void' else 'return '}{call}({arguments})\n"
            )
        return "\n".join(parts)

    def _respelled(self, function: Function) -> Function:
        types = self.abi.parameters.get(function.name, {})
        params = [
            Variable(p.name, types.get(p.name) or p.type.replace("* const", "*")) for p in function.params
        ]
        return dataclasses.replace(function, params=params)

    def _head(self, function: Function) -> str:
        """A function raises only if its library or symbol is missing."""
        result = self.model.resolve(function.result)
        if function.result == self.outcome:
            raises = f"except? <{self.outcome}>{self.failure}"
        else:
            raises = (
                "except? NULL" if pointee(result) else "except? -1" if result in PRIMITIVES else "except *"
            )
        params = ", ".join(f"{param.type} {identifier(param.name)}" for param in function.params)
        return f"cdef {function.result} {function.name}({params}) {raises} nogil"

    def _extern(self, body: list[str]) -> list[str]:
        return [f'cdef extern from "{self.notes.headers[0]}":', *(f"    {line}" for line in body or ["pass"])]

    def _declare(self, declaration: Declaration, restated: bool) -> list[str]:
        """`restated` is for a header that users need not have: Cython then defines the type itself."""
        name = _flat(declaration.name)
        named = f'{name} "{name}"' if re.fullmatch(self.abi.c_names, name) else name
        define = "cdef" if name in self.tagged else "ctypedef"
        match declaration:
            case Constant(_, value) if restated:
                return [f"cdef enum: {name} = {value}"] if -(2**31) <= value < 2**31 else []
            case Constant():
                return [f"enum: {name}"]
            case Enum(_, members):
                rows = [f"{member} = {value}" if restated else member for member, value in members.items()]
                if self.failure_value and name == self.model.resolve(self.outcome):
                    rows.append(self.abi.failure)
                return [f"{define} enum {named}:", *(f"    {row}" for row in rows)]
            case Typedef(_, type_):
                base, bracket, rest = type_.partition("[")
                return [f"ctypedef {_flat(base)} {named}{bracket}{rest}"]
            case Struct(_, keyword, _, _, fields):
                if (
                    restated and keyword == "struct"
                ):  # Cython has no unnamed unions; their first member stays.
                    fields = [next(same) for _, same in itertools.groupby(fields, lambda field: field.offset)]
                lines = []
                for field in fields:
                    base, bracket, rest = field.type.partition("[")
                    lines.append(f'    {_flat(base)} {identifier(field.name)} "{field.name}"{bracket}{rest}')
                if restated and not lines:
                    return [f"cdef struct {named}"]
                return [f"{define} {keyword} {named}:", *(lines or ["    pass"])]
        params = ", ".join(param.type for param in declaration.params)
        return [f"ctypedef {declaration.result} (*{name})({params}) noexcept"]


def _flat(name: str) -> str:
    return name.replace(".", "_")
