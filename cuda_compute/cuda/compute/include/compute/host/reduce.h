// Reduce and segmented reduce on the host.
#pragma once
#include "compute/host/chunks.h"
#include "compute/host/segments.h"
#include "compute/result.cuh"

namespace keel::host {

// Independent running totals, which the compiler keeps in vector registers.
template <class T, class Op> struct Lanes {
  static constexpr int COUNT = 32;
  T totals[COUNT];

  void start(int lane, const T& x) { totals[lane] = x; }
  void add(int lane, const T& x, const Op& op) { totals[lane] = op(totals[lane], x); }
  T total(int lane) const { return totals[lane]; }
};

// With holes, values and flags are kept apart, or nothing would vectorise.
template <class T, class Op> struct Lanes<Maybe<T>, SkipHoles<Op>> {
  static constexpr int COUNT = 32;
  T totals[COUNT];
  Unsigned<sizeof(T)> kept[COUNT];

  void start(int lane, const Maybe<T>& x) { totals[lane] = x.value, kept[lane] = x.kept; }
  void add(int lane, const Maybe<T>& x, const SkipHoles<Op>& skipping) {
    T total = totals[lane], both = skipping.op(total, x.value), next = kept[lane] ? both : x.value;
    totals[lane] = x.kept ? next : total;
    kept[lane] |= x.kept;
  }
  Maybe<T> total(int lane) const { return {totals[lane], bool(kept[lane])}; }
};

// At least one item. Operators that commute are built in, and so safe to apply to a hole's value.
template <bool COMMUTES, class In, class Op> auto reduce_range(In in, Op op, i64 begin, i64 end) {
  using T = typename In::Value;
  T total;
  if constexpr (COMMUTES) {
    Lanes<T, Op> lanes;
    if (end - begin >= 2 * lanes.COUNT) {
      for (int lane = 0; lane < lanes.COUNT; lane++) lanes.start(lane, in.load(begin + lane));
      for (begin += lanes.COUNT; begin + lanes.COUNT <= end; begin += lanes.COUNT) {
#pragma GCC unroll 1
        for (int lane = 0; lane < lanes.COUNT; lane++) lanes.add(lane, in.load(begin + lane), op);
      }
      total = lanes.total(0);
      for (int lane = 1; lane < lanes.COUNT; lane++) total = op(total, lanes.total(lane));
    } else {
      total = in.load(begin++);
    }
  } else if (i64 run = (end - begin) / 8; run >= 8) {  // Eight stretches at once hide the operator's latency.
    T totals[8];
    for (int k = 0; k < 8; k++) totals[k] = in.load(begin + k * run);
    for (i64 i = 1; i < run; i++)
      for (int k = 0; k < 8; k++) totals[k] = op(totals[k], in.load(begin + k * run + i));
    total = totals[0], begin += 8 * run;
    for (int k = 1; k < 8; k++) total = op(total, totals[k]);
  } else {
    total = in.load(begin++);
  }
  for (; begin < end; begin++) total = op(total, in.load(begin));
  return total;
}

template <bool COMMUTES, class In, class Out, class Op, class Init>
Failure reduce_segment(In in, Out out, Op op, Init init, i64 index, Segment segment) {
  if (segment.length == 0) return store_empty(out, index, init), nullptr;
  if (segment.length <= CHUNK)
    return store_total(out, index, init, op, reduce_range<COMMUTES>(in, op, segment.begin, segment.end())), nullptr;
  i64 chunks = divide_up(segment.length, CHUNK);
  Buffer<typename In::Value> partials(chunks);
  if (!partials) return NO_MEMORY;
  for_each_chunk(segment.length, [&](i64 begin, i64 end) {
    partials[begin / CHUNK] = reduce_range<COMMUTES>(in, op, segment.begin + begin, segment.begin + end);
  });
  return store_total(out, index, init, op, reduce_range<false>(partials.pointer(), op, 0, chunks)), nullptr;
}

template <bool COMMUTES, class In, class Out, class Op, class Init> Failure reduce(In in, Out out, Op op, Init init, i64 n) {
  return reduce_segment<COMMUTES>(in, out, op, init, 0, {0, n});
}

template <bool COMMUTES, class In, class Out, class Op, class Init, class Offsets>
Failure segmented_reduce(In in, Out out, Op op, Init init, Offsets offsets, i64 segments, i64 limit) {
  return for_each_segment(offsets, segments, limit, [&](i64 index, Segment segment) {
    return reduce_segment<COMMUTES>(in, out, op, init, index, segment);
  });
}

}  // namespace keel::host
