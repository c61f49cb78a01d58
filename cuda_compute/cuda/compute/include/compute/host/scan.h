// Scan on the host. A thread scans a chunk into its cache, takes its turn at the running total, and then
// writes the chunk out. Each item is read once, so the output may be the input.
#pragma once
#include "compute/host/chunks.h"
#include "compute/keyed.cuh"

namespace keel::host {

template <bool INCLUSIVE, class In, class Out, class Op, class Init> Failure scan(In in, Out out, Op op, Init init, i64 n) {
  using T = typename In::Value;
  constexpr bool HAS_INIT = !same<Init, Nothing>;
  if (n == 0) return report_empty(out, 0), nullptr;
  T running = {};
  if constexpr (HAS_INIT) running = init.load(0);
  Turns turns;
  return for_each_chunk_with<T>(least(n, CHUNK), n, [&](T* __restrict local, i64 chunk, i64 begin, i64 count) {
    In from = in;
    Out to = out;
    T total = local[0] = from.load(begin), prefix;
    for (i64 i = 1; i < count; i++) local[i] = total = op(total, from.load(begin + i));
    bool has_prefix = HAS_INIT || chunk > 0;
    turns.take(chunk, [&] { prefix = running, running = has_prefix ? op(running, total) : total; });
    if (!INCLUSIVE) to.store(begin++, prefix), count--;
    for (i64 i = 0; i < count; i++) to.store(begin + i, has_prefix ? op(prefix, local[i]) : local[i]);
  });
}

}  // namespace keel::host
