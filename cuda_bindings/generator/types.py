"""The rows for a library's constants and types, and the recipe of the codec for any C type."""

import re
from typing import Any

from generator.annotations import AnnotationError, Annotations, Role
from generator.dialects import Dialect, Namer
from generator.model import (
    PRIMITIVES,
    Constant,
    Enum,
    Function,
    Model,
    Struct,
    Typedef,
    Variable,
    array_of,
    pointee,
    unqualified,
)

Recipe = tuple[Any, ...]

ADDRESS: Recipe = ("Address",)
OPAQUE: Recipe = ("Address", True)
UINT64: Recipe = ("Integer", 8, False)
_PADDING = re.compile(r"_.*|reserved\d*|padding\d*|__reserved.*")


class Types:
    def __init__(self, model: Model, notes: Annotations, dialect: Dialect) -> None:
        self.model, self.notes, self.dialect = model, notes, dialect
        self.namer = Namer(notes)
        self.rows: dict[str, Recipe] = {}
        self.origins: dict[str, str] = {}
        self.typedefs: dict[str, list[str]] = {}
        for name, declaration in model.declarations.items():
            if isinstance(declaration, Typedef):
                self.typedefs.setdefault(model.resolve(name), []).append(name)

    def add(self, name: str, origin: str, row: Recipe) -> str:
        if self.origins.setdefault(name, origin) != origin:
            raise AnnotationError(
                f"{origin} and {self.origins[name]} would both be called {name}; rename one"
            )
        self.rows[name] = row
        return name

    def add_all(self) -> None:
        for name, declaration in self.model.declarations.items():
            if self.notes.omits(name):
                continue
            if isinstance(declaration, Constant):
                bare = self.namer.snake(self.namer.unprefixed(name)).upper()
                self.add(name if self.dialect.c_names else bare, name, ("value", declaration.value))
            elif self.dialect.c_names or not re.search(r"_[vV]\d+(_st)?$", name):
                self.add_type(name)
        for alias, target in self.notes.aliases.items() if self.dialect.c_names else ():
            self.add(alias, alias, ("value", ("name", self.class_of(target))))

    def add_type(self, name: str) -> None:
        if not (found := self.class_of(name)):
            return
        if self.dialect.c_names and found != name and not name.endswith("_enum"):
            self.add(name, name, ("value", ("name", found)))

    def class_of(self, name: str) -> str:
        """The row of the class that stands for a named type, added if need be; "" if there is none."""
        target = self.model.resolve(name)
        declaration = self.model.declarations.get(target)
        if isinstance(declaration, Enum):
            return self.enum(declaration)
        if isinstance(declaration, Struct):
            return self.struct(name, declaration) if declaration.size else ""
        callback = isinstance(declaration, Function) and declaration.callback
        is_scalar = isinstance(self.model.declarations.get(name), Typedef) and not array_of(target)
        return (
            self.handle(name, target, callback)
            if (callback or is_scalar) and not self.dialect.records
            else ""
        )

    def python_name(self, tag: str) -> str:
        """The one name of a struct or enum. A dot makes it private."""
        spellings = [tag, *self.typedefs.get(tag, [])]
        if self.dialect.records:
            return next((self.notes.types[s] for s in spellings if s in self.notes.types), f".{tag}")
        if "." in tag:
            return tag
        if self.dialect.c_names:
            return spellings[1] if len(spellings) > 1 else tag
        if tag == self.model.resolve(self.notes.status):
            return "Result"
        current = [s for s in spellings[1:] or spellings if not re.search(r"_[vV]\d+$", s)]
        return self.notes.names.get(current[0], self.namer.cls(current[0])) if current else f".{tag}"

    def enum(self, enum: Enum) -> str:
        name = self.python_name(enum.name)
        if name not in self.rows or self.origins[name] != enum.name:
            members = list(enum.members)
            if not self.dialect.c_names:
                members = self.namer.members(members)
            if len(set(members)) != len(members):
                raise AnnotationError(f"two members of {enum.name} would have the same name")
            self.add(name, enum.name, ("enum", dict(zip(members, enum.members.values(), strict=True))))
        return name

    def handle(self, name: str, target: str, callback: bool) -> str:
        if not self.dialect.c_names:  # The same classes serve both dialects.
            module = f"cuda.bindings.{self.notes.name}"
            short = (
                f".{name}" if re.search(r"_v\d+$", name) else self.notes.names.get(name, self.namer.cls(name))
            )
            return self.add(short, name, ("value", ("name", name, module)))
        pointer = callback or pointee(target) is not None
        family = re.sub(r"^(cuda|cu)|(_const)?_t$|_v\d+$", "", name.lower())
        family = "callback" if callback else self.notes.families.get(name, family)
        base = ("name", self.notes.bases[name], "cuda.bindings.driver") if name in self.notes.bases else None
        return self.add(
            name, name, ("handle", base, UINT64 if pointer else self.codec(target), family, pointer)
        )

    def struct(self, spelling: str, struct: Struct) -> str:
        name = struct.name if self.dialect.c_names else self.python_name(struct.name)
        if name not in self.rows or self.origins[name] != struct.name:
            self.add(name, struct.name, ())  # A struct may refer to itself.
            self.add(name, struct.name, self.struct_row(name, struct))
        declaration = self.model.declarations[spelling]
        if self.dialect.c_names and isinstance(declaration, Typedef):
            return self.add(spelling, spelling, ("subclass", self.class_of(unqualified(declaration.type))))
        return name

    def field_roles(self, struct: Struct) -> dict[str, Role]:
        texts: dict[str, str] = {}
        for spelling in (struct.name, *self.typedefs.get(struct.name, [])):
            texts |= self.notes.fields.get(spelling, {})
        if unknown := texts.keys() - {field.name for field in struct.fields}:
            raise AnnotationError(f"{struct.name} has no field {', '.join(unknown)}")
        return {name: Role.parse(text) for name, text in texts.items()}

    def field_name(self, struct: Struct, name: str) -> str:
        if self.dialect.c_names:
            return name
        return self.notes.names.get(f"{struct.name}.{name}") or self.namer.snake(name)

    def initial(self, struct: Struct) -> bytes:
        """What a new struct starts with, up to the last field that has a fixed value."""
        roles, data = self.field_roles(struct), b""
        offsets = [field.offset for field in struct.fields]
        for field in (field for field in struct.fields if offsets.count(field.offset) == 1):  # No unions.
            role, inner = roles.get(field.name), self.model.declarations.get(self.model.resolve(field.type))
            if role and role.verb == "fixed":
                value = self.number(role.other).to_bytes(self.integer(field.type)[1], "little")
            else:
                value = self.initial(inner) if isinstance(inner, Struct) else b""
            data = data.ljust(field.offset, b"\0") + value if value else data
        return data

    def struct_row(self, name: str, struct: Struct) -> Recipe:
        roles, fields = self.field_roles(struct), []
        for field in struct.fields:
            role = roles.get(field.name)
            role = None if role and role.verb == "fixed" else role
            if role or len(struct.fields) == 1 or not _PADDING.fullmatch(field.name):
                codec = self.field_codec(struct, field, role)
                fields.append((self.field_name(struct, field.name), field.offset, codec))
        row = (struct.name, struct.size, struct.align, self.initial(struct), fields)
        if not self.dialect.records:
            return ("struct", "structs", "Plain", *row)
        return (
            "struct",
            "records",
            "Records" if name in self.notes.arrays else "Record",
            *row,
            self.dtype(struct.name),
        )

    def dtype(self, type_: str) -> Any:
        """What `numpy.dtype` takes to describe a C type."""
        resolved = self.model.resolve(type_)
        declaration = self.model.declarations.get(resolved)
        if array := array_of(resolved):
            return (self.dtype(array[0]), array[1])
        if isinstance(declaration, Struct):
            return {
                "names": [self.field_name(declaration, field.name) for field in declaration.fields],
                "formats": [self.dtype(field.type) for field in declaration.fields],
                "offsets": [field.offset for field in declaration.fields],
                "itemsize": declaration.size,
            }
        kind, size = PRIMITIVES.get(resolved, ("int", 4 if isinstance(declaration, Enum) else 8))
        return f"{kind[0]}{size}"

    def field_codec(self, struct: Struct, field: Variable, role: Role | None) -> Recipe:
        resolved, counter = self.model.resolve(field.type), None
        if role and role.extent and role.verb != "chosen":
            count = next(f for f in struct.fields if f.name == role.extent)
            integer = self.integer(count.type)
            counter = ("Counter", count.offset - field.offset, integer, not self.dialect.c_names)
        match role.verb if role else None:
            case "text" if array := array_of(resolved):
                return ("Text", array[1], self.dialect.raises)
            case "items" if array := array_of(resolved):
                return ("Array", self.codec(array[0]), array[1], counter, self.numpy_view(array[0]))
            case "borrowed" if counter and (item := pointee(resolved)):
                return ("List", ("late", self.codec(item)), counter, self.numpy_view(item), True)
            case "items" if item := pointee(resolved):
                item = "unsigned char" if item == "void" else item
                return ("List", ("late", self.codec(item)), counter, self.numpy_view(item))
            case "kernel arguments":
                return ("KernelArguments",)
            case "optional":
                return ("String", self.dialect.raises, True)
            case "address":
                return ADDRESS
            case "opaque":
                return OPAQUE
            case None if (item := pointee(unqualified(field.type))) and unqualified(item) != "void":
                raise AnnotationError(f"the pointer {struct.name}.{field.name} has no annotation")
            case None | "shown" | "chosen":
                return self.codec(field.type)
        raise AnnotationError(f"{struct.name}.{field.name}: {role} does not fit the type {field.type}")

    def bounds(
        self, type_: str, path: str = "", start: int = 0, choice: tuple[int, ...] = ()
    ) -> list[Recipe]:
        """A check of each count in a struct that C is given, and in the structs that it contains.

        `choice` is the offset of the enum that says which member of a union is in use, and its value.
        """
        struct = self.model.declarations.get(self.model.resolve(type_))
        if not isinstance(struct, Struct):
            return []
        roles, found = self.field_roles(struct), []
        offsets = {field.name: start + field.offset for field in struct.fields}
        for field in struct.fields:
            role, offset = roles.get(field.name), offsets[field.name]
            name = path + self.field_name(struct, field.name)
            if role and role.verb == "chosen" and role.extent:
                chosen = (offsets[role.other], self.number(role.extent))
                found += self.bounds(field.type, f"{name}.", offset, chosen)
            elif list(offsets.values()).count(offset) > 1:
                continue  # Nothing says whether this member of a union is in use.
            elif role and role.verb == "items" and role.extent:
                _, _, *more = self.field_codec(struct, field, role)
                capacity, counter = more[:2] if array_of(self.model.resolve(field.type)) else (-1, more[0])
                count_name = path + self.field_name(struct, role.extent)
                bound: Recipe = ("Bound", name, count_name, offset, counter, capacity, role.optional)
                if choice:
                    bound += (("Counter", choice[0] - offset, ("Integer", 4, True), False), choice[1])
                found.append(bound)
            else:
                found += self.bounds(field.type, f"{name}.", offset, choice)
        return found

    def numpy_view(self, item: str) -> Recipe | None:
        """In the records dialect an array of numbers in a struct appears as a NumPy array."""
        codec = self.codec(item)
        if self.dialect.records and codec[0] in ("Integer", "Float"):
            return ("helper", "records", "numpy_view", self.dtype(item))
        return None

    def number(self, text: str) -> int:
        """A literal, a macro's value or an enum member's."""
        if isinstance(constant := self.model.declarations.get(text), Constant):
            return constant.value
        for enum in self.model.declarations.values():
            if isinstance(enum, Enum) and text in enum.members:
                return enum.members[text]
        try:
            return int(text, 0)
        except ValueError:
            raise AnnotationError(f"{text} is neither a number nor a constant of {self.notes.name}") from None

    def integer(self, type_: str) -> Recipe:
        kind, size = PRIMITIVES[self.model.resolve(type_)]
        return ("Integer", size, kind == "int")

    def is_struct(self, type_: str) -> bool:
        return isinstance(self.model.declarations.get(self.model.resolve(type_)), Struct)

    def codec(self, type_: str) -> Recipe:
        type_ = unqualified(type_)
        resolved = self.model.resolve(type_)
        declaration = self.model.declarations.get(resolved)
        if array := array_of(resolved):
            item, count = array
            if self.model.resolve(item) == "char" and self.dialect.records:
                return ("Text", count, True)
            if self.model.resolve(item) in ("char", "unsigned char") and not self.dialect.records:
                return ("Bytes", count)
            return ("Array", self.codec(item), count, None, self.numpy_view(item))
        if resolved == "const char*":
            return ("String", self.dialect.raises)
        if self.dialect.records and isinstance(declaration, Enum):
            return ("Integer", 4, max(declaration.members.values()) < 2**31)
        plain_integer = self.dialect.infers and type_.startswith("cuuint")
        if type_ in self.model.declarations and not plain_integer and (cls := self.class_of(type_)):
            return ("codec", cls)
        if resolved in PRIMITIVES:
            kind, size = PRIMITIVES[resolved]
            return {"float": ("Float", size), "bool": ("Boolean", size)}.get(kind) or self.integer(resolved)
        if pointee(resolved) is not None or isinstance(declaration, Function):
            return ADDRESS if pointee(type_) is not None else UINT64
        raise AnnotationError(f"there is no way to convert the type {type_}")
