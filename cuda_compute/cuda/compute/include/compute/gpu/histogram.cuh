// Histogram, in one launch. Block 0 clears the totals. Each block counts in shared memory and then adds its
// counts to them. With too many bins for shared memory the blocks count straight into totals that the host
// has cleared. The totals are the output itself where that is an array of 32- or 64-bit integers.
// Traffic: one read.
#pragma once
#include "compute/bins.cuh"
#include "compute/filters.cuh"
#include "compute/gpu/gate.cuh"
#include "compute/gpu/tile.cuh"

namespace keel::gpu {

// Samples outside every bin go to one more counter, with no branch. Each counter has as many copies as fit,
// up to one for each lane, so that a warp's atomics fall in different banks.
template <class S, int COUNTERS, class Count, class In, class Bins>
KEEL_INLINE void histogram(In in, Bins bins, i64 n, Count* totals, Gate* gate, u64 key) {
  KEEL_SHARED u32 counts[COUNTERS];
  bool alone = block_count() == 1, opens = block_index() == 0 && !alone;
  u32 copies = 1u << least(bit_length(COUNTERS / (bins.count + 1)) - 1, 5);
  for (u32 k = thread_index(); k < (bins.count + 1) * copies; k += S::THREADS) counts[k] = 0;
  for (u32 bin = thread_index(); opens && bin < bins.count; bin += S::THREADS) totals[bin] = 0;
  sync_block();
  if (opens && thread_index() == S::THREADS - 1) gate->open(key);

  char* own = reinterpret_cast<char*>(counts + (lane_index() & (copies - 1)));
  u32 stride = copies * sizeof(u32);
  asm volatile("" : "+r"(stride));  // An address is then one multiply-add, and not two shifts and a sum.
  for_each_item<S>(in, n, [&](const auto& x, i64) {
    atomic_add(reinterpret_cast<u32*>(own + (is_kept(x) ? bins(value_of(x)) : bins.count) * stride), 1u);
  });

  bool passes = !alone && thread_index() == S::THREADS - 1;
  if (passes) gate->wait(key);
  sync_block();
  if (passes) gate->leave(block_count());
  for (u32 bin = thread_index(); bin < bins.count; bin += S::THREADS) {
    u32 count = 0;
#pragma unroll 8
    for (u32 copy = 0; copy < copies; copy++) count += counts[bin * copies + ((copy + bin) & (copies - 1))];
    if (alone) totals[bin] = count;
    else if (count) atomic_add(totals + bin, Count(count));
  }
}

template <class S, class Count, class In, class Bins> KEEL_INLINE void count_globally(In in, Bins bins, i64 n, Count* totals) {
  for_each_item<S>(in, n, [&](const auto& x, i64) {
    u32 bin = is_kept(x) ? bins(value_of(x)) : bins.count;
    if (bin < bins.count) atomic_add(totals + bin, Count(1));
  });
}

}  // namespace keel::gpu
