// An array inside a kernel, with NumPy's indexing and slicing. A bad index is reported, a load through it gives
// zero, and a store through it is skipped.
#pragma once
#include "keel/array.cuh"
#include "keel/kernel/entry.cuh"
#include "keel/python.cuh"

#if KEEL_GPU
#define KEEL_ACCESS(...)
#endif

namespace keel {

// Enough for an index that is in bounds, or for an extent.
using Position = Choose<config::WIDE, i64, i32>;

template <class T, int RANK, bool ALIGNED> struct View {
  char* data;
  i64 shape[RANK ? RANK : 1];
  i64 strides[RANK ? RANK : 1];  // In bytes.
  bool broken;  // It came from a bad index. Its shape stays, so that loops over it stay in step.

  template <bool CONTIGUOUS, int COUNT> static KEEL_INLINE View from(const Words<COUNT>& words, int first) {
    View view = {words[first]};
    KEEL_UNROLL
    for (int axis = 0; axis < RANK; axis++) {
      Choose<config::WIDE, u64, u32> extent = words[first + 1 + axis];
      KEEL_ASSUME(extent < (config::WIDE ? 1ull << 63 : NARROW));
      i64 stride = words[first + 1 + RANK + axis];
      view.shape[axis] = extent;
      view.strides[axis] = CONTIGUOUS && axis == RANK - 1 ? sizeof(T) : Position(stride);
    }
    return view;
  }

  template <class... Extent> static KEEL_INLINE View dense(void* data, Extent... extent) {
    View view = {static_cast<char*>(data), {i64(extent)...}};
    i64 stride = sizeof(T);
    KEEL_UNROLL
    for (int axis = RANK - 1; axis >= 0; stride *= view.shape[axis--]) view.strides[axis] = stride;
    return view;
  }
};

template <class... Index> struct Indices {
  // The shape is passed item by item, so that no array has to be in memory for the rare call.
  template <int AXES, class V, class... Extent>
  static KEEL_INLINE void report(const Launch& launch, int site, const V& view, Index... index, Extent... extent) {
    if constexpr (sizeof...(Extent) == AXES) write_fault(launch.record, launch.plan, site, index..., extent...);
    else report<AXES>(launch, site, view, index..., extent..., Position(view.shape[sizeof...(Extent)]));
  }
};

// Finds the place of one index for each axis in the mask AXES. Returns false if there is no such place.
template <u32 AXES, class T, int RANK, bool ALIGNED, class... Index>
KEEL_INLINE bool locate(const Launch& launch, int site, const View<T, RANK, ALIGNED>& view, char*& address,
                        Index... index) {
  using Bits = Unsigned<sizeof(Position)>;
  i64 indices[] = {index..., 0};
  bool inside = true;
  address = view.data;
  KEEL_UNROLL
  for (int axis = 0, next = 0; axis < RANK; axis++) {
    if (!(AXES >> axis & 1)) continue;
    i64 given = indices[next++];
    Bits extent = view.shape[axis], position = Position(given) < 0 ? Bits(given) + extent : Bits(given);
    inside &= (given == Position(given)) & (position < extent);
    address += Position(position) * view.strides[axis];
  }
  if (!config::CHECKED) return true;
  if (KEEL_LIKELY(inside)) return !view.broken;
  Indices<Index...>::template report<RANK>(launch, site, view, index...);
  return false;
}

// Through the read-only cache, for memory that nothing writes while the kernel runs.
template <class T> KEEL_INLINE T read_frozen(const char* address) {
#if KEEL_GPU
  if constexpr (sizeof(T) == alignof(T)) return bit_cast<T>(__ldg(reinterpret_cast<const Unsigned<sizeof(T)>*>(address)));
#endif
  return read<T, true>(address);
}

template <bool FROZEN, class T, int RANK, bool ALIGNED, class... Index>
KEEL_INLINE T load(const Launch& launch, int site, const View<T, RANK, ALIGNED>& view, Index... index) {
  char* address;
  if (!locate<~0u>(launch, site, view, address, index...)) return T{};
  KEEL_ACCESS(launch, site, READ, address, sizeof(T));
  if constexpr (FROZEN && ALIGNED) return read_frozen<T>(address);
  else return read<T, ALIGNED>(address);
}

template <class T, int RANK, bool ALIGNED, class... Index>
KEEL_INLINE void store(const Launch& launch, int site, const View<T, RANK, ALIGNED>& view, const T& value, Index... index) {
  char* address;
  if (!locate<~0u>(launch, site, view, address, index...)) return;
  KEEL_ACCESS(launch, site, WRITE, address, sizeof(T));
  write<T, ALIGNED>(address, value);
}

// What remains once the axes in the mask are indexed.
template <u32 AXES, class T, int RANK, bool ALIGNED, class... Index>
KEEL_INLINE auto take(const Launch& launch, int site, const View<T, RANK, ALIGNED>& view, Index... index) {
  View<T, RANK - sizeof...(Index), ALIGNED> rest = {};
  rest.broken = !locate<AXES>(launch, site, view, rest.data, index...);
  KEEL_UNROLL
  for (int axis = 0, next = 0; axis < RANK; axis++)
    if (!(AXES >> axis & 1)) rest.shape[next] = view.shape[axis], rest.strides[next++] = view.strides[axis];
  return rest;
}

KEEL_INLINE i64 slice_bound(Nothing, i64, i64, i64 omitted) { return omitted; }
KEEL_INLINE i64 slice_bound(i64 bound, i64 extent, i64 first, i64) {
  return least(greatest(bound < 0 ? bound + extent : bound, first), extent + first);
}

template <int AXIS, class V, class Start, class Stop>
KEEL_INLINE V slice(const Launch& launch, int site, V view, Start start, Stop stop, i64 step) {
  require(launch, site, step != 0);
  i64 extent = view.shape[AXIS], first = step < 0 ? -1 : 0;
  i64 from = slice_bound(start, extent, first, step < 0 ? extent - 1 : 0);
  i64 to = slice_bound(stop, extent, first, step < 0 ? -1 : extent);
  view.data += from * view.strides[AXIS];
  view.shape[AXIS] = py::range_length(from, to, step);
  view.strides[AXIS] = py::multiply(view.strides[AXIS], step);
  return view;
}

template <class T, int RANK, bool ALIGNED> KEEL_INLINE auto transposed(const View<T, RANK, ALIGNED>& view) {
  auto result = view;
  KEEL_UNROLL
  for (int axis = 0; axis < RANK; axis++)
    result.shape[axis] = view.shape[RANK - 1 - axis], result.strides[axis] = view.strides[RANK - 1 - axis];
  return result;
}

template <class T, int RANK, bool ALIGNED> KEEL_INLINE bool is_dense(const View<T, RANK, ALIGNED>& view) {
  bool dense = true;
  i64 stride = sizeof(T);
  KEEL_UNROLL
  for (int axis = RANK - 1; axis >= 0; stride *= view.shape[axis--])
    dense &= view.shape[axis] <= 1 || view.strides[axis] == stride;
  return dense;
}

// For code that is not ours, which gets a bare pointer.
template <class T, int RANK> KEEL_INLINE T* pointer_to(const Launch& launch, int site, const View<T, RANK, true>& view) {
  require(launch, site, is_dense(view));
  return reinterpret_cast<T*>(view.data);
}

template <class T, int COUNT> using Storage = T[COUNT];

template <class T, int COUNT, class... Extent> KEEL_INLINE auto local_zeros(T (&storage)[COUNT], Extent... extent) {
  for (int k = 0; k < COUNT; k++) storage[k] = T{};
  return View<T, sizeof...(Extent), true>::dense(storage, extent...);
}

template <class T, class... Extent> KEEL_INLINE auto shared_array(i64 offset, Extent... extent) {
  return View<T, sizeof...(Extent), true>::dense(shared_arena() + offset, extent...);
}

template <class T> KEEL_INLINE auto dynamic_shared_array(const Launch& launch) {
  return shared_array<T>(config::SHARED_BYTES, launch.dynamic_bytes / sizeof(T));
}

}  // namespace keel
