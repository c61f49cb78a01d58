// Reduce, in one launch. Each block reduces one contiguous share of the input. The last block to finish
// combines the blocks' results in order. Traffic: one read.
#pragma once
#include "compute/gpu/gate.cuh"
#include "compute/gpu/reduce_range.cuh"
#include "compute/result.cuh"

namespace keel::gpu {

// `share` is a multiple of the tile. The partial results follow the gate in memory.
template <class S, bool COMMUTES, class In, class Out, class Op, class Init>
KEEL_INLINE void reduce(In in, Out out, Op op, Init init, i64 n, i64 share, Gate* gate, u64 key) {
  using T = typename In::Value;
  bool leads = thread_index() == 0;
  i64 begin = block_index() * share;
  if (n == 0 && block_index() == 0 && leads) store_empty(out, 0, init);
  if (begin >= n) return;
  if (n > share && block_index() == 0 && thread_index() == S::THREADS - 1) gate->open(key);

  T total = reduce_by_block<S, COMMUTES>(in, op, begin, least(begin + share, n));
  if (n > share) {
    u32 blocks = n > (block_count() - 1) * share ? block_count() : divide_up(n, share);
    T* partials = reinterpret_cast<T*>(gate + 1);
    if (leads) partials[block_index()] = total;
    if (!sync_block_any(leads && gate->leave(key, blocks))) return;
    total = Partials<S::THREADS>(blocks).combine(partials, op);
  }
  if (leads) store_total(out, 0, init, op, total);
}

}  // namespace keel::gpu
