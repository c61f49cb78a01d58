// Top-k, reading the input once.
//
// Items are ordered by (rank, index), in which there are no ties. A first kernel draws a random sample and
// takes from it a cut-off that, all but certainly, at least k items and not many more will pass. The second
// streams the input and lists those items. The third checks the guess, and should it be wrong goes back to
// the input, slowly; the result never depends on the sample. For a small k that kernel also picks and places
// the winners. For a large k the list is sorted: by sample_sort.cuh, or if it may be too long for that by
// merge_sort.cuh. Where a list would drop few items, sample_sort.cuh takes the input itself.
#pragma once
#include "compute/filters.cuh"
#include "compute/gpu/cut_off.cuh"
#include "compute/gpu/gate.cuh"
#include "compute/gpu/tile.cuh"
#include "keel/python.cuh"

namespace keel::gpu {

template <class R> struct TopKState {
  Gate gate;
  R cut_off;
  u64 listed;
};

// The input as ranked items. A hole is the worst item there is, and is never listed.
template <class R, class Ranking, class X> KEEL_INLINE R ranked(const X& x, i64 index) {
  return is_kept(x) ? R{Ranking::of(value_of(x)), decltype(R::index)(index)} : worst<R>();
}

template <class R, class Ranking, class In> struct RankedItems {
  using Value = R;
  In in;

  KEEL_INLINE R load(i64 i) const { return ranked<R, Ranking>(in.load(i), i); }
};
template <class R, class Ranking, class In> KEEL_INLINE auto ranked_items(In in) { return RankedItems<R, Ranking, In>{in}; }

// Each thread draws one item from its own stretch of the input. The k best items are expected to hold
// k / stretch of the samples. The cut-off is the sample six standard deviations further down. Where that is
// still near the top, only the best of every few samples is looked at, which can only lower the cut-off.
template <int THREADS, class Ranking, class In, class R>
KEEL_INLINE void sample_cut_off(In in, i64 n, i64 k, TopKState<R>* state, R* samples, u64 key) {
  KEEL_SHARED CutOffBins<R> bins;
  u32 count = block_count() * THREADS, own = block_index() * THREADS + thread_index();
  i64 stretch = greatest<i64>(divide_up<i64>(n, count), 1);
  f32 expected = f32(k) / f32(stretch);
  u64 place = u64(expected + 6 * KEEL_MATH(sqrtf)(expected)) + 5;
  bool alone = block_count() == 1, samples_help = place <= count && n > 0;
  if (own == 0 && !alone) state->gate.open(key);
  u32 few = 1;
  if (samples_help) {
    // A warp's lanes draw far apart, at random distances, so that the best samples seldom meet.
    u32 warps = count / 32, turn = (own / 32 + u32(Shuffled::mix(~key + lane_index()) >> 33)) % warps;
    i64 index = (lane_index() * warps + turn) * stretch + multiply_high(Shuffled::mix(key + own), stretch);
    R best = index < n ? ranked<R, Ranking>(in.load(index), index) : worst<R>();
    for (; few < 32 && count / (2 * few) >= greatest<u64>(16 * place, THREADS); few *= 2)
      best = better(best, shuffle_down(best, few));
    if (own % few == 0) samples[own / few] = best;
  }
  if (alone) sync_block();
  else if (!state->gate.leave_together(key, block_count())) return;
  R cut_off = worst<R>();
  if (samples_help)
    cut_off = find_cut_off<THREADS, R>([&](i64 i) { return samples[i]; }, count / few, place, place + place / 16 + 2, bins);
  if (thread_index() == 0) state->cut_off = cut_off, state->listed = 0;
}

// Lists the items that reach the cut-off, and those of its rank in the rest of its tile. A warp notes their indices
// in shared memory, so that few atomics reach the list.
template <class S, class Ranking, class In, class R>
KEEL_INLINE void list_best(In in, i64 n, TopKState<R>* state, R* list, u64 capacity) {
  constexpr int HELD = 128, STRIDE = S::THREADS * S::V;
  static_assert(S::ROWS * S::V <= 64);
  KEEL_SHARED decltype(R::index) all_held[S::WARPS][HELD];
  auto* held = all_held[warp_index()];
  int holding = 0;
  auto write_held = [&](u64 first) {
    KEEL_NO_UNROLL
    for (int k = lane_index(); k < holding && first + k < capacity; k += 32)
      list[first + k] = ranked<R, Ranking>(in.load(held[k]), held[k]);
    holding = 0;
  };

  R cut_off = state->cut_off;
  for (i64 base = i64(block_index()) * S::TILE; base < n; base += i64(block_count()) * S::TILE) {
    bool ties_pass = u64(base) <= cut_off.index;
    if (cut_off.rank == 0 && !ties_pass) break;
    decltype(R::rank) limit = cut_off.rank - !ties_pass;
    auto passes = [&](const auto& x) { return is_kept(x) && Ranking::of(value_of(x)) <= limit; };
    i64 first = base + thread_index() * S::V;
    auto index_of = [&](int k) { return first + k / S::V * STRIDE + k % S::V; };

    using Mask = Choose<S::ROWS * S::V <= 32, u32, u64>;
    Mask passing = 0;
    if (base + S::TILE <= n) {
      Rows<In, S::V, S::ROWS> rows(in, first, STRIDE);
      KEEL_UNROLL
      for (int k = 0; k < S::ROWS * S::V; k++) passing |= Mask(passes(rows.at(in, k / S::V, k % S::V))) << k;
    } else {
#pragma unroll 4
      for (int k = 0; k < S::ROWS * S::V; k++) passing |= Mask(passes(in.load(least(index_of(k), n - 1))) && index_of(k) < n) << k;
    }
    for (; u32 lanes = ballot(passing); passing &= passing - 1) {
      int k = u32(passing) ? lowest_one(u32(passing)) : 32 + lowest_one(u64(passing) >> 32);
      if (passing) held[holding + count_ones(lanes & lanes_below())] = index_of(k);
      holding += count_ones(lanes);
      if (holding > HELD - 32) {
        sync_warp();
        write_held(shuffle(lane_index() == 0 ? atomic_add(&state->listed, u64(holding)) : 0, 0));
        sync_warp();
      }
    }
  }

  KEEL_SHARED u64 block_first;
  u32 all, before = block_sum_before<S::THREADS>(lane_index() == 0 ? u32(holding) : 0u, all);
  if (all == 0) return;
  if (thread_index() == 0) block_first = atomic_add(&state->listed, u64(all));
  sync_block();
  write_held(block_first + shuffle(before, 0));
}

// Takes winners, and writes the items themselves and their indices.
template <class In, class ValuesOut, class IndicesOut> struct WinnerWriter {
  In in;
  ValuesOut values;
  IndicesOut indices;

  template <class R> KEEL_INLINE void store(i64 i, const R& winner) const {
    values.store(i, value_of(in.load(winner.index)));
    indices.store(i, winner.index);
  }
};

// Every block narrows the list down to the same finalists, and places its share of them by counting those
// that are better. With k above FINALISTS there is one block, which only sees to it that the list is right.
template <int THREADS, int FINALISTS, class Ranking, class In, class Writer, class CountOut, class R>
KEEL_INLINE void pick_winners(In in, Writer writer, CountOut count_out, i64 n, u64 k, TopKState<R>* state, R* list, u64 capacity) {
  KEEL_SHARED union { CutOffBins<R> bins; R finalists[FINALISTS]; } shared;
  KEEL_SHARED u16 own[FINALISTS];
  KEEL_SHARED Choose<sizeof(R::index) == 4, u32, u64> found;
  KEEL_SHARED u32 owned;
  bool leads = thread_index() == 0, large = k > FINALISTS;
  u64 listed = state->listed;
  bool trusted = listed <= capacity && (listed >= k || !RankedLess()(state->cut_off, worst<R>()));
  if (k == 0 || (large && trusted)) {
    if (leads) count_out.store(0, least(listed, k));
    return;
  }
  auto source = [&](i64 i) { return trusted ? list[i] : ranked<R, Ranking>(in.load(i), i); };
  u64 count = trusted ? listed : n, most = large ? capacity : least<u64>(k + k / 4 + 64, FINALISTS);
  R cut_off = count <= least<u64>(2 * most, large ? most : FINALISTS) ? worst<R>() : find_cut_off<THREADS, R>(source, count, k, most, shared.bins);
  if (leads) found = owned = 0;
  sync_block();
  for_each_ranked<THREADS, R>(source, count, [&](const R& item, i64 i) {
    if (RankedLess()(cut_off, item)) return;
    auto slot = atomic_add(&found, decltype(found)(1));
    if (large) list[slot] = item;
    else shared.finalists[slot] = item;
    if (!large && u32(i) % block_count() == block_index()) own[atomic_add(&owned, 1u)] = slot;
  });
  sync_block();
  if (leads && block_index() == 0) count_out.store(0, least<u64>(found, k));
  if (leads && large) state->listed = found;
  for (u32 j = warp_index(); j < owned; j += THREADS / 32) {
    R item = shared.finalists[own[j]];
    u32 place = 0;
#pragma unroll 8
    for (u32 other = lane_index(); other < u32(found); other += 32) place += RankedLess()(shared.finalists[other], item);
    place = warp_reduce(place, Sum());
    if (lane_index() == 0 && place < k) writer.store(place, item);
  }
}

template <int THREADS, class Writer, class R> KEEL_INLINE void write_winners(Writer writer, const R* sorted, i64 count) {
  i64 i = i64(block_index()) * THREADS + thread_index();
  if (i < count) writer.store(i, sorted[i]);
}

template <class In, class ValuesOut, class IndicesOut> KEEL_INLINE auto winner_writer(In in, ValuesOut values, IndicesOut indices) {
  return WinnerWriter<In, ValuesOut, IndicesOut>{in, values, indices};
}

}  // namespace keel::gpu
