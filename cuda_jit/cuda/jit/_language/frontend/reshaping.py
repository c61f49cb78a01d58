"""An array's `.real`, `.imag`, `.view()` and `.reshape()`, which kernels of the Numba layer have."""

from __future__ import annotations

from cuda.jit._language import ir
from cuda.jit._language.conversion import items, known_type
from cuda.jit._language.errors import Rejected
from cuda.jit._language.frontend import views
from cuda.jit._language.frontend.builder import Builder, Template
from cuda.jit._language.registry import Intrinsic
from cuda.jit._language.types import SCALARS, Bound, Scalar, Static, Tuple, View

_PROBLEMS = {  # As in reshaping.cuh.
    1: "the items are not contiguous",
    2: "the sizes do not match",
    3: "the new items would not be aligned",
    4: "the result is too large for this kernel's 32-bit indices; do it before the launch",
}


def _derived(
    builder: Builder, name: str, result: View, function: str, *args: ir.Expr, template: Template = ()
) -> ir.Expr:
    if result.access == "own":
        raise Rejected(f"a Disjoint array has no {name}; annotate it Mutable")
    builder.kernel.include("reshaping")
    return builder.effect(
        result,
        f"keel::reshaping::{function}",
        lambda found: (ValueError, f"{name} of this array is impossible: {_PROBLEMS[found[0]]}"),
        *args,
        template=template,
    )


def _part(builder: Builder, array: ir.Expr, name: str) -> ir.Expr:
    type_ = views.view_type(array)
    if not isinstance(type_.item, Scalar) or (type_.item.kind != "c" and name == "imag"):
        raise Rejected(f"a {type_!r} has no .{name} in compiled code")
    if type_.item.kind != "c":
        return array
    part = SCALARS[f"float{4 * type_.item.size}"]
    result = type_.derived(item=part, extents=type_.extents)
    return _derived(builder, f".{name}", result, "part", array, template=(part, int(name == "imag")))


@Intrinsic
def view(builder: Builder, array: ir.Expr, /, dtype: ir.Expr) -> ir.Expr:
    """The same bytes as other items. If their size differs, so does the extent of the last axis."""
    type_, item = views.view_type(array), known_type(dtype)
    if not type_.ndim and item.size != type_.item.size:
        raise Rejected(f"a {type_!r} cannot be viewed as items of another size")
    return _derived(builder, ".view()", type_.derived(item=item), "as", array, template=(item,))


@Intrinsic
def reshape(builder: Builder, array: ir.Expr, /, *shape: ir.Expr) -> ir.Expr:
    """The items of a contiguous array in another shape, one of whose extents may be -1."""
    extents = items(shape[0]) if len(shape) == 1 and type(shape[0].type) is Tuple else shape
    if not extents:
        raise Rejected("reshape() needs at least one extent")
    result = views.view_type(array).derived(ndim=len(extents))
    return _derived(builder, ".reshape()", result, "in_shape", array, *map(views.position, extents))


def attribute(builder: Builder, array: ir.Expr, name: str) -> ir.Expr | None:
    """None for any other name."""
    if name in ("real", "imag"):
        return _part(builder, array, name)
    if method := {"view": view, "reshape": reshape}.get(name):
        return ir.Make(Bound(1, (), (Static(method), array.type)), (ir.static(method), array))
    return None
