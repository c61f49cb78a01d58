"""The `cy*` module of a library: a .pxd to cimport, and the .pyx whose functions forward to the library."""

import itertools

from generator.annotations import Annotations
from generator.dialects import identifier
from generator.model import PRIMITIVES, Constant, Declaration, Enum, Function, Model, Struct, Typedef, pointee
from generator.tables import bound_functions

_PREAMBLE = """\
# Generated from the API model. Compile as C++.
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libcpp cimport bool
"""

_LOOKUP = """\
# cython: language_level=3
from libc.stdint cimport uintptr_t

cdef void* _addresses[{count}]


cdef void* _look_up(int index, const char* name) except NULL with gil:
    from cuda.bindings._internal.library import library
    _addresses[index] = <void*><uintptr_t>library("{library}").address(name.decode("ascii"))
    return _addresses[index]
"""


def pxd(model: Model, notes: Annotations) -> str:
    lines = [_PREAMBLE]
    if notes.linux_only:
        lines.append("from posix.types cimport off_t\n")
    functions = bound_functions(model, notes)
    types = (d for d in model.declarations.values() if not isinstance(d, Function) or d.callback)
    for restated, group in itertools.groupby(
        types, lambda d: model.header_of[d.name] in notes.restated_headers
    ):
        body = [line for declaration in group for line in _declare(declaration, restated)]
        if not restated:
            body = [f'cdef extern from "{notes.headers[0]}":', *(f"    {line}" for line in body or ["pass"])]
        lines += [*body, ""]
    if not set(notes.headers) <= set(notes.restated_headers):
        for header in set(notes.headers[1:]) & set(model.header_of.values()) - set(notes.restated_headers):
            lines.insert(1, f'cdef extern from "{header}":\n    pass\n')
    lines += [_head(function, model) for function in functions]
    return "\n".join(lines) + "\n"


def pyx(model: Model, notes: Annotations) -> str:
    functions = bound_functions(model, notes)
    parts = [_LOOKUP.format(count=len(functions), library=notes.name)]
    for index, function in enumerate(functions):
        types = ", ".join(param.type for param in function.params)
        call = f"(<{function.result} (*)({types}) noexcept nogil>_address)"
        arguments = ", ".join(identifier(param.name) for param in function.params)
        parts.append(
            f"\n{_head(function, model)}:\n"
            f"    cdef void* _address = _addresses[{index}]\n"
            f"    if _address == NULL:\n"
            f'        _address = _look_up({index}, b"{function.name}")\n'
            f"    {'' if function.result == 'void' else 'return '}{call}({arguments})\n"
        )
    return "\n".join(parts)


def _head(function: Function, model: Model) -> str:
    """A function raises only if its library or symbol is missing; a rare result stands for that."""
    result = model.resolve(function.result)
    if isinstance(enum := model.declarations.get(result), Enum):
        raises = f"except? {max(enum.members, key=enum.members.__getitem__)}"
    else:
        raises = "except? NULL" if pointee(result) else "except? -1" if result in PRIMITIVES else "except *"
    params = ", ".join(f"{param.type} {identifier(param.name)}" for param in function.params)
    return f"cdef {function.result} {function.name}({params}) {raises} nogil"


def _flat(name: str) -> str:
    return name.replace(".", "_")


def _declare(declaration: Declaration, restated: bool) -> list[str]:
    """`restated` is for a header that users need not have: Cython then defines the type itself."""
    match declaration:
        case Constant(name, value) if restated:
            return [f"cdef enum: {name} = {value}"] if -(2**31) <= value < 2**31 else []
        case Constant(name, _):
            return [f"enum: {name}"]
        case Enum(name, members):
            rows = (
                f"    {member} = {value}" if restated else f"    {member}"
                for member, value in members.items()
            )
            return [f"ctypedef enum {_flat(name)}:", *rows]
        case Typedef(name, type_):
            base, bracket, rest = type_.partition("[")
            return [f"ctypedef {_flat(base)} {name}{bracket}{rest}"]
        case Struct(name, keyword, _, _, fields):
            if restated and keyword == "struct":  # Cython has no unnamed unions; their first member stays.
                fields = [next(same) for _, same in itertools.groupby(fields, lambda field: field.offset)]
            lines = []
            for field in fields:
                base, bracket, rest = field.type.partition("[")
                lines.append(f'    {_flat(base)} {identifier(field.name)} "{field.name}"{bracket}{rest}')
            if restated and not lines:
                return [f"cdef struct {name}"]
            return [f"ctypedef {keyword} {_flat(name)}:", *(lines or ["    pass"])]
    params = ", ".join(param.type for param in declaration.params)
    return [f"ctypedef {declaration.result} (*{declaration.name})({params}) noexcept"]
