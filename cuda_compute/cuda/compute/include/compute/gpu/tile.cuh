// The shape of a block's work, and how rows of it are fetched.
#pragma once
#include "compute/iterators.cuh"
#include "keel/collective.cuh"

namespace keel::gpu {

// Each thread takes ROWS vectors of V consecutive items. A row is one vector from each lane of a warp,
// so every access is coalesced.
template <int THREADS_, int V_, int ROWS_, int AHEAD = 0> struct Shape {
  static constexpr int THREADS = THREADS_, V = V_, ROWS = ROWS_;
  static constexpr int WARPS = THREADS / 32, ROW = 32 * V, WARP_ITEMS = ROWS * ROW, TILE = WARPS * WARP_ITEMS;

  // The calling thread's first item, where each warp takes consecutive rows of the tile.
  static KEEL_INLINE int first_item() { return warp_index() * WARP_ITEMS + lane_index() * V; }

  // A block that waits for other blocks has no loads in flight. So each block asks for the tile AHEAD after
  // its own, at `base`: memory stays busy, and every block finds its items in the L2 cache.
  template <class In> static KEEL_INLINE void read_ahead(const In& in, i64 base, i64 n, int tile = TILE) {
    i64 first = base + i64(AHEAD) * tile;
    if (AHEAD && thread_index() == THREADS - 1 && first + tile <= n) prefetch(in, first, tile);
  }
};

// Starts the loads of ROWS vectors, `stride` items apart. Past `count` the last one repeats.
template <class In, int V, int ROWS> struct Rows {
  decltype(fetch<V, true>(declared<In>(), 0)) rows[ROWS];

  KEEL_INLINE Rows(const In& in, i64 first, int stride, int count = ROWS) {
    if (aligned<V>(in)) {
      KEEL_UNROLL
      for (int row = 0; row < ROWS; row++) rows[row] = fetch<V, true>(in, first + least(row, count - 1) * stride);
    } else {
      KEEL_UNROLL
      for (int row = 0; row < ROWS; row++) rows[row] = fetch<V, false>(in, first + least(row, count - 1) * stride);
    }
  }

  KEEL_INLINE typename In::Value at(const In& in, int row, int j) const { return item(in, rows[row], j); }
};

// Calls visit(item, index) for every item, with whole tiles dealt out to the blocks in turn.
template <class S, class In, class Visit> KEEL_INLINE void for_each_item(const In& in, i64 n, Visit visit) {
  i64 base = i64(block_index()) * S::TILE;
  for (; base + S::TILE <= n; base += i64(block_count()) * S::TILE) {
    i64 first = base + thread_index() * S::V;
    Rows<In, S::V, S::ROWS> rows(in, first, S::THREADS * S::V);
    KEEL_UNROLL
    for (int row = 0; row < S::ROWS; row++) {
      KEEL_UNROLL
      for (int j = 0; j < S::V; j++) visit(rows.at(in, row, j), first + row * S::THREADS * S::V + j);
    }
  }
  constexpr int AT_ONCE = least(S::ROWS * S::V, 4);
  KEEL_NO_UNROLL
  for (i64 i = base + thread_index(); i < n; i += AT_ONCE * S::THREADS) {
    typename In::Value items[AT_ONCE];
    KEEL_UNROLL
    for (int k = 0; k < AT_ONCE; k++)
      if (i + k * S::THREADS < n) items[k] = in.load(i + k * S::THREADS);
    KEEL_UNROLL
    for (int k = 0; k < AT_ONCE; k++)
      if (i + k * S::THREADS < n) visit(items[k], i + k * S::THREADS);
  }
}

}  // namespace keel::gpu
