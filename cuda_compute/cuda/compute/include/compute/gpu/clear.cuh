// Zeroes scratch memory, whose pieces start and end on multiples of 16 bytes.
#pragma once
#include "compute/gpu/tile.cuh"

namespace keel::gpu {

template <int THREADS> KEEL_INLINE void clear(Vector<16>* memory, i64 bytes) {
  KEEL_NO_UNROLL
  for (i64 i = i64(block_index()) * THREADS + thread_index(); 16 * i < bytes; i += i64(block_count()) * THREADS)
    memory[i] = {};
}

}  // namespace keel::gpu
