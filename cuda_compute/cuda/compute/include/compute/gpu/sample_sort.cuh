// Sorts the best k of up to two million ranked items (order.cuh) in three launches. A merge sort of so few would
// spend its time between passes.
//
// A random sample gives splitters, which cut the order into buckets. Each tile of the input notes its items'
// places, grouped by bucket. Then a block gathers one bucket from all the tiles, unless the buckets before it
// already hold k items. It cuts that in the same way into bins of a few items, and places each item by counting
// the better ones in its bin. Ranked items have no ties, so no input makes a bucket large, and one that is large
// by chance is only slow: the result never depends on a sample.
#pragma once
#include "compute/gpu/cut_off.cuh"
#include "compute/gpu/tile.cuh"

namespace keel::gpu {

constexpr int SAMPLES_PER_BUCKET = 8, MOST_BUCKETS = 2048, GROUPED_ITEMS = 4096, BINS = 128, PIVOTS = BINS - 1;

// A block's counting sort into `count` intervals, a power of two up to MOST. It lives in shared memory.
template <int THREADS, int MOST, class R> struct Intervals {
  R tree[MOST];          // The bounds in breadth-first order, from 1 on. Sorted, a search's would share a bank.
  u32 starts[MOST + 1];  // Until `close`, the counts.

  // What lies between intervals i and i + 1.
  KEEL_INLINE R& bound(u32 i, u32 count = MOST) { return tree[(count + i + 1) >> (lowest_one(i + 1) + 1)]; }

  // Call this after setting the bounds.
  KEEL_INLINE void open() {
    for (int i = thread_index(); i < MOST; i += THREADS) starts[i] = 0;
    sync_block();
  }

  // The same, with the bounds source(0) to source(MOST - 2), which differ and are in any order.
  template <class Source> KEEL_INLINE void open_with(Source source) {
    constexpr int TEAM = THREADS / MOST;
    int thread = thread_index();
    if (thread < MOST) tree[thread] = thread < MOST - 1 ? source(thread) : worst<R>();
    sync_block();
    R own = tree[thread / TEAM];
    u32 place = 0;
#pragma unroll 8
    for (int k = 0; k < MOST; k += TEAM) place += RankedLess()(tree[k + thread % TEAM], own);
    place = warp_reduce<TEAM>(place, Sum(), 32);
    sync_block();
    if (thread % TEAM == 0 && thread / TEAM < MOST - 1) bound(place) = own;
    open();
  }

  // Returns a ticket for `place_of`.
  KEEL_INLINE u32 add(const R& item, u32 count = MOST) {
    u32 node = 1;
    for (u32 width = 1; width < count; width *= 2) node = 2 * node + !RankedLess()(item, tree[node]);
    return (node - count) << 16 | atomic_add(starts + (node - count), 1u);
  }

  KEEL_INLINE void close() {
    constexpr int OWN = divide_up(MOST, THREADS);
    int first = thread_index() * OWN;
    u32 counts[OWN], sum = 0, all;
    sync_block();
    KEEL_UNROLL
    for (int k = 0; k < OWN; k++) sum += counts[k] = first < MOST ? starts[first + k] : 0;
    u32 before = block_sum_before<THREADS>(sum, all);
    KEEL_UNROLL
    for (int k = 0; k < OWN && first < MOST; k++) starts[first + k] = before, before += counts[k];
    if (first == 0) starts[MOST] = all;
    sync_block();
  }

  KEEL_INLINE u32 place_of(u32 ticket) const { return starts[ticket >> 16] + (ticket & 0xffff); }
};

// One of `samples` items of source(0) to source(count - 1), each from its own stretch. Holes get
// indices that keep them apart.
template <class R, class Source> KEEL_INLINE R draw(Source source, u32 count, u32 samples, u32 number, u64 key) {
  u32 stretch = divide_up(count, samples), i = number * stretch + multiply_high(Shuffled::mix(key + number), stretch);
  R item = i < count ? source(i) : worst<R>();
  if (is_hole(item)) item.index -= number;
  return item;
}

// `in` may have holes, which are left out. There must be at least PIVOTS samples.
template <class In> struct SampleSort {
  using R = typename In::Value;
  In in;
  u32 n, buckets;
  R* splitters;  // Each is above the items of its bucket.
  u16* places;   // For each tile, its items' places in it, bucket after bucket.
  u16* starts;   // For each tile, where each bucket starts among those places, and where the last ends.
  u64 key;

  KEEL_INLINE u16* starts_of(u32 tile) const { return starts + tile * (buckets + 1); }

  // Every block draws the same samples, and finds the places of PIVOTS of them.
  template <int THREADS> KEEL_INLINE void choose_splitters() const {
    KEEL_SHARED Intervals<THREADS, BINS, R> bins;
    u32 thread = thread_index(), samples = buckets * SAMPLES_PER_BUCKET;
    auto sample = [&](u32 number) { return draw<R>([&](u32 i) { return in.load(i); }, n, samples, number, key); };
    R next = sample(thread);
    bins.open_with([&](u32 i) { return sample((block_index() * PIVOTS + i) % samples); });
    KEEL_NO_UNROLL
    for (u32 number = thread; number < samples; number += THREADS) {
      R item = next;
      next = sample(number + THREADS);
      bins.add(item);
    }
    bins.close();
    if (thread >= PIVOTS) return;
    u32 place = bins.starts[thread + 1];
    if ((place + 1) % SAMPLES_PER_BUCKET == 0) splitters[place / SAMPLES_PER_BUCKET] = bins.bound(thread);
  }

  template <int THREADS> KEEL_INLINE void group_tile() const {
    constexpr int ITEMS = GROUPED_ITEMS / THREADS;
    KEEL_SHARED Intervals<THREADS, MOST_BUCKETS, R> bins;
    u32 thread = thread_index(), base = block_index() * GROUPED_ITEMS, tickets[ITEMS];
    if (base >= n) return;
    R items[ITEMS];
    KEEL_UNROLL
    for (int k = 0; k < ITEMS; k++) items[k] = in.load(least(base + thread + k * THREADS, n - 1));
    u32 intervals = 1 << bit_length(buckets - 1);
    for (u32 i = thread; i < intervals - 1; i += THREADS) bins.bound(i, intervals) = i < buckets - 1 ? splitters[i] : worst<R>();
    bins.open();
    auto counts = [&](int k) { return base + thread + k * THREADS < n && !is_hole(items[k]); };
    KEEL_UNROLL
    for (int k = 0; k < ITEMS; k++)
      if (counts(k)) tickets[k] = bins.add(items[k], intervals);
    bins.close();

    u16* grouped = reinterpret_cast<u16*>(bins.tree);  // So that the stores to global memory are coalesced.
    KEEL_UNROLL
    for (int k = 0; k < ITEMS; k++)
      if (counts(k)) grouped[bins.place_of(tickets[k])] = thread + k * THREADS;
    sync_block();
    for (u32 i = thread; i <= buckets; i += THREADS) starts_of(block_index())[i] = bins.starts[i];
    for (u32 i = thread; i < bins.starts[buckets]; i += THREADS) places[base + i] = grouped[i];
  }

  // A block for each bucket, with a thread for each tile. `count_out` gets the number of items written.
  template <class S, class Out, class CountOut> KEEL_INLINE void sort_bucket(Out out, CountOut count_out, u32 k) const {
    // For each tile's run of places, its end in the bucket, and how far it is from there to `places`.
    u32 *run_ends = dynamic_shared<u32[2 * S::THREADS]>(), *run_shifts = run_ends + S::THREADS;
    u32 thread = thread_index(), tiles = divide_up<u32>(n, GROUPED_ITEMS), begin = 0, end = 0;
    if (thread < tiles) begin = starts_of(thread)[block_index()], end = starts_of(thread)[block_index() + 1];
    u64 sums, before = block_sum_before<S::THREADS>(u64(begin) << 32 | (end - begin), sums);
    u32 first = sums >> 32, size = sums;
    if (thread == 0 && block_index() == buckets - 1) count_out.store(0, least(first + size, k));
    if (first >= k || size == 0) return;
    run_ends[thread] = before + end - begin, run_shifts[thread] = thread * GROUPED_ITEMS + begin - before;
    sync_block();
    auto position = [&](u32 i) {
      u32 run = partition_point(0u, tiles - 1, [&](u32 other) { return run_ends[other] <= i; });
      return run * GROUPED_ITEMS + places[run_shifts[run] + i];
    };
    auto write = [&](u32 place, const R& item) {
      if (first + place < k) out.store(first + place, item);
    };
    size <= S::TILE ? sort_in_bins<S>(position, size, write) : sort_by_counting<S>(position, size, write);
  }

  template <class S, class Position, class Write> KEEL_INLINE void sort_in_bins(Position position, u32 size, Write write) const {
    KEEL_SHARED Intervals<S::THREADS, BINS, R> bins;
    KEEL_SHARED u8 bin_at[S::TILE];
    R* tile = dynamic_shared<R[S::TILE]>();  // `position` is done with this memory by then.
    u32 thread = thread_index(), positions[S::ROWS], tickets[S::ROWS];
    R items[S::ROWS];
    auto for_each_own = [&](auto visit) {
      KEEL_UNROLL
      for (int k = 0; k < S::ROWS && thread + k * S::THREADS < size; k++) visit(k);
    };
    for_each_own([&](int k) { positions[k] = position(thread + k * S::THREADS); });
    for_each_own([&](int k) { items[k] = in.load(positions[k]); });
    auto member = [&](u32 i) { return in.load(position(i)); };
    bins.open_with([&](u32 number) { return draw<R>(member, size, PIVOTS, number, key); });
    for_each_own([&](int k) { tickets[k] = bins.add(items[k]); });
    bins.close();
    for_each_own([&](int k) {
      u32 place = bins.place_of(tickets[k]);
      tile[place] = items[k], bin_at[place] = tickets[k] >> 16;
    });
    sync_block();
    KEEL_NO_UNROLL
    for (u32 i = thread; i < size; i += S::THREADS) {
      u32 place = bins.starts[bin_at[i]], end = bins.starts[bin_at[i] + 1];
      R own = tile[i];
#pragma unroll 4
      for (u32 other = place; other < end; other++) place += RankedLess()(tile[other], own);
      write(place, own);
    }
  }

  // For a bucket of any size, in quadratic time.
  template <class S, class Position, class Write> KEEL_INLINE void sort_by_counting(Position position, u32 size, Write write) const {
    R* tile = dynamic_shared<R[S::TILE]>() + S::TILE - S::THREADS;  // Clear of what `position` reads.
    u32 thread = thread_index();
    auto member = [&](u32 i) { return i < size ? in.load(position(i)) : worst<R>(); };
    KEEL_NO_UNROLL
    for (u32 done = 0; done < size; done += S::THREADS) {
      R own = member(done + thread);
      u32 place = 0;
      KEEL_NO_UNROLL
      for (u32 seen = 0; seen < size; seen += S::THREADS) {
        tile[thread] = member(seen + thread);
        sync_block();
#pragma unroll 4
        for (int other = 0; other < S::THREADS; other++) place += RankedLess()(tile[other], own);
        sync_block();
      }
      if (!is_hole(own)) write(place, own);
    }
  }
};

template <class In>
KEEL_INLINE auto sample_sort(In in, u32 n, u32 buckets, typename In::Value* splitters, u16* places, u16* starts, u64 key) {
  return SampleSort<In>{in, n, buckets, splitters, places, starts, key};
}

}  // namespace keel::gpu
