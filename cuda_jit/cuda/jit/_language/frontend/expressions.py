"""Lowers expressions."""

from __future__ import annotations

import ast
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from cuda.jit._language import arithmetic, ir
from cuda.jit._language.arguments import literal
from cuda.jit._language.conversion import convert, enum_of, items, join, make_tuple, truth
from cuda.jit._language.errors import CompileError, Rejected
from cuda.jit._language.frontend import access
from cuda.jit._language.frontend.builder import Builder, Path, unassigned, usable
from cuda.jit._language.marks import Mark
from cuda.jit._language.registry import METHODS, Reading
from cuda.jit._language.types import Slice, Static, Text, Tuple, View, as_scalar, parts_of

OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_PHRASES = {
    "Delete": "del",
    "Dict": "a dict",
    "DictComp": "a comprehension",
    "GeneratorExp": "a generator expression",
    "ImportFrom": "import",
    "List": "a list (use a tuple)",
    "ListComp": "a comprehension",
    "MatMult": "the @ operator",
    "NamedExpr": "the := operator",
    "Set": "a set",
    "SetComp": "a comprehension",
    "Starred": "a starred target (slice the tuple)",
}

_LONG = 200  # parts of an expression

Deferred = Callable[[], ir.Expr]


def unsupported(node: ast.AST) -> Rejected:
    name = type(node).__name__
    return Rejected(f"{_PHRASES.get(name, name.lower())} is not supported in compiled code")


def lower(builder: Builder, node: ast.expr) -> ir.Expr:
    with builder.located(node):
        value = usable(_lower(builder, node))
        if isinstance(value.type, Static) and isinstance(value.type.value, Reading):
            return builder.program.overload(builder, value.type.value) or value.type.value.lowering(builder)
        return builder.keep(value) if _is_long(value) else value


def _is_long(value: ir.Expr) -> bool:
    """Lowering may repeat an operand. Once a long one is in a variable, the code still grows only with the
    source.
    """
    if next(itertools.islice(ir.parts_of(value), _LONG, None), None) is None:
        return False
    return all(type(part) is Tuple or as_scalar(part) for part in parts_of(value.type))


def lower_test(builder: Builder, node: ast.expr) -> ir.Expr:
    """An expression of which only the truth matters, so `a and b` needs no common type."""
    with builder.located(node):
        if isinstance(node, ast.BoolOp):
            return _short_circuit(builder, node, lower_test)
        return truth(access.as_number(builder, lower(builder, node)))


