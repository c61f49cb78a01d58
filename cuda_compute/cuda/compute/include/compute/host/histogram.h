// Histogram on the host: each thread counts on its own, and the counts are added at the end.
#pragma once
#include "compute/bins.cuh"
#include "compute/filters.cuh"
#include "compute/host/chunks.h"

namespace keel::host {

template <class In, class Out, class Bins> Failure histogram(In in, Out out, Bins bins, i64 n) {
  i64 row = i64(bins.count) + 16;  // A counter for samples in no bin, and a gap between threads.
  int threads = int(least<i64>(threads_for(n), n / row + 1)), started = 0;
  Buffer<u64> counts(threads * row);
  if (!counts) return NO_MEMORY;
  for (i64 k = 0; k < threads * row; k++) counts[k] = 0;
  run_workers(divide_up(n, CHUNK), threads, [&](Tasks& chunks) {
    u64* own = &counts[__atomic_fetch_add(&started, 1, __ATOMIC_RELAXED) * row];
    In from = in;
    Bins bin_of = bins;
    for (i64 chunk; chunks.next(chunk);)
      for (i64 i = chunk * CHUNK; i < least((chunk + 1) * CHUNK, n); i++) {
        auto x = from.load(i);
        own[is_kept(x) ? bin_of(value_of(x)) : bin_of.count]++;
      }
  });
  for (u32 bin = 0; bin < bins.count; bin++) {
    for (int thread = 1; thread < threads; thread++) counts[bin] += counts[thread * row + bin];
    out.store(bin, counts[bin]);
  }
  return nullptr;
}

}  // namespace keel::host
