// Selection by one block, among ranked items (order.cuh). Each round finds the extent of the items still in
// question, and counts them in bins that span just that: over their ranks, or if those are equal their indices.
// So one round is usually enough, whatever the keys.
#pragma once
#include "compute/order.cuh"
#include "keel/collective.cuh"

namespace keel::gpu {

constexpr int CUT_OFF_BITS = 11;
template <class R> using CutOffBins = decltype(R::index)[1 << CUT_OFF_BITS];

// Stands for no item.
template <class R> KEEL_INLINE R worst() { return {decltype(R::rank)(~0ull), decltype(R::index)(~0ull)}; }
template <class R> KEEL_INLINE bool is_hole(const R& item) { return item.index == worst<R>().index; }
template <class R> KEEL_INLINE R better(const R& a, const R& b) { return RankedLess()(b, a) ? b : a; }

// Calls visit(item, i) for each of source(0) to source(count - 1) that is an item.
template <int THREADS, class R, class Source, class Visit>
KEEL_INLINE void for_each_ranked(Source source, i64 count, Visit visit) {
  KEEL_NO_UNROLL
  for (i64 first = thread_index(); first < count; first += 4 * THREADS) {
    R items[4];
    KEEL_UNROLL
    for (int k = 0; k < 4; k++) items[k] = first + k * THREADS < count ? source(first + k * THREADS) : worst<R>();
    KEEL_UNROLL
    for (int k = 0; k < 4; k++)
      if (!is_hole(items[k])) visit(items[k], first + k * THREADS);
  }
}

template <class R> struct Extent {
  R first, last;

  KEEL_INLINE bool holds(const R& item) const { return !RankedLess()(item, first) & !RankedLess()(last, item); }
  KEEL_INLINE Extent operator+(const Extent& other) const {
    return {better(first, other.first), RankedLess()(last, other.last) ? other.last : last};
  }
};

// A cut-off that between `fewest` and `most` of the items reach, if there are that many.
template <int THREADS, class R, class Source>
KEEL_INLINE R find_cut_off(Source source, i64 count, u64 fewest, u64 most, CutOffBins<R>& bins) {
  using Rank = decltype(R::rank);
  using Index = decltype(R::index);
  constexpr int OWN = (1 << CUT_OFF_BITS) / THREADS;
  KEEL_SHARED Extent<R> found;
  KEEL_SHARED struct { Index before, within; u32 bin; } chosen;
  Extent<R> open = {{}, worst<R>()};
  for (Index below = 0;; below = chosen.before) {
    Extent<R> own = {worst<R>(), {}};
    for_each_ranked<THREADS, R>(source, count, [&](const R& item, i64) {
      if (open.holds(item)) own = own + Extent<R>{item, item};
    });
    own = block_reduce<THREADS>(own, Sum());
    if (thread_index() == 0) found = own;
    KEEL_UNROLL
    for (int k = 0; k < OWN; k++) bins[thread_index() + k * THREADS] = 0;
    sync_block();

    open = found;
    bool by_rank = open.first.rank != open.last.rank;
    auto digits = [&](const R& item) { return by_rank ? u64(item.rank) : u64(item.index); };
    u64 origin = digits(open.first), span = digits(open.last) - origin;
    int shift = greatest((span >> 32 ? 32 + bit_length(span >> 32) : bit_length(span)) - CUT_OFF_BITS, 0);
    for_each_ranked<THREADS, R>(source, count, [&](const R& item, i64) {
      if (open.holds(item)) atomic_add(bins + (digits(item) - origin >> shift), Index(1));
    });
    sync_block();

    Index in_own = 0, all;
    KEEL_UNROLL
    for (int k = 0; k < OWN; k++) in_own += bins[thread_index() * OWN + k];
    Index before = below + block_sum_before<THREADS>(in_own, all);
    if (below + all < fewest) return worst<R>();
    KEEL_UNROLL
    for (int k = 0; k < OWN; k++) {
      Index within = bins[thread_index() * OWN + k];
      if (before < fewest && before + within >= fewest) chosen = {before, within, u32(thread_index() * OWN + k)};
      before += within;
    }
    sync_block();

    u64 low = origin + (u64(chosen.bin) << shift), high = origin + least((u64(chosen.bin + 1) << shift) - 1, span);
    if (by_rank) open = {{Rank(low), 0}, {Rank(high), worst<R>().index}};
    else open.first.index = low, open.last.index = high;
    if (chosen.before + chosen.within <= most) return open.last;
  }
}

}  // namespace keel::gpu