def lower_binary(builder: Builder, op: ast.operator, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if isinstance(op, ast.MatMult) and (
        product := builder.program.overload(builder, operator.matmul, left, right)
    ):
        return product
    if type(op) not in OPERATORS:
        raise unsupported(op)
    return _operate(builder, OPERATORS[type(op)], left, right)


def _operate(builder: Builder, function: Any, *given: ir.Expr) -> ir.Expr:
    operands = [access.as_number(builder, operand) for operand in given]
    if overloaded := builder.program.overload(builder, function, *operands):
        return overloaded
    if builder.has_mark(Mark.WRAPPING) and (wrapped := arithmetic.wrapped(function, *operands)):
        return wrapped
    return (
        arithmetic.binary(function, *operands)
        if len(operands) == 2
        else arithmetic.unary(function, *operands)
    )


def lower_all(builder: Builder, nodes: list[ast.expr]) -> tuple[ir.Expr, ...]:
    values: list[ir.Expr] = []
    for node in nodes:
        values += (
            items(lower(builder, node.value)) if isinstance(node, ast.Starred) else [lower(builder, node)]
        )
    return tuple(values)


def _attribute(builder: Builder, whole: ir.Expr, name: str) -> ir.Expr:
    if isinstance(whole.type, View) and builder.has_mark(Mark.NUMBA):
        from cuda.jit._language.frontend import reshaping

        if found := reshaping.attribute(builder, whole, name):
            return found
    return builder.program.overload(builder, getattr, whole, ir.static(name)) or access.attribute(whole, name)


def _lower(builder: Builder, node: ast.expr) -> ir.Expr:
    match node:
        case ast.Constant(value):
            return literal(value)
        case ast.Name(name):
            return builder.scope.get(name) or builder.captures.get(name) or unassigned(name)
        case ast.Attribute(ast.Name(owner), name) if f"{owner}." in builder.captures:
            return access.attribute(usable(builder.captures[f"{owner}."]), name)
        case ast.Attribute(owner, name):
            return _attribute(builder, lower(builder, owner), name)
        case ast.Tuple(elements):
            return make_tuple(lower_all(builder, elements))
        case ast.Slice(start, stop, step):
            bounds = tuple(lower(builder, part) if part else ir.static(None) for part in (start, stop, step))
            return ir.Make(Slice(tuple(bound.type for bound in bounds)), bounds)
        case ast.Subscript(whole, index):
            return access.subscript(builder, lower(builder, whole), lower(builder, index))
        case ast.UnaryOp(ast.Not(), operand):
            return arithmetic.unary(operator.not_, lower_test(builder, operand))
        case ast.UnaryOp(op, operand):
            return _operate(builder, OPERATORS[type(op)], lower(builder, operand))
        case ast.BinOp(left, ast.Pow() as op, right):
            return lower_binary(builder, op, builder.simple(lower(builder, left)), lower(builder, right))
        case ast.BinOp(left, op, right):
            return lower_binary(builder, op, lower(builder, left), lower(builder, right))
        case ast.BoolOp():
            return _short_circuit(builder, node, lower)
        case ast.IfExp(test, then, otherwise):
            branches = (functools.partial(lower, builder, branch) for branch in (then, otherwise))
            return choose(builder, lower_test(builder, test), *branches)
        case ast.Compare(left, ops, comparators):
            return _comparisons(builder, lower(builder, left), list(zip(ops, comparators, strict=True)))
        case ast.Call():
            return _call(builder, node)
        case ast.Lambda():
            from cuda.jit._language.frontend import closures

            return closures.define(builder, node)
        case ast.JoinedStr(parts):
            formats, values = (
                zip(*(_formatted(builder, part) for part in parts), strict=True) if parts else ((), ())
            )
            return ir.Make(Text(formats, tuple(value.type for value in values)), values)
    raise unsupported(node)


def _formatted(builder: Builder, part: ast.expr) -> tuple[str | None, ir.Expr]:
    match part:
        case ast.FormattedValue(value, _, None):
            return "", lower(builder, value)
        case ast.FormattedValue(value, _, ast.JoinedStr([ast.Constant(str(specification))])):
            return specification, lower(builder, value)
        case ast.FormattedValue():
            raise Rejected("a format specification must be a literal in compiled code")
    return None, lower(builder, part)


def choose(builder: Builder, test: ir.Expr, then: Deferred, otherwise: Deferred) -> ir.Expr:
    """Evaluates one of two expressions. The other has no effect, nor is it lowered if the test is known."""
    if isinstance(test.type, Static):
        return then() if test.type.value else otherwise()
    blocks: tuple[ir.Block, ir.Block] = ([], [])
    values = []
    for block, branch in zip(blocks, (then, otherwise), strict=True):
        with builder.inside(block):
            values.append(branch())
    for side in (0, 1):
        if as_scalar(values[1 - side].type):
            with builder.inside(blocks[side]):
                values[side] = access.as_number(builder, values[side])
    if not any(blocks):
        return arithmetic.select(test, *values)
    builder.emit(ir.If(test, *blocks))
    type_ = join(values[0].type, values[1].type)
    if isinstance(type_, Static):
        return values[0]
    result = builder.variable(type_)
    for block, value in zip(blocks, values, strict=True):
        Path(block, {}).assign(result, convert(value, type_))
    return result


def _short_circuit(
    builder: Builder, node: ast.BoolOp, operand: Callable[[Builder, ast.expr], ir.Expr], first: int = 0
) -> ir.Expr:
    value = operand(builder, node.values[first])
    if first == len(node.values) - 1:
        return value
    value = builder.simple(value)
    branches: list[Deferred] = [lambda: _short_circuit(builder, node, operand, first + 1), lambda: value]
    return choose(builder, truth(value), *(branches if isinstance(node.op, ast.And) else branches[::-1]))


def _comparisons(builder: Builder, left: ir.Expr, chain: list[tuple[ast.cmpop, ast.expr]]) -> ir.Expr:
    (op, node), *rest = chain
    if isinstance(op, ast.In | ast.NotIn) and isinstance(node, ast.List | ast.Set):
        right = make_tuple(lower_all(builder, node.elts))
    else:
        right = lower(builder, node)
    if not rest:
        return _comparison(builder, op, left, right)
    right = builder.simple(right)
    test = _comparison(builder, op, left, right)
    return choose(builder, truth(test), lambda: _comparisons(builder, right, rest), lambda: ir.static(False))


def _comparison(builder: Builder, op: ast.cmpop, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if type(op) in OPERATORS:
        left, right = access.as_number(builder, left), access.as_number(builder, right)
        if overloaded := builder.program.overload(builder, OPERATORS[type(op)], left, right):
            return overloaded
        if isinstance(left.type, Tuple) or getattr(as_scalar(left.type), "kind", "") == "c":
            left, right = builder.simple(left), builder.simple(right)  # Their parts are used more than once.
        return arithmetic.compare(OPERATORS[type(op)], left, right)
    result: ir.Expr
    if isinstance(op, ast.In | ast.NotIn) and (contains := METHODS.get((type(right.type), "__contains__"))):
        result = contains.lowering(builder, right, left)
    elif isinstance(op, ast.In | ast.NotIn):
        left, result = builder.simple(left), ir.static(False)
        for candidate in access.members(right):
            result = arithmetic.logical("||", result, arithmetic.compare(operator.eq, left, candidate))
    elif Static(None) in (left.type, right.type) or (type(left.type) is type(right.type) is Static):
        result = ir.static(left.type == right.type)
    elif enum_of(left.type):
        result = arithmetic.compare(operator.eq, left, right)
    else:
        raise Rejected("`is` can only compare with None in compiled code; use ==")
    return arithmetic.unary(operator.not_, result) if isinstance(op, ast.NotIn | ast.IsNot) else result


def _call(builder: Builder, node: ast.Call) -> ir.Expr:
    callee = lower(builder, node.func)
    args = lower_all(builder, node.args)
    if any(keyword.arg is None for keyword in node.keywords):
        raise Rejected("** in a call is not supported in compiled code")
    keywords = {str(keyword.arg): lower(builder, keyword.value) for keyword in node.keywords}
    try:
        return builder.program.call(builder, callee, args, keywords)
    except CompileError as error:
        assert builder.source
        raise CompileError(error.reason, (builder.source.locate(node), *error._locations)) from None
