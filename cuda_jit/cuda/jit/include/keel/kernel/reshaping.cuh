// The memory of a view, as other items or in another shape. What cannot be done is reported, and gives a broken view.
#pragma once
#include "keel/kernel/view.cuh"

namespace keel::reshaping {

enum Problem { NO_PROBLEM, NOT_CONTIGUOUS, OTHER_SIZE, MISALIGNED, TOO_LARGE };  // As in reshaping.py.

template <int RANK> struct Layout {
  char* data;
  i64 shape[RANK ? RANK : 1], bytes[RANK ? RANK : 1];
};

template <class T, int RANK, bool ALIGNED> KEEL_INLINE Layout<RANK> layout_of(const View<T, RANK, ALIGNED>& view) {
  Layout<RANK> layout = {view.data};
  KEEL_UNROLL
  for (int axis = 0; axis < RANK; axis++)
    layout.shape[axis] = view.shape[axis], layout.bytes[axis] = i64(view.strides[axis]) * view.UNIT;
  return layout;
}

// The kernel was given 32-bit positions, or not, for its arguments as they were. Smaller items may need more.
template <class T, bool ALIGNED, int RANK>
KEEL_INLINE auto view_of(const Launch& launch, int site, const Layout<RANK>& layout, bool broken, Problem problem) {
  View<T, RANK, ALIGNED> view = {layout.data};
  bool is_aligned = u64(layout.data) % view.UNIT == 0, is_small = true;
  u64 span = 0;
  KEEL_UNROLL
  for (int axis = 0; axis < RANK; axis++) {
    i64 extent = greatest<i64>(layout.shape[axis], 0), stride = layout.bytes[axis] / view.UNIT;
    is_aligned &= extent <= 1 || layout.bytes[axis] % view.UNIT == 0;
    is_small &= extent <= 1 << 30;
    span += u64(greatest<i64>(extent - 1, 0)) * u64(stride < 0 ? -stride : stride);
    view.shape[axis] = Position(config::WIDE ? extent : least<i64>(extent, 1 << 30));
    view.strides[axis] = Position(stride);
  }
  if (!problem && !is_aligned) problem = MISALIGNED;
  if (!problem && !config::WIDE && !(is_small && span < 1u << 31)) problem = TOO_LARGE;
  view.broken = broken || !require(launch, site, !problem, i64(problem));
  return view;
}

template <class T, int PART, int RANK, bool ALIGNED>
KEEL_INLINE auto part(const Launch& launch, int site, const View<Complex<T>, RANK, ALIGNED>& view) {
  Layout<RANK> layout = layout_of(view);
  layout.data += PART * sizeof(T);
  return view_of<T, ALIGNED>(launch, site, layout, view.broken, NO_PROBLEM);
}

template <class To, class T, int RANK, bool ALIGNED>
KEEL_INLINE auto as(const Launch& launch, int site, const View<T, RANK, ALIGNED>& view) {
  Layout<RANK> layout = layout_of(view);
  Problem problem = NO_PROBLEM;
  if constexpr (sizeof(To) != sizeof(T)) {
    i64 &extent = layout.shape[RANK - 1], &stride = layout.bytes[RANK - 1], bytes = extent * i64(sizeof(T));
    problem = extent > 1 && stride != sizeof(T) ? NOT_CONTIGUOUS : bytes % sizeof(To) ? OTHER_SIZE : NO_PROBLEM;
    extent = bytes / sizeof(To), stride = sizeof(To);
  }
  return view_of<To, ALIGNED>(launch, site, layout, view.broken, problem);
}

// One extent may be -1, for whatever is left.
template <class T, int RANK, bool ALIGNED, class... Extent>
KEEL_INLINE auto in_shape(const Launch& launch, int site, const View<T, RANK, ALIGNED>& view, Extent... extent) {
  constexpr int COUNT = sizeof...(Extent);
  Layout<COUNT> layout = {view.data, {i64(extent)...}};
  i64 size = 1, known = 1, stride = sizeof(T);
  int unknown = 0;
  bool is_possible = true;
  KEEL_UNROLL
  for (int axis = 0; axis < RANK; axis++) size *= view.shape[axis];
  KEEL_UNROLL
  for (i64 given : layout.shape) {
    unknown += given == -1;
    is_possible &= given >= -1 && f64(known) * f64(given) < 0x1p62;
    if (given != -1 && is_possible) known *= given;
  }
  is_possible &= unknown ? unknown == 1 && known && size % known == 0 : known == size;
  KEEL_UNROLL
  for (int axis = COUNT - 1; axis >= 0; stride *= layout.shape[axis--]) {
    if (!is_possible) layout.shape[axis] = 0;
    else if (layout.shape[axis] == -1) layout.shape[axis] = size / known;
    layout.bytes[axis] = stride;
  }
  Problem problem = !is_possible ? OTHER_SIZE : size && !is_dense(view) ? NOT_CONTIGUOUS : NO_PROBLEM;
  return view_of<T, ALIGNED>(launch, site, layout, view.broken, problem);
}

}  // namespace keel::reshaping
