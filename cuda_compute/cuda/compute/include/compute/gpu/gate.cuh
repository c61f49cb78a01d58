// Lets the blocks of one call share counters that live in uninitialised memory, with no launch
// beforehand to clear them.
//
// One block clears the counters and then opens the gate by storing the key, a random 64-bit number of the
// host's. Other blocks wait for the key before they touch a counter. The last block to leave erases the key.
// Nothing outlives the call, so the same memory serves any stream and any replay of a graph.
#pragma once
#include "keel/simt.cuh"

namespace keel::gpu {

struct Gate {
  u64 key;
  u32 left;
  u32 unused;

  // One thread of block 0, which starts first, calls this after the block's other preparations are visible to it.
  KEEL_INLINE void open(u64 expected) {
    left = 0;
    fence();
    atomic_store(&key, expected);
  }

  KEEL_INLINE bool is_open(u64 expected) const { return atomic_load(&key) == expected; }

  // Afterwards the caller sees the preparations.
  KEEL_INLINE void wait(u64 expected) const {
    while (atomic_acquire(&key) != expected) pause(20);
  }

  // For counters that most calls never need: whichever thread comes first prepares them.
  template <class Prepare> KEEL_INLINE void open_on_demand(u64 expected, Prepare prepare) {
    u64 seen = atomic_load(&key), claimed = ~expected;
    if (seen != expected && seen != claimed && compare_and_swap(&key, seen, claimed) == seen) prepare(), open(expected);
    wait(expected);
  }

  // One thread of each of `blocks` blocks calls this, once it has seen the gate open.
  KEEL_INLINE bool leave(u32 blocks) {
    if (atomic_add(&left, 1u) != blocks - 1) return false;
    atomic_store(&key, 0ull);
    return true;
  }

  // A whole block calls this. It is true for the last, which then sees whatever the others wrote before.
  KEEL_INLINE bool leave_together(u64 expected, u32 blocks) {
    sync_block();
    bool last = false;
    if (thread_index() == 0) {
      wait(expected);
      fence();  // Releases the block's writes.
      last = leave(blocks), fence();
    }
    return sync_block_any(last);
  }
};

}  // namespace keel::gpu
