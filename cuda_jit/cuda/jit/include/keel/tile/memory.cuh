// Tiles of arrays in global memory: which one a block owns, and loads and stores that stop at the array's edges.
#pragma once
#include "keel/tile/registers.cuh"

namespace keel::tile {

KEEL_INLINE auto tiles_along(Position size, u32 extent) { return divide_up<Unsigned<sizeof(Position)>>(size, extent); }

// The index of this block's piece. Blocks go down BAND rows of pieces before they move along a row, so
// that those which run together share their operands in L2.
template <u32 BAND, u32... EXTENT, class V> KEEL_INLINE auto own_index(const Launch& launch, const V& array) {
  constexpr int RANK = sizeof...(EXTENT);
  constexpr u32 extents[] = {EXTENT...};
  Held<u32, RANK> found;
  u32 counts[RANK], rest = raw_block<0>(launch), *index = found.item;
  KEEL_UNROLL
  for (int axis = 0; axis < RANK; axis++) counts[axis] = tiles_along(array.shape[axis], extents[axis]);
  KEEL_UNROLL
  for (int axis = RANK - 1; axis > 0; axis--) {
    index[axis] = 0;  // Whole rows are common, and a division delays a block's first load.
    if (counts[axis] > 1) index[axis] = rest % counts[axis], rest /= counts[axis];
  }
  index[0] = rest;
  if constexpr (BAND > 1 && RANK > 1) {
    u32 top = index[RANK - 2] / BAND * BAND, height = least(counts[RANK - 2] - top, BAND);
    u32 within = (index[RANK - 2] - top) * counts[RANK - 1] + index[RANK - 1];
    index[RANK - 2] = top + within % height, index[RANK - 1] = within / height;
  }
  return found;
}

// What the launch has found out about an array. Its rows may start at multiples of 16 bytes, and also end at them.
enum Rows { ANYWHERE, START_ALIGNED, ALIGNED };

// The part of an array that one tile covers. Items are numbered in the tile's row-major order.
template <class V, u32... EXTENT> struct Window {
  static constexpr int RANK = sizeof...(EXTENT);
  V array;         // It starts at the tile's first item.
  i32 room[RANK];  // How much of the tile lies inside the array.

  static KEEL_INLINE constexpr u32 extent(int axis) {
    u32 found = 0;
    int each = 0;
    ((found = each++ == axis ? EXTENT : found), ...);
    return found;
  }
  static KEEL_INLINE constexpr i32 coordinate(u32 item, int axis) {
    u32 after = 1;
    int each = 0;
    ((after *= each++ > axis ? EXTENT : 1), ...);
    return item / after % extent(axis);
  }

  // How many items remain in the row from the one that register k holds. It is not positive outside the array.
  template <class Where> KEEL_INLINE i32 remaining(int k) const {
    u32 thread = Where::Threads::of(thread_index()), own = Where::Registers::of(k);
    bool inside = true;
    KEEL_UNROLL
    for (int axis = 0; axis < RANK - 1; axis++) inside &= coordinate(own, axis) < room[axis] - coordinate(thread, axis);
    return (inside ? room[RANK - 1] - coordinate(thread, RANK - 1) : 0) - coordinate(own, RANK - 1);
  }

  KEEL_INLINE i64 offset(u32 item) const {
    i64 units = 0;
    KEEL_UNROLL
    for (int axis = 0; axis < RANK; axis++) units += i64(coordinate(item, axis)) * array.strides[axis];
    return units * V::UNIT;
  }
  template <class Where> KEEL_INLINE char* address(int k) const {
    return array.data + offset(Where::Threads::of(thread_index())) + offset(Where::Registers::of(k));
  }
};

template <int ROWS, u32... EXTENT, class V, class... Index> KEEL_INLINE auto window(V array, Index... index) {
  Window<V, EXTENT...> window = {array};
  i64 indices[] = {index...};
  if (ROWS != ANYWHERE) window.array.strides[window.RANK - 1] = V::ITEM;
  KEEL_UNROLL
  for (int axis = 0; axis < window.RANK; axis++) {
    u32 extent = window.extent(axis);
    Position size = array.shape[axis], first = Position(u64(indices[axis]) * extent);
    bool exists = u64(indices[axis]) < tiles_along(size, extent);
    window.room[axis] = exists ? least<Position>(size - first, extent) : 0;
    window.array.data += u64(first) * u64(window.array.strides[axis]) * V::UNIT;
  }
  return window;
}

// These move a vector if `remaining` is positive. Left to itself, the compiler splits some vectors into their items.
#define KEEL_IF_REMAINING(operand, instruction) "{\n.reg .pred p;\nsetp.gt.s32 p, " operand ", 0;\n@p " instruction ";\n}"

template <class V> KEEL_INLINE void load_if(i32 remaining, const char* from, V& v) {
#if KEEL_GPU
  if constexpr (V::BYTES == 16)
    asm volatile(KEEL_IF_REMAINING("%5", "ld.global.v4.b32 {%0, %1, %2, %3}, [%4]")
                 : "+r"(v.word[0]), "+r"(v.word[1]), "+r"(v.word[2]), "+r"(v.word[3])
                 : "l"(from), "r"(remaining) : "memory");
  else
#endif
    if (remaining > 0) v = *aligned<const V>(from);
}

template <class V> KEEL_INLINE void store_if(i32 remaining, char* to, const V& v) {
#if KEEL_GPU
  if constexpr (V::BYTES == 16)
    asm volatile(KEEL_IF_REMAINING("%5", "st.global.v4.b32 [%4], {%0, %1, %2, %3}")
                 ::"r"(v.word[0]), "r"(v.word[1]), "r"(v.word[2]), "r"(v.word[3]), "l"(to), "r"(remaining)
                 : "memory");
  else
#endif
    if (remaining > 0) *aligned<V>(to) = v;
}
#undef KEEL_IF_REMAINING

// No load waits for another: each is one predicated instruction. Only at the end of a row that does not end at a
// multiple of 16 bytes, or in an array whose rows start anywhere, do items move singly.
template <int COUNT, int WIDTH, int ROWS, class Where, class T, int RANK, bool NATURAL, u32... EXTENT>
KEEL_INLINE Held<T, COUNT> load(const Window<View<T, RANK, NATURAL>, EXTENT...>& window, T fill) {
  Held<T, COUNT> out = full<T, COUNT>(fill);
  if (ROWS == ALIGNED || (ROWS == START_ALIGNED && window.room[RANK - 1] % WIDTH == 0)) {
    KEEL_UNROLL
    for (int k = 0; k < COUNT; k += WIDTH) {
      auto vector = Vector<T, WIDTH>::of(out.item + k);
      load_if(window.template remaining<Where>(k), window.template address<Where>(k), vector);
      vector.unpack(out.item + k);
    }
  } else {
    KEEL_UNROLL
    for (int k = 0; k < COUNT; k++)
      if (window.template remaining<Where>(k) > 0) out.item[k] = read<T, NATURAL>(window.template address<Where>(k));
  }
  return out;
}

template <int WIDTH, int ROWS, class Where, u32 COPIES, class T, int COUNT, int RANK, bool NATURAL, u32... EXTENT>
KEEL_INLINE void store(const Window<View<T, RANK, NATURAL>, EXTENT...>& window, const Held<T, COUNT>& in) {
  if (thread_index() & COPIES) return;
  if (ROWS == ALIGNED || (ROWS == START_ALIGNED && window.room[RANK - 1] % WIDTH == 0)) {
    KEEL_UNROLL
    for (int k = 0; k < COUNT; k += WIDTH)
      store_if(window.template remaining<Where>(k), window.template address<Where>(k),
               Vector<T, WIDTH>::of(in.item + k));
  } else {
    KEEL_UNROLL
    for (int k = 0; k < COUNT; k++)
      if (window.template remaining<Where>(k) > 0) write<T, NATURAL>(window.template address<Where>(k), in.item[k]);
  }
}

}  // namespace keel::tile
