// Reduces a short range for each lane of a warp, where the ranges lie end to end. Lanes that read their own would
// touch a cache line each. So the warp copies the whole stretch, a window at a time, to shared memory, and each
// lane adds its part of every window. The order of operations is that of `add_by_thread`.
//
// With 16 floats in a range, memory delivers a warp's items in the time of 200 integer instructions. So all but
// the stretch's start is counted in 32 bits.
#pragma once
#include "compute/gpu/reduce_range.cuh"

namespace keel::gpu {

// Whether items that nobody asked for may be fetched: that runs no operator and follows no index.
template <class It> constexpr bool is_plain = false;
template <class T, Cache CACHE> constexpr bool is_plain<Pointer<T, CACHE>> = true;
template <class T> constexpr bool is_plain<Counting<T>> = true;
template <class It, class Op> constexpr bool is_plain<Map<It, Op>> = is_plain<It>;
template <class... Its> constexpr bool is_plain<Zip<Its...>> = (is_plain<Its> && ...);

// The array whose very bytes an iterator fetches, if there is one.
template <class It> KEEL_INLINE Nothing array_under(const It&) { return {}; }
template <class T, Cache CACHE> KEEL_INLINE const T* array_under(const Pointer<T, CACHE>& it) { return it.data; }
template <class It, class Op> KEEL_INLINE auto array_under(const Map<It, Op>& it) { return array_under(it.inner); }

// A window has BYTES for each lane. A lane takes a range of up to LONGEST items.
template <class S, class In, int BYTES, int LONGEST> struct Staging {
  using Fetched = decltype(fetch<S::V, true>(declared<In>(), 0));
  using T = typename In::Value;
  static constexpr bool FITS = is_plain<In> && sizeof(Fetched) <= 32;
  static constexpr int V = S::V, ROWS = least<int>(BYTES / sizeof(Fetched), 16), WINDOW = ROWS * S::ROW;

  struct alignas(sizeof(Fetched) % 16 ? alignof(Fetched) : 16) Slot {
    Fetched vector;
  };

  // The swizzle puts ranges whose lengths are powers of two in different banks.
  static KEEL_INLINE u32 slot_of(u32 vector) { return vector ^ (vector >> 3 & 7); }

  template <class Op> static KEEL_INLINE void add_window(Total<T>& total, const In& in, Op op, const Slot* window, u32 begin, u32 end) {
    u32 vector = begin / V, last = end / V;
    auto add_loose = [&](u32 from, u32 to) {
      Slot slot = window[slot_of(vector++)];
      KEEL_UNROLL
      for (int j = 0; j < V; j++)
        if (j >= from && j < to) total.add(item(in, slot.vector, j), op);
    };
    if (begin % V) add_loose(begin % V, end - vector * V);
    KEEL_NO_UNROLL
    for (; vector < last; vector++) {
      Slot slot = window[slot_of(vector)];
      total.add(fold_row<V>(in, slot.vector, op), op);
    }
    if (end % V && vector == last) add_loose(0, end % V);
  }

  // A lane's part of a window: its vector of each row, from item `first`, that starts within `items` of that.
  static KEEL_INLINE void fill(Slot* window, const In& in, i64 first, int items) {
    int lane = lane_index();
#if __CUDA_ARCH__ >= 800
    if constexpr (!same<decltype(array_under(in)), Nothing> && sizeof(Fetched) == 16) {
      if (reinterpret_cast<u64>(array_under(in)) % 16 == 0) {  // These copies need no registers, so all start together.
        auto* source = array_under(in) + first;
        u32 even = __cvta_generic_to_shared(window + slot_of(lane)), odd = __cvta_generic_to_shared(window + slot_of(32 + lane));
        asm volatile("" : "+l"(source), "+r"(even), "+r"(odd));
        KEEL_UNROLL
        for (int row = 0; row < ROWS; row++) {
          u32 slot = (row % 2 ? odd : even) + row / 2 * 1024;
          asm volatile("{ .reg .pred p; setp.gt.s32 p, %2, %3; @p cp.async.cg.shared.global [%0], [%1], 16; }"
                       ::"r"(slot), "l"(source + row * S::ROW), "r"(items), "r"(row * S::ROW) : "memory");
        }
        asm volatile("cp.async.wait_all;" ::: "memory");
        return;
      }
    }
#endif
    constexpr int AT_ONCE = sizeof(Fetched) > 16 ? 2 : 4;
    KEEL_NO_UNROLL
    for (int done = 0, count = divide_up(greatest(items, 0), S::ROW); done < count; done += AT_ONCE) {
      Rows<In, V, AT_ONCE> batch(in, first + done * S::ROW, S::ROW, count - done);
      KEEL_UNROLL
      for (int row = 0; row < AT_ONCE; row++)
        if (done + row < count) window[slot_of(32 * (done + row) + lane)].vector = batch.rows[row];
    }
  }

  // The whole warp calls this, on an input of `limit` items. False if the lane's range is still to be added.
  template <class Op, class Offset>
  static KEEL_INLINE bool add(Total<T>& total, const In& in, Op op, Offset begin, Offset end, i64 limit) {
    KEEL_SHARED Slot windows[S::WARPS][32 * ROWS];
    Slot* window = windows[warp_index()];
    Offset low = shuffle(begin, 0) & -V, high = shuffle(end, 31), previous = shuffle_up(end, 1);
    if (ballot(begin < 0 || begin > end || (lane_index() && begin != previous))) return false;
    if (high - low > 33 * LONGEST || high > limit) return false;
    bool is_short = end - begin <= LONGEST;
    Offset whole = least<i64>(high, limit & -V);  // The input's last items may not fill a vector.
    int own = lane_index() * V, left = whole - low, from = begin - low, to = is_short ? least(end, whole) - low : 0;
    KEEL_NO_UNROLL
    for (i64 next = i64(low) + own; left > 0; next += WINDOW, left -= WINDOW, from -= WINDOW, to -= WINDOW) {
      int first = greatest(from, 0), last = least(to, WINDOW);
      fill(window, in, next, least(left, WINDOW) - own);
      sync_warp();
      if (first < last) add_window(total, in, op, window, first, last);
      sync_warp();
    }
    if (end > whole && is_short) {
      KEEL_NO_UNROLL
      for (Offset i = greatest(begin, whole); i < end; i++) total.add(in.load(i), op);
    }
    return is_short;
  }
};

}  // namespace keel::gpu
