// Reductions and scans over a warp or a block. They keep their operands in order, so an operator
// need only be associative, and they need no identity: threads past `count` contribute nothing and
// the operator never sees their values.
#pragma once
#include "keel/simt.cuh"

namespace keel {

struct Sum {
  template <class T> KEEL_INLINE T operator()(T a, T b) const { return a + b; }
};

// Lane 0 gets the result. `count` is at most LANES.
template <int LANES = 32, class T, class Op> KEEL_INLINE T warp_reduce(T value, Op op, int count = LANES) {
  KEEL_UNROLL
  for (int distance = 1; distance < LANES; distance *= 2) {
    T later = shuffle_down(value, distance);
    if (lane_index() + distance < count) value = op(value, later);
  }
  return value;
}

// Inclusive.
template <int LANES = 32, class T, class Op> KEEL_INLINE T warp_scan(T value, Op op, int count = 32) {
  KEEL_UNROLL
  for (int distance = 1; distance < LANES; distance *= 2) {
    T earlier = shuffle_up(value, distance);
    if (lane_index() >= distance && lane_index() < count) value = op(earlier, value);
  }
  return value;
}

// Combines lane 0's value of the first `warps` warps. Thread 0 gets the result.
template <int THREADS, class T, class Op> KEEL_INLINE T reduce_across_warps(T value, Op op, int warps) {
  KEEL_SHARED T totals[THREADS / 32];
  sync_block();  // An earlier call may still be reading.
  if (lane_index() == 0) totals[warp_index()] = value;
  sync_block();
  if (warp_index() == 0) value = warp_reduce<THREADS / 32>(totals[lane_index() % (THREADS / 32)], op, warps);
  return value;
}

// Thread 0 gets the result.
template <int THREADS, class T, class Op> KEEL_INLINE T block_reduce(T value, Op op, int count = THREADS) {
  value = warp_reduce(value, op, least(count - warp_index() * 32, 32));
  return reduce_across_warps<THREADS>(value, op, divide_up(count, 32));
}

// The sum of the values of all earlier threads, and in `total` that of the whole block.
template <int THREADS, class T> KEEL_INLINE T block_sum_before(T value, T& total) {
  constexpr int WARPS = THREADS / 32;
  KEEL_SHARED T totals[WARPS];
  T inclusive = warp_scan(value, Sum());
  sync_block();  // An earlier call may still be reading.
  if (lane_index() == 31) totals[warp_index()] = inclusive;
  sync_block();
  T of_warp = totals[lane_index() % WARPS], through_warp = warp_scan<WARPS>(of_warp, Sum());
  total = shuffle(through_warp, WARPS - 1);
  return shuffle(through_warp - of_warp, warp_index()) + inclusive - value;
}

}  // namespace keel
