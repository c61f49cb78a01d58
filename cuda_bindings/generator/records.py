"""The rows that only the records dialect has: enums gathered from macros, dtypes, and NVML's requests."""

from typing import Any

from generator.annotations import AnnotationError
from generator.functions import FunctionRow
from generator.model import Constant, Enum, Struct, pointee
from generator.types import Types


def add_names(types: Types) -> None:
    notes = types.notes
    for name, spec in notes.enums.items():
        types.add(name, name, ("enum", _members(name, spec, types)))
    for constant in notes.constants:
        name, _, value = constant.partition("=")
        types.add(types.namer.unprefixed(name), name, ("value", types.number(value or name)))
    for c_name, name in notes.types.items():
        types.class_of(c_name)
        dtype = notes.names.get(f"{name}.dtype", f"{types.namer.snake(name)}_dtype")
        if dtype:
            types.add(dtype, f"the dtype of {name}", ("value", ("helper", "records", "dtype_of", name)))


def _members(name: str, spec: dict[str, Any], types: Types) -> dict[str, int]:
    """The members of a C enum, or the macros, that start with one of the prefixes; each without it."""
    declarations = types.model.declarations
    if "of" in spec:
        enum = declarations[types.model.resolve(spec["of"])]
        assert isinstance(enum, Enum)
        source = enum.members
    else:
        source = {key: d.value for key, d in declarations.items() if isinstance(d, Constant)}
    members = {}
    for prefix in spec.get("strip", []):
        for key, value in source.items():
            member = key.removeprefix(prefix)
            member = member if member.upper() == member else types.namer.snake(member).upper()
            if key.startswith(prefix) and member.isidentifier() and member not in spec.get("skip", []):
                members[member] = value
    members |= {member: types.number(str(value)) for member, value in spec.get("more", {}).items()}
    if not members:
        raise AnnotationError(f"the enum {name} has no members")
    return members


def request(row: FunctionRow, spec: dict[str, Any]) -> dict[str, Any]:
    """What `cuda.bindings._internal.requests.function` needs to know."""
    types = row.types
    *passed, last = (param for param in row.function.params if param.name not in row.fixed())
    spellings = spec.get("versions", [pointee(last.type)])
    struct = types.model.declarations[types.model.resolve(spellings[0])]
    assert isinstance(struct, Struct)
    for spelling in spec.get("versions", []):  # The library tells them apart by this field alone.
        version = types.model.declarations[types.model.resolve(spelling)]
        if not isinstance(version, Struct) or "version" not in types.field_roles(version):
            raise AnnotationError(f"{row.function.name}: {spelling} has no version field with a value")

    def field(name: str) -> str:
        if name and name != "self" and name not in (field.name for field in struct.fields):
            raise AnnotationError(f"{row.function.name}: {struct.name} has no field {name}")
        return name if name in ("", "self") else types.field_name(struct, name)

    return {
        "passed": [row.param_name(param.name) for param in passed],
        "takes": {argument: field(name) for argument, name in spec.get("takes", {}).items()},
        "classes": [types.class_of(types.model.resolve(spelling)) for spelling in spellings],
        "grows": field(spec.get("grows", "")),
        "returns": field(spec.get("returns", "")),
    }
