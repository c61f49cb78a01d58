// Lets the blocks of one launch share counters that live in uninitialised memory, with no launch
// beforehand to clear them.
//
// Block 0 clears the counters and then opens the gate by storing the key, a random 64-bit number of the
// host's. Other blocks wait for the key before they touch a counter; block 0 starts first, so in practice
// it is already there. The last block to leave erases the key. Nothing outlives the launch, so the same
// memory serves any stream and any replay of a graph.
#pragma once
#include "keel/simt.cuh"

namespace keel::gpu {

struct Gate {
  u64 key;
  u32 left;
  u32 unused;

  // One thread of block 0 calls this, after the block's other preparations are visible to it.
  KEEL_INLINE void open(u64 expected) {
    left = 0;
    fence();
    atomic_store(&key, expected);
  }

  // Follow this with a fence before any access that must see block 0's preparations.
  KEEL_INLINE void wait(u64 expected) const {
    while (atomic_load(&key) != expected) pause(20);
  }

  // One thread of each of `blocks` blocks calls this. It is true for the last, which then sees whatever
  // the others wrote before their calls.
  KEEL_INLINE bool leave(u64 expected, u32 blocks) {
    wait(expected);
    fence();
    if (atomic_add(&left, 1u) != blocks - 1) return false;
    fence();
    atomic_store(&key, 0ull);
    return true;
  }

  // The same for a whole block.
  KEEL_INLINE bool leave_together(u64 expected, u32 blocks) {
    sync_block();
    return sync_block_any(thread_index() == 0 && leave(expected, blocks));
  }
};

}  // namespace keel::gpu
