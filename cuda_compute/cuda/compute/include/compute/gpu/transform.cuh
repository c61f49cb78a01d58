// Transform: one tile a block, every load started before the first store. The operator is already part
// of the input iterator, so this is a copy. Traffic: one read and one write.
#pragma once
#include "compute/gpu/tile.cuh"

namespace keel::gpu {

template <class S, class In, class Out> KEEL_INLINE void transform(In in, Out out, i64 n) {
  constexpr int STRIDE = S::THREADS * S::V;
  i64 base = i64(block_index()) * S::TILE;
  if (base + S::TILE <= n && aligned<S::V>(out)) {
    i64 first = base + thread_index() * S::V;
    Rows<In, S::V, S::ROWS> rows(in, first, STRIDE);
    KEEL_UNROLL
    for (int row = 0; row < S::ROWS; row++) {
      Pack<typename In::Value, S::V> results;
      KEEL_UNROLL
      for (int j = 0; j < S::V; j++) results.set(j, rows.at(in, row, j));
      put<true>(out, first + row * STRIDE, results);
    }
  } else {
    KEEL_NO_UNROLL
    for (i64 i = base + thread_index(); i < least(base + S::TILE, n); i += S::THREADS) out.store(i, in.load(i));
  }
}

}  // namespace keel::gpu
