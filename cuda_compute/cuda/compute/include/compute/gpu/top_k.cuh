// Top-k, reading the input once.
//
// Items are ordered by (rank, index), in which there are no ties. A first kernel draws a random sample and
// takes from it a cut-off that, all but certainly, at least k items and not many more will pass. The second
// streams the input and lists those items. Its last block checks the guess, and should it be wrong finds
// the exact cut-off by itself, slowly; the result never depends on the sample. For a small k that block
// also picks and sorts the winners. For a large k the list is merge-sorted.
#pragma once
#include "compute/filters.cuh"
#include "compute/gpu/block_sort.cuh"
#include "compute/gpu/gate.cuh"
#include "keel/python.cuh"

namespace keel::gpu {

template <class R> struct TopKState {
  Gate gate;
  R cut_off;
  u64 listed;
};

template <class R> KEEL_INLINE R worst() { return {decltype(R::rank)(~0ull), decltype(R::index)(~0ull)}; }

// The input as ranked items. A hole is the worst item there is, and is never listed.
template <class R, class Ranking, class X> KEEL_INLINE R ranked(const X& x, i64 index) {
  return is_kept(x) ? R{Ranking::of(value_of(x)), decltype(R::index)(index)} : worst<R>();
}

constexpr int CUT_OFF_DIGIT = 11;

// One table for all the searches of a kernel.
template <class Count> KEEL_INLINE Count* cut_off_bins() {
  KEEL_SHARED Count bins[1 << CUT_OFF_DIGIT];
  return bins;
}

// A cut-off that between `fewest` and `most` of source(0) to source(count - 1) reach, if there are that many.
// The block narrows it down 11 bits at a time, through the rank and then the index.
template <int THREADS, class R, class Source>
KEEL_INLINE R find_cut_off(Source source, i64 count, u64 fewest, u64 most) {
  constexpr int DIGIT = CUT_OFF_DIGIT, OWN = (1 << DIGIT) / THREADS, INDEX_BITS = 8 * sizeof(R::index);
  auto* bins = cut_off_bins<decltype(R::index)>();
  KEEL_SHARED struct { u64 before, within; u32 digit; } chosen;
  R low = {}, open = worst<R>();  // The bits that are settled, and a mask of those that are not.
  u64 below = 0;
  for (int left = 8 * sizeof(R::rank) + INDEX_BITS; left > 0;) {
    bool in_rank = left > INDEX_BITS;
    int top = in_rank ? left - INDEX_BITS : left, shift = greatest(top - DIGIT, 0);
    KEEL_UNROLL
    for (int k = 0; k < OWN; k++) bins[thread_index() + k * THREADS] = 0;
    sync_block();
    for (i64 first = thread_index(); first < count; first += 8 * THREADS) {
      R items[8];
      KEEL_UNROLL
      for (int k = 0; k < 8; k++) items[k] = source(least<i64>(first + k * THREADS, count - 1));
      KEEL_UNROLL
      for (int k = 0; k < 8; k++) {
        R r = items[k];
        if (first + k * THREADS < count && (r.rank & ~open.rank) == low.rank && (r.index & ~open.index) == low.index)
          atomic_add(bins + (in_rank ? (r.rank & open.rank) >> shift : (r.index & open.index) >> shift), decltype(R::index)(1));
      }
    }
    sync_block();
    u64 own = 0, all;
    KEEL_UNROLL
    for (int k = 0; k < OWN; k++) own += bins[thread_index() * OWN + k];
    u64 before = below + block_sum_before<THREADS>(own, all);
    if (below + all < fewest) return worst<R>();
    KEEL_UNROLL
    for (int k = 0; k < OWN; k++) {
      u64 within = bins[thread_index() * OWN + k];
      if (before < fewest && before + within >= fewest) chosen = {before, within, u32(thread_index() * OWN + k)};
      before += within;
    }
    sync_block();
    if (in_rank) low.rank |= u64(chosen.digit) << shift, open.rank = (1ull << shift) - 1;
    else low.index |= u64(chosen.digit) << shift, open.index = (1ull << shift) - 1;
    below = chosen.before, left -= top - shift;
    if (below + chosen.within <= most) break;
  }
  return {decltype(R::rank)(low.rank | open.rank), decltype(R::index)(low.index | open.index)};
}

// Each thread draws one item from its own stretch of the input. The k best items are expected to hold
// k / stretch of the samples. The cut-off is the sample six standard deviations further down.
template <int THREADS, class Ranking, class In, class R>
KEEL_INLINE void sample_cut_off(In in, i64 n, i64 k, TopKState<R>* state, R* samples, u64 key) {
  i64 count = i64(block_count()) * THREADS, own = i64(block_index()) * THREADS + thread_index();
  i64 stretch = greatest<i64>(divide_up(n, count), 1);
  f32 expected = f32(k) / f32(stretch);
  u64 place = u64(expected + 6 * KEEL_MATH(sqrtf)(expected)) + 8;
  if (own == 0) state->gate.open(key);
  if (place <= u64(count) && n > 0) {
    i64 index = own * stretch + multiply_high(Shuffled::mix(key + own), stretch);
    samples[own] = index < n ? ranked<R, Ranking>(in.load(index), index) : worst<R>();
  }
  if (!state->gate.leave_together(key, block_count())) return;
  R cut_off = worst<R>();
  if (place <= u64(count) && n > 0)
    cut_off = find_cut_off<THREADS, R>([&](i64 i) { return samples[i]; }, count, place, place + place / 32);
  if (thread_index() == 0) state->cut_off = cut_off, state->listed = 0, state->gate.left = 0;
}

// Lists the items that reach the cut-off. A warp gathers them in shared memory, so few atomics reach the list.
template <class S, class Ranking, class In, class R> struct Lister {
  static constexpr int HELD = 128;
  In in;
  R cut_off;
  R* list;
  u64* listed;
  u64 capacity;
  R* held;
  int holding = 0;

  KEEL_INLINE void write_held(u64 first) {
    for (int k = lane_index(); k < holding && first + k < capacity; k += 32) list[first + k] = held[k];
    holding = 0;
    sync_warp();
  }

  KEEL_INLINE bool passes(const R& r) const { return r.index != worst<R>().index && !RankedLess()(cut_off, r); }

  // The whole warp calls this.
  KEEL_INLINE void offer(const R& r) {
    u32 offers = ballot(passes(r));
    if (passes(r)) held[holding + count_ones(offers & lanes_below())] = r;
    holding += count_ones(offers);
    if (holding > HELD - 32) {
      sync_warp();
      write_held(shuffle(lane_index() == 0 ? atomic_add(listed, u64(holding)) : 0, 0));
    }
  }

  KEEL_INLINE void run(i64 n, i64 block, i64 blocks) {
    constexpr int STRIDE = S::THREADS * S::V;
    i64 base = block * S::TILE;
    for (; base + S::TILE <= n; base += blocks * S::TILE) {
      i64 first = base + thread_index() * S::V;
      Rows<In, S::V, S::ROWS> rows(in, first, STRIDE);
      KEEL_UNROLL
      for (int row = 0; row < S::ROWS; row++) {
        R items[S::V];
        auto best = worst<R>().rank;
        KEEL_UNROLL
        for (int j = 0; j < S::V; j++) {
          items[j] = ranked<R, Ranking>(rows.at(in, row, j), first + row * STRIDE + j);
          best = least(best, items[j].rank);
        }
        if (!ballot(!RankedLess()(cut_off, R{best, decltype(R::index)(first + row * STRIDE)}))) continue;
        KEEL_UNROLL
        for (int j = 0; j < S::V; j++) offer(items[j]);
      }
    }
    KEEL_NO_UNROLL
    for (i64 i = base + thread_index(); i - lane_index() < n; i += S::THREADS)
      offer(i < n ? ranked<R, Ranking>(in.load(i), i) : worst<R>());

    KEEL_SHARED u64 block_first;
    u32 all, before = block_sum_before<S::THREADS>(lane_index() == 0 ? u32(holding) : 0u, all);
    if (thread_index() == 0 && all) block_first = atomic_add(listed, u64(all));
    sync_block();
    write_held(block_first + shuffle(before, 0));
  }
};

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

// `Sort` is the shape of the last block's sort. With k above its tile, the list is left for a merge sort.
template <class S, class Sort, class Ranking, class In, class Writer, class CountOut, class R>
KEEL_INLINE void list_best(In in, Writer writer, CountOut count_out, i64 n, u64 k, TopKState<R>* state, R* list, u64 capacity) {
  using Lister = Lister<S, Ranking, In, R>;
  static_assert(Sort::THREADS == S::THREADS && Sort::TILE >= S::WARPS * Lister::HELD);
  KEEL_SHARED SortTile<Sort, R> tile;
  KEEL_SHARED u32 gathered;
  bool leads = thread_index() == 0;
  Lister lister = {in, state->cut_off, list, &state->listed, capacity, tile + warp_index() * Lister::HELD};
  u64 listed;
  KEEL_NO_UNROLL
  for (bool repairing = false;; repairing = true) {
    lister.run(n, repairing ? 0 : block_index(), repairing ? 1 : block_count());
    sync_block();
    bool last = repairing;
    if (leads && !repairing) fence(), last = atomic_add(&state->gate.left, 1u) == block_count() - 1, fence();
    if (!sync_block_any(last)) return;
    listed = atomic_load(&state->listed);
    if (repairing || (listed <= capacity && (listed >= k || !RankedLess()(lister.cut_off, worst<R>())))) break;
    auto source = [&](i64 i) { return ranked<R, Ranking>(in.load(i), i); };
    lister.cut_off = find_cut_off<S::THREADS, R>(source, n, greatest<u64>(k, 1), capacity);
    if (leads) atomic_store(&state->listed, 0ull);
    sync_block();
  }
  if (leads) count_out.store(0, least(listed, k)), gathered = 0;
  if (k == 0 || k > Sort::TILE) return;

  u64 most = least<u64>(greatest<u64>(2 * k, 32 * Sort::ROWS), Sort::TILE);
  R cut_off = listed <= most ? worst<R>() : find_cut_off<S::THREADS, R>([&](i64 i) { return list[i]; }, listed, k, most);
  sync_block();
  for (u64 first = thread_index(); first < listed; first += 8 * S::THREADS) {
    R items[8];
    KEEL_UNROLL
    for (int j = 0; j < 8; j++) items[j] = list[least<u64>(first + j * S::THREADS, listed - 1)];
    KEEL_UNROLL
    for (int j = 0; j < 8; j++)
      if (first + j * S::THREADS < listed && !RankedLess()(cut_off, items[j])) tile[atomic_add(&gathered, 1u)] = items[j];
  }
  sync_block();
  int team = team_for<Sort>(gathered);
  sort_in_teams<Sort>(tile, team, thread_index() < team ? gathered : 0, RankedLess());
  store_tile<Sort>(tile, least<u64>(gathered, k), writer, 0);
}

template <int THREADS, class Writer, class R> KEEL_INLINE void write_winners(Writer writer, const R* sorted, i64 count) {
  i64 i = i64(block_index()) * THREADS + thread_index();
  if (i < count) writer.store(i, sorted[i]);
}

template <class In, class ValuesOut, class IndicesOut> KEEL_INLINE auto winner_writer(In in, ValuesOut values, IndicesOut indices) {
  return WinnerWriter<In, ValuesOut, IndicesOut>{in, values, indices};
}

}  // namespace keel::gpu
