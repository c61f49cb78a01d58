// Scan, in one pass. A block holds its tile in registers, finds the tile's total, learns the total of
// everything before it (lookback.cuh), and then scans its items onto that. Tiles are large, so that few
// look-backs serve many bytes. Traffic: one read and one write.
#pragma once
#include "compute/gpu/lookback.cuh"
#include "compute/gpu/tile.cuh"
#include "compute/keyed.cuh"

namespace keel::gpu {

template <class S, bool INCLUSIVE, class In, class Out, class Op, class Init>
KEEL_INLINE void scan(In in, Out out, Op op, Init init, i64 n, u64* status, u64 key) {
  using T = typename In::Value;
  constexpr bool HAS_INIT = !same<Init, Nothing>;
  int lane = lane_index(), warp = warp_index();
  i64 base = i64(block_index()) * S::TILE, first = base + S::first_item();
  if (n == 0 && block_index() == 0 && thread_index() == 0) report_empty(out, 0);
  if (base >= n) return;
  S::read_ahead(in, base, n);
  bool full = base + S::TILE <= n;
  int mine = least<i64>(n - first, S::TILE);  // Item (row, j) exists if row * ROW + j is below this.

  Pack<T, S::V> items[S::ROWS];
  if (full && aligned<S::V>(in)) {
    decltype(fetch<S::V, true>(in, 0)) rows[S::ROWS];
    KEEL_UNROLL
    for (int row = 0; row < S::ROWS; row++) rows[row] = fetch<S::V, true>(in, first + row * S::ROW);
    KEEL_UNROLL
    for (int k = 0; k < S::ROWS * S::V; k++) items[k / S::V].set(k % S::V, item(in, rows[k / S::V], k % S::V));
  } else {
    // Past the end the last item repeats, so the operator sees only values that the input holds.
    KEEL_UNROLL
    for (int k = 0; k < S::ROWS * S::V; k++)
      items[k / S::V].set(k % S::V, in.load(first + least(k / S::V * S::ROW + k % S::V, mine - 1)));
  }

  // before[row] combines the warp's items ahead of this thread's vector. Lane 0 has none in row 0.
  T before[S::ROWS], warp_total;
  KEEL_UNROLL
  for (int row = 0; row < S::ROWS; row++) {
    T through = items[row].get(0);
    KEEL_UNROLL
    for (int j = 1; j < S::V; j++) through = op(through, items[row].get(j));
    through = warp_scan(through, op);
    if (row > 0) through = op(warp_total, through);
    before[row] = shuffle_up(through, 1);
    if (row > 0 && lane == 0) before[row] = warp_total;
    warp_total = shuffle(through, 31);
    items[row].keep_packed();
  }

  KEEL_SHARED T of_warp[S::WARPS];  // Each warp's total, and then what precedes the warp.
  if (lane == 0) of_warp[warp] = warp_total;
  sync_block();
  if (warp == 0) {
    T through = warp_scan<S::WARPS>(of_warp[lane % S::WARPS], op, S::WARPS);
    T total = shuffle(through, S::WARPS - 1), earlier_warps = shuffle_up(through, 1);
    if constexpr (HAS_INIT) {
      if (block_index() == 0) total = op(init.load(0), total);
    }
    T prefix = LookBack<T>{status, key, divide_up<u32>(n, S::TILE)}.before(total, op);
    if constexpr (HAS_INIT) {
      if (block_index() == 0) prefix = init.load(0);
    }
    bool has_prefix = HAS_INIT || block_index() > 0;
    sync_warp();
    if (lane < S::WARPS) of_warp[lane] = lane == 0 ? prefix : has_prefix ? op(prefix, earlier_warps) : earlier_warps;
  }
  sync_block();

  T prefix = of_warp[warp];
  bool has_prefix = HAS_INIT || block_index() > 0 || warp > 0;
  KEEL_UNROLL
  for (int row = 0; row < S::ROWS; row++) {
    bool leads = row == 0 && lane == 0;
    T running = leads ? prefix : has_prefix ? op(prefix, before[row]) : before[row];
    Pack<T, S::V> results;
    KEEL_UNROLL
    for (int j = 0; j < S::V; j++) {
      if (!INCLUSIVE) results.set(j, running);
      running = j == 0 && leads && !has_prefix ? items[row].get(0) : op(running, items[row].get(j));
      if (INCLUSIVE) results.set(j, running);
    }
    items[row] = results;
  }

  if (full && aligned<S::V>(out)) {
    KEEL_UNROLL
    for (int row = 0; row < S::ROWS; row++) put<true>(out, first + row * S::ROW, items[row]);
  } else {
    KEEL_UNROLL
    for (int k = 0; k < S::ROWS * S::V; k++) {
      int offset = k / S::V * S::ROW + k % S::V;
      if (offset < mine) out.store(first + offset, items[k / S::V].get(k % S::V));
    }
  }
}

}  // namespace keel::gpu
