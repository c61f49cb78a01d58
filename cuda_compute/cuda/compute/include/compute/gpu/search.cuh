// Binary searches. Every search starts with the same few probes, so a block keeps the first `levels` of the
// search tree in shared memory, in breadth-first order, and only the last probes reach global memory. Each
// thread runs ROWS searches in step, so that their probes overlap.
#pragma once
#include "compute/gpu/tile.cuh"

namespace keel::gpu {

// `levels` is at most MOST_LEVELS, and 2^(levels - 1) is less than `size`.
template <class S, bool UPPER, int MOST_LEVELS, class Data, class Values, class Out, class Less>
KEEL_INLINE void search(Data data, i64 size, Values values, i64 n, Out out, Less less, int levels) {
  KEEL_SHARED typename Data::Value tree[1 << MOST_LEVELS];
#pragma unroll 4
  for (u32 node = 1 + thread_index(); node < 1u << levels; node += S::THREADS) {
    i64 low = 0, length = size;
    for (int bit = bit_length(node) - 2; bit >= 0; bit--, length -= length >> 1) low += node >> bit & 1 ? length >> 1 : 0;
    tree[node] = data.load(low + (length >> 1));
  }
  sync_block();

  auto before = [&](const auto& item, const auto& value) {
    if constexpr (UPPER) return !less(value, item);
    else return less(item, value);
  };
  for (i64 first = i64(block_index()) * S::TILE + thread_index(); first < n; first += i64(block_count()) * S::TILE) {
    typename Values::Value sought[S::ROWS];
    i64 low[S::ROWS], length = size;
    u32 node[S::ROWS];
    KEEL_UNROLL
    for (int k = 0; k < S::ROWS; k++) {
      sought[k] = values.load(first + k * S::THREADS < n ? first + k * S::THREADS : first);
      low[k] = 0, node[k] = 1;
    }
    for (int level = 0; level < levels; level++, length -= length >> 1) {
      KEEL_UNROLL
      for (int k = 0; k < S::ROWS; k++) {
        bool right = before(tree[node[k]], sought[k]);
        node[k] = 2 * node[k] + right, low[k] += right ? length >> 1 : 0;
      }
    }
    for (; length > 1; length -= length >> 1) {
      KEEL_UNROLL
      for (int k = 0; k < S::ROWS; k++) low[k] += before(data.load(low[k] + (length >> 1)), sought[k]) ? length >> 1 : 0;
    }
    KEEL_UNROLL
    for (int k = 0; k < S::ROWS; k++) low[k] += size > 0 && before(data.load(low[k]), sought[k]);
    KEEL_UNROLL
    for (int k = 0; k < S::ROWS; k++)
      if (first + k * S::THREADS < n) out.store(first + k * S::THREADS, low[k]);
  }
}

}  // namespace keel::gpu
