// How one thread combines a batch of items that it holds. Some reductions do that more cheaply than pair by pair.
#pragma once
#include "keel/python.cuh"

namespace keel {

// A running total that needs no identity.
template <class T> struct Total {
  T value;
  bool started = false;

  template <class Op> KEEL_INLINE void add(const T& next, Op op) {
    value = started ? op(value, next) : next;
    started = true;
  }
};

// Combines the V items of each of the first rows, of which there is at least one. `exists` tells a row.
template <int ROWS, int V, class Op, class Exists, class Item> KEEL_INLINE auto fold(const Op& op, Exists exists, Item item) {
  auto total = item(0);
  KEEL_UNROLL
  for (int k = 1; k < ROWS * V; k++)
    if (exists(k / V)) total = op(total, item(k));
  return total;
}

struct FirstRows {
  int count;

  KEEL_INLINE bool operator()(int row) const { return row == 0 || row < count; }
};

// An operator that commutes, with a cheaper form for operands that are in order. Such is argmax: it need not
// compare the indices of equal items.
template <class Op, class InOrder> struct WithShortcut {
  Op op;
  InOrder in_order;

  template <class T> KEEL_INLINE T operator()(const T& a, const T& b) const { return op(a, b); }
};
template <class Op, class InOrder> KEEL_INLINE auto with_shortcut(Op op, InOrder in_order) {
  return WithShortcut<Op, InOrder>{op, in_order};
}

template <int ROWS, int V, class Op, class InOrder, class Exists, class Item>
KEEL_INLINE auto fold(const WithShortcut<Op, InOrder>& op, Exists exists, Item item) {
  return fold<ROWS, V>(op.in_order, exists, item);
}

// ---- Variance. A state is (one of the items, their mean less that item, sum of squared deviations, count).
// The mean itself would be rounded at the items' magnitude, which may be far coarser than their spread.

namespace moments {

template <class T> KEEL_INLINE T scaled(T x, T factor) { return x * factor; }
template <class T> KEEL_INLINE Complex<T> scaled(Complex<T> x, T factor) { return {x.real * factor, x.imag * factor}; }
template <class T> KEEL_INLINE T squared(T x) { return x * x; }
template <class T> KEEL_INLINE T squared(Complex<T> x) { return x.real * x.real + x.imag * x.imag; }
template <class T> KEEL_INLINE T plus(T a, T b) {
  if constexpr (is_complex<T>) return py::add(a, b);
  else return a + b;
}
template <class T> KEEL_INLINE T minus(T a, T b) { return plus(a, py::negate(b)); }

// Of two counts. The last bit does not matter.
template <class T> KEEL_INLINE T ratio(T a, T b) {
#if KEEL_GPU
  if constexpr (same<T, f32>) return __fdividef(a, b);
#endif
  return a / b;
}

// The pairwise update of Chan, Golub and LeVeque (1979).
struct Merge {
  template <class State> KEEL_INLINE State operator()(const State& a, const State& b) const {
    auto origin = get<3>(a) == 0 ? b.head : a.head;  // Only the initial state has no items, and it comes first.
    auto count = get<3>(a) + get<3>(b), weight = ratio(get<3>(b), count);
    auto step = plus(minus(b.head, origin), minus(get<1>(b), get<1>(a)));
    auto deviations = get<2>(a) + get<2>(b) + squared(step) * (weight * get<3>(a));
    return tuple(origin, plus(get<1>(a), scaled(step, weight)), deviations, count);
  }
};

// Merge, where every input is a single item. Then a batch takes two passes over registers and one division.
struct MergeItems : Merge {};

}  // namespace moments

template <int ROWS, int V, class Exists, class Item>
KEEL_INLINE auto fold(const moments::MergeItems&, Exists exists, Item item) {
  using namespace moments;
  using T = decltype(item(0).head);
  using Real = decltype(squared(T()));
  T origin = item(0).head, offsets[ROWS * V], sum = {};
  Real count = 0, deviations = 0;
  KEEL_UNROLL
  for (int k = 0; k < ROWS * V; k++) {
    if (!exists(k / V)) continue;
    sum = plus(sum, offsets[k] = minus(item(k).head, origin));
    if (k % V == 0) count = k + V;
  }
  T mean = scaled(sum, ratio<Real>(1, count));
  KEEL_UNROLL
  for (int k = 0; k < ROWS * V; k++)
    if (exists(k / V)) deviations += squared(minus(offsets[k], mean));
  return tuple(origin, mean, deviations, count);
}

}  // namespace keel
