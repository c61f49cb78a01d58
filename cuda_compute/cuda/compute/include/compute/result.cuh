// How a reduction's total meets its initial value and reaches the output.
#pragma once
#include "compute/filters.cuh"

namespace keel {

// With no items and no initial value the output is left alone.
template <class Out, class Init> KEEL_INLINE void store_empty(const Out& out, i64 i, const Init& init) {
  if constexpr (!same<Init, Nothing>) out.store(i, init.load(0));
}

template <class Out, class Init, class Op, class T>
KEEL_INLINE void store_total(const Out& out, i64 i, const Init& init, const Op& op, const T& total) {
  if constexpr (same<Init, Nothing>) out.store(i, total);
  else out.store(i, op(init.load(0), total));
}

template <class Out, class Init, class Op, class T>
KEEL_INLINE void store_total(const Out& out, i64 i, const Init& init, const SkipHoles<Op>& op, const Maybe<T>& total) {
  if (total.kept) store_total(out, i, init, op.op, total.value);
  else store_empty(out, i, init);
}

}  // namespace keel
