"""The table of one Python module: a row for each name, which `cuda.bindings._internal.namespace` reads."""

from generator.annotations import AnnotationError, Annotations
from generator.dialects import Dialect
from generator.functions import FunctionRow
from generator.model import Function, Model
from generator.types import Recipe, Types


def bound_functions(model: Model, notes: Annotations) -> list[Function]:
    """All that get a shim, in the order of their entries."""
    ours = (f for f in model.functions() if model.header_of[f.name] not in notes.ignored_headers)
    return [function for function in ours if not notes.omits(function.name)]


def table(model: Model, notes: Annotations, dialect: Dialect) -> dict[str, Recipe]:
    if stale := notes.functions.keys() - model.declarations.keys():
        raise AnnotationError(f"{notes.name}.toml annotates what the model lacks: {', '.join(sorted(stale))}")
    types = Types(model, notes, dialect)
    types.add_all()
    _add_status(types)
    problems = []
    for function in bound_functions(model, notes):
        try:
            row = FunctionRow(function, types)
            types.add(row.name, function.name, row.row())
        except AnnotationError as problem:
            problems.append(str(problem))
    if problems:
        raise AnnotationError("\n  ".join([f"annotations/{notes.name}.toml needs attention:", *problems]))
    if dialect.c_names:
        types.add("sizeof", "sizeof", ("value", ("helper", "structs", "sizeof_function")))
        for name, method in notes.methods.items():
            types.add(name, name, ("with_method", method, types.rows[name]))
    return types.rows


def _add_status(types: Types) -> None:
    enum = types.class_of(types.notes.status)
    types.add(".status", "the status", ("value", ("Status", ("codec", enum))))
