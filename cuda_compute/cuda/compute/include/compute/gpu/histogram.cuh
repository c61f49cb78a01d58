// Histogram. Each block counts in shared memory and adds its counts to totals in global memory; the last
// block converts the totals into the output. That is one launch. With too many bins for shared memory
// the blocks count straight into the totals, which the host clears and converts. Traffic: one read.
#pragma once
#include "compute/bins.cuh"
#include "compute/filters.cuh"
#include "compute/gpu/gate.cuh"
#include "compute/gpu/tile.cuh"

namespace keel::gpu {

// Samples outside every bin go to one more counter, with no branch. Each counter has as many copies as fit,
// up to one for each lane, so that a warp's atomics fall in different banks.
template <class S, int COUNTERS, class In, class Out, class Bins>
KEEL_INLINE void histogram(In in, Out out, Bins bins, i64 n, Gate* gate, u64 key) {
  KEEL_SHARED u32 counts[COUNTERS];
  u64* totals = reinterpret_cast<u64*>(gate + 1);
  bool alone = block_count() == 1, opens = block_index() == 0 && !alone;
  u32 copies = 1u << least(bit_length(COUNTERS / (bins.count + 1)) - 1, 5);
  for (u32 k = thread_index(); k < (bins.count + 1) * copies; k += S::THREADS) counts[k] = 0;
  for (u32 bin = thread_index(); opens && bin < bins.count; bin += S::THREADS) totals[bin] = 0;
  sync_block();
  if (opens && thread_index() == S::THREADS - 1) gate->open(key);

  u32* own = counts + (lane_index() & (copies - 1));
  for_each_item<S>(in, n, [&](const auto& x, i64) {
    atomic_add(own + (is_kept(x) ? bins(value_of(x)) : bins.count) * copies, 1u);
  });

  if (!alone && thread_index() == 0) gate->wait(key), fence();
  sync_block();
  for (u32 bin = thread_index(); bin < bins.count; bin += S::THREADS) {
    u32 count = 0;
    for (u32 copy = 0; copy < copies; copy++) count += counts[bin * copies + ((copy + bin) & (copies - 1))];
    if (alone) out.store(bin, count);
    else if (count) atomic_add(totals + bin, u64(count));
  }
  if (alone || !gate->leave_together(key, block_count())) return;
  for (u32 bin = thread_index(); bin < bins.count; bin += S::THREADS) out.store(bin, atomic_load(totals + bin));
}

template <class S, class In, class Bins> KEEL_INLINE void count_globally(In in, Bins bins, i64 n, u64* totals) {
  for_each_item<S>(in, n, [&](const auto& x, i64) {
    u32 bin = is_kept(x) ? bins(value_of(x)) : bins.count;
    if (bin < bins.count) atomic_add(totals + bin, 1ull);
  });
}

}  // namespace keel::gpu
