"""Compares indices in 32 bits wherever LLVM can prove that they fit.

Rust indexes with `usize`, the GPU has no 64-bit integer unit, and LLVM has no pass for this. So each unsigned
comparison is rewritten to have both widths, with the narrow one chosen if a test of its operands folds to
true. The passes then leave one of the two, and ptxas drops the upper halves that nothing reads any more.
"""

from __future__ import annotations

import itertools
import re

PASSES = "-passes=correlated-propagation,instsimplify,lower-constant-intrinsics,instsimplify,adce"
_COMPARISON = re.compile(r"(?m)^  (%\S+) = icmp (u[lg][te]|eq|ne) i64 (%[\w.]+|\d+), (%[\w.]+|\d+)$")


def split_comparisons(ir: str) -> str:
    numbers = itertools.count()

    def split(found: re.Match[str]) -> str:
        (result, condition, a, b), own = found.groups(), f"%narrowing{next(numbers)}"
        return f"""\
  {own}.a.fits = icmp ult i64 {a}, {2**32}
  {own}.b.fits = icmp ult i64 {b}, {2**32}
  {own}.fit = and i1 {own}.a.fits, {own}.b.fits
  {own}.known = call i1 @llvm.is.constant.i1(i1 {own}.fit)
  {own}.proven = and i1 {own}.known, {own}.fit
  {own}.a = trunc i64 {a} to i32
  {own}.b = trunc i64 {b} to i32
  {own}.narrow = icmp {condition} i32 {own}.a, {own}.b
  {own}.wide = icmp {condition} i64 {a}, {b}
  {result} = select i1 {own}.proven, i1 {own}.narrow, i1 {own}.wide"""

    return _COMPARISON.sub(split, ir.replace("= icmp samesign ", "= icmp "))
