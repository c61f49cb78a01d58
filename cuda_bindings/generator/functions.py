"""The row for one function: a recipe for each parameter, chosen by its annotation."""

import re
from dataclasses import dataclass, field

from generator.annotations import AnnotationError, Role
from generator.dialects import identifier
from generator.model import Enum, Function, Struct, Variable, pointee, unqualified
from generator.types import OPAQUE, Recipe, Types

# A parameter is filled after those that it depends on.
_SCALARS, _LISTS, _DEPENDENT, _LAST = range(4)
_TEXT_CAPACITY = 1024  # Where the caller does not say how long a name may be.


@dataclass
class Step:
    kind: str
    arguments: tuple[object, ...]
    order: int = _SCALARS
    given: bool = True
    returned: bool = False
    default: tuple[object, ...] = field(default=())


class FunctionRow:
    def __init__(self, function: Function, types: Types) -> None:
        self.function, self.types = function, types
        self.notes, self.dialect, self.model = types.notes, types.dialect, types.model
        self.index = {param.name: i for i, param in enumerate(function.params)}
        texts = self.notes.functions.get(function.name, {})
        self.roles = {name: Role.parse(text) for name, text in texts.items()}
        if function.name in self.notes.requests:
            struct = next(param for param in function.params if pointee(param.type))
            self.roles[struct.name] = Role("address")
        if unknown := self.roles.keys() - self.index.keys():
            raise AnnotationError(f"{function.name} has no parameter {', '.join(unknown)}")
        self.name = python_name(function.name, types)

    def row(self) -> Recipe:
        params = self.function.params
        steps = {param.name: self.step(param, self.roles.get(param.name)) for param in params}
        inputs = [name for name, step in steps.items() if step.given]
        inputs.sort(key=lambda name: bool(steps[name].default))
        counts = [name for name, role in self.roles.items() if role.verb == "query" and self.dialect.raises]
        queried = [*counts, *(name for name, role in self.roles.items() if role.extent in counts)]
        returns, result = self.result()
        recipe = {
            "steps": [
                (step.kind, self.param_name(name), self.index[name], *step.arguments)
                for name, step in sorted(steps.items(), key=lambda item: item[1].order)
            ],
            "inputs": [[self.param_name(name), self.index[name]] for name in inputs],
            "defaults": [value for name in inputs for value in steps[name].default],
            "outputs": [self.param(name) for name, step in steps.items() if step.returned],
            "queried": [self.param(name) for name in queried],
            "status": ("name", ".status"),
            "returns": returns,
            "result": result,
            "holds_gil": self.function.name in self.notes.instant,
        }
        signature = [self.param_name(n) + "".join(f"={v!r}" for v in steps[n].default) for n in inputs]
        declared = ", ".join(f"{param.type} {param.name}" for param in params)
        outputs = [self.param_name(name) for name, step in steps.items() if step.returned]
        outputs += ["result"] if result else []
        outputs = outputs if self.dialect.raises or returns == "bare" else ["status", *outputs]
        doc = (
            f"{self.name}({', '.join(['$self', '/', *signature])})\n--\n\n"
            f"Calls `{self.function.result} {self.function.name}({declared})`.\n\n"
            f"Returns {', '.join(outputs) or 'nothing'}."
        )
        return ("function", self.function.name, doc, recipe)

    def fixed(self) -> set[str]:
        return {name for name, role in self.roles.items() if role.verb == "fixed"}

    def result(self) -> tuple[str, Recipe | None]:
        result, name = self.function.result, self.function.name
        if name in self.notes.counts:
            return "count", self.types.codec(result)
        if result == "void":
            return "nothing", None
        if self.model.resolve(result) == self.model.resolve(self.notes.status) or result == "CUfileError_t":
            return "status", None
        return "bare" if name in self.notes.bare else "value", self.types.codec(result)

    def param_name(self, name: str) -> str:
        names = {} if self.dialect.infers else self.notes.names
        default = identifier(name) if self.dialect.c_names else self.types.namer.snake(name)
        if self.dialect.infers:  # Hungarian notation means nothing in Python.
            default = self.types.namer.snake(re.sub(r"^(p?h|pp?)(?=[A-Z][a-z])", "", name))
        return names.get(f"{self.function.name}({name})", names.get(f"({name})", default))

    def param(self, name: str) -> Recipe:
        if name not in self.index:
            raise AnnotationError(
                f"an annotation of {self.function.name} names {name!r}, which it does not have"
            )
        return ("param", self.index[name])

    def extent(self, text: str | None) -> Recipe | None:
        """`n`, `n-1`, `n/m`, `a constant`, or `function()`."""
        if not text:
            return None
        if text.endswith("()"):
            query = self.model.declarations[text[:-2]]
            assert isinstance(query, Function)
            return ("QueriedExtent", ("query", python_name(query.name, self.types)), len(query.params) == 2)
        name, operator, operand = (*re.split(r"([-/])", text), "", "")[:3]
        if name not in self.index:
            return ("Extent", self.types.number(text))
        divisor = self.extent(operand) if operator == "/" else None
        return ("ParamExtent", self.param(name), -int(operand) if operator == "-" else 0, divisor)

    def step(self, param: Variable, role: Role | None) -> Step:
        target = pointee(param.type)
        if role is None:
            if target is not None and unqualified(param.type) != "const char*":
                raise AnnotationError(f"{self.function.name}: the pointer {param.name} has no annotation")
            return self.by_value(param)
        if role.verb == "length":
            return Step("Length", (self.types.codec(param.type), self.param(role.other)[1]), given=False)
        if role.verb == "kept":
            return Step("Kept", (self.types.codec(param.type), self.param(role.other)[1]), _DEPENDENT)
        if role.verb in ("fixed", "default", "optional", "kernel arguments", "address", "opaque", "callback"):
            return self.simple(param, role)
        if target is None:
            raise AnnotationError(f"{self.function.name}: {param.name} is not a pointer")
        if role.verb == "field":
            struct = self.model.declarations[self.model.resolve(target)]
            assert isinstance(struct, Struct)
            arguments = (self.types.codec(target), None, self.types.field_name(struct, role.other))
            return Step("OutStruct", arguments, given=False, returned=True)
        if role.other:
            return self.attribute(target, role)
        if role.verb in ("reads", "writes", "prints", "text", "bytes"):
            return self.memory(role)
        return self.one(target, role) if role.extent is None else self.many(target, role)

    def by_value(self, param: Variable) -> Step:
        codec = self.types.codec(param.type)
        for name, role in self.roles.items() if self.dialect.infers else ():
            if role.extent == param.name and role.verb in ("in", "inout") and not role.optional:
                return Step("Length", (codec, self.index[name]), given=False)
            if role.extent == param.name and role.verb == "text":
                return Step("Fixed", (codec, _TEXT_CAPACITY, False), given=False)
        return Step("StructValue" if self.types.is_struct(param.type) else "Value", (codec,))

    def simple(self, param: Variable, role: Role) -> Step:
        target = pointee(param.type)
        match role.verb:
            case "fixed":
                value = self.types.number(role.other)
                return Step(
                    "Fixed", (self.types.codec(target or param.type), value, bool(target)), given=False
                )
            case "default":
                return Step("Value", (self.types.codec(param.type),), default=(0,))
            case "optional":
                return Step("Value", (("String", False, True),))
            case "kernel arguments":
                last = self.dialect.infers and param.name == "extra"
                return Step("Value", (("KernelArguments",),), default=(None,) * last)
            case "opaque":
                return Step("Value", (OPAQUE,))
        return Step("Value", (("Address",),))

    def one(self, target: str, role: Role) -> Step:
        if unqualified(target) == "char":
            raise AnnotationError(
                f"{self.function.name}: a char pointer is a string or a buffer, not {role.verb!r}"
            )
        if role.verb == "out address":  # Declared `void*`, but really `void**`.
            return Step("Out", (("Address",),), given=False, returned=True)
        codec, struct = self.types.codec(target), self.types.is_struct(target)
        handle = codec[0] == "codec" and self.types.rows[codec[1]][:1] in (("handle",), ("value",))
        match role.verb:
            case "in":
                addresses = self.dialect.records if struct else self.dialect.c_names
                return Step("Reference", (codec, addresses, self.types.bounds(target)))
            case "destroyed":
                return Step("Destroyed", (codec, False))
            case "inout" if struct or handle:
                return Step("Reference", (codec, False, self.types.bounds(target)), returned=True)
            case "inout":
                return Step("Out", (codec, True), returned=True)
            case "query" if self.dialect.raises:
                return Step("Out", (codec,), given=False)
            case "query":
                return Step("Out", (codec, True), returned=True, default=(0,))
            case "count":
                return Step("Out", (codec,), given=False, returned=not self.dialect.raises)
            case "out" if struct:
                return Step("OutStruct", (codec, None), given=False, returned=True)
            case "out":
                return Step("Out", (codec,), given=False, returned=True)
            case "out owner":
                return Step("OutOwner", (codec,), given=False, returned=True)
        raise AnnotationError(f"{self.function.name}: {role} does not fit a pointer to {target}")

    def many(self, target: str, role: Role) -> Step:
        extent = self.extent(role.extent)
        match role.verb:
            case "in" | "inout":
                arguments: Recipe = (self.types.codec(target), extent, role.optional, role.verb == "inout")
                return Step("Items", arguments, _LISTS)
            case "out":
                arguments = (self.types.codec(target), extent, *self.trimming(target, role))
                return Step("OutItems", arguments, _DEPENDENT, given=False, returned=True)
            case "out sized":
                return Step("OutStruct", (self.types.codec(target), extent), _DEPENDENT, False, True)
            case "borrowed" if item := pointee(target):
                return Step("BorrowedItems", (self.types.codec(item), extent), _DEPENDENT, False, True)
        raise AnnotationError(f"{self.function.name}: {role} does not fit a pointer to {target}")

    def trimming(self, item: str, role: Role) -> tuple[Recipe | None, Recipe | None]:
        """How many items of an output array are returned, and what they are wrapped in."""
        if not self.dialect.raises:
            return None, None
        if role.used.startswith("until "):
            return None, ("helper", "records", "until", self.types.number(role.used.removeprefix("until ")))
        if role.used:
            return self.extent(role.used), None
        count = self.roles.get(role.extent or "")
        used = self.extent(role.extent) if count and count.verb in ("query", "inout") else None
        if self.dialect.records and not self.types.is_struct(item):
            typecode = {4: "I", 8: "Q"}[self.types.codec(item)[1]]
            return used, ("helper", "records", "typed_array", typecode)
        return used, None

    def memory(self, role: Role) -> Step:
        extent = self.extent(role.extent)
        size_is_known = self.dialect.infers and (role.extent or "").endswith("()")
        if role.verb in ("reads", "writes", "prints") and not size_is_known:
            return Step("Buffer", (extent, role.verb != "reads"), _DEPENDENT)
        form = "bytes" if role.verb in ("writes", "bytes") else "str" if self.dialect.raises else "padded"
        return Step("OutBytes", (extent, form), _DEPENDENT, given=False, returned=True)

    def attribute(self, target: str, role: Role) -> Step:
        if role.verb == "size":
            return Step(
                "AttributeSize", (self.types.codec(target), self.param(role.other)[1]), _LAST, given=False
            )
        selector = self.function.params[self.param(role.other)[1]].type
        listed = pointee(selector)
        sizes = self.param(role.extent) if role.extent else None
        arguments = (self.param(role.other), ("name", self.attribute_table(listed or selector)), sizes)
        if role.verb == "out":
            return Step("OutAttributes" if listed else "OutAttribute", arguments, _DEPENDENT, False, True)
        return Step({"in": "InAttribute", "options": "OptionValues"}[role.verb], arguments, _DEPENDENT)

    def attribute_table(self, enum_name: str) -> str:
        enum_name = unqualified(enum_name)
        enum = self.model.declarations[self.model.resolve(enum_name)]
        assert isinstance(enum, Enum)
        codecs, covered = {}, set()
        for type_, suffixes in self.notes.attributes.get(enum_name, {}).items():
            for suffix in suffixes:
                member = min((name for name in enum.members if name.endswith(suffix)), key=len)
                covered.add(member)
                if type_ != "none":
                    codecs[enum.members[member]] = self.attribute_codec(type_)
        if missing := enum.members.keys() - covered:
            raise AnnotationError(f"the value types of {', '.join(sorted(missing))} have no annotation")
        return self.types.add(f".{enum_name} values", enum_name, ("value", ("attributes", enum_name, codecs)))

    def attribute_codec(self, type_: str) -> Recipe:
        special: dict[str, Recipe] = {"int[]": ("Run", ("Integer", 4, True)), "flag": ("Boolean", 4)}
        special["path"] = ("Text", _TEXT_CAPACITY, self.dialect.raises)
        if type_ == "cuuint64_t":  # The runtime's attributes use the driver's class too.
            return ("Integer", 8, False) if self.dialect.infers else ("codec", type_, "cuda.bindings.driver")
        return special.get(type_) or self.types.codec(type_)


def python_name(name: str, types: Types) -> str:
    return name if types.dialect.c_names else types.notes.names.get(name, types.namer.function(name))
