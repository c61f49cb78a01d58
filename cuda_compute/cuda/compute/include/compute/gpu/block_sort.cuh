// Stable merge sort inside a block, and the merge of one tile. Each thread owns ITEMS consecutive items;
// ITEMS is odd, so that their accesses to shared memory fall in different banks.
#pragma once
#include "compute/gpu/tile.cuh"
#include "compute/order.cuh"

namespace keel::gpu {

// A merge may read a little past the tile. It never compares what it finds there.
template <class S, class T> using SortTile = T[S::TILE + S::ROWS + S::WARPS];

// Items `taken` to `taken + ITEMS` of the merge of tile[a, b) and tile[b, end).
template <int ITEMS, class T, class Less>
KEEL_INLINE void merge_own(T (&items)[ITEMS], const T* tile, int a, int b, int end, int taken, Less less) {
  int a_end = b;
  taken = least(taken, end - a);
  int from_a = partition_point(greatest(taken - (end - b), 0), least(taken, b - a),
                               [&](int i) { return !less(tile[b + taken - 1 - i], tile[a + i]); });
  a += from_a, b += taken - from_a;
  T next_a = tile[a], next_b = tile[b];
  KEEL_UNROLL
  for (int k = 0; k < ITEMS; k++) {
    bool take_b = b < end && (a >= a_end || less(next_b, next_a));
    items[k] = take_b ? next_b : next_a;
    if (take_b) next_b = tile[++b];
    else next_a = tile[++a];
  }
}

// Sorts the first `count` of a thread's items, at least one, by odd-even transposition.
template <int ITEMS, class T, class Less> KEEL_INLINE void sort_own(T (&items)[ITEMS], int count, Less less) {
  if (count < ITEMS) {  // Copies of the largest item stay behind the others.
    T largest = items[0];
    KEEL_UNROLL
    for (int k = 1; k < ITEMS; k++) {
      if (k >= count) items[k] = largest;
      else if (less(largest, items[k])) largest = items[k];
    }
  }
  KEEL_UNROLL
  for (int round = 0; round < ITEMS; round++) {
    KEEL_UNROLL
    for (int k = round % 2; k + 1 < ITEMS; k += 2) {
      T a = items[k], b = items[k + 1];
      bool swap = less(b, a);
      items[k] = swap ? b : a, items[k + 1] = swap ? a : b;
    }
  }
}

// Bare keys that are equal are also identical, unless they are zeros of different signs. So they can take
// Batcher's network, which is not stable, at a minimum and a maximum for each exchange.
template <int ITEMS, class Key, bool DESCENDING>
KEEL_INLINE void sort_own(Key (&keys)[ITEMS], int count, RecodedLess<DESCENDING> less) {
  RecodedBits<Key> bits[ITEMS], last = bit_cast<RecodedBits<Key>>(keys[0]);
  bool has_negative_zero = false;
  KEEL_UNROLL
  for (int k = 0; k < ITEMS; k++) {
    bits[k] = k < count ? bit_cast<RecodedBits<Key>>(keys[k]) : last;
    last = DESCENDING ? least(last, bits[k]) : greatest(last, bits[k]);
    has_negative_zero |= is_float<Key> && bits[k] == -1;
  }
  if (has_negative_zero) return sort_own(keys, count, [&](Key a, Key b) { return less(a, b); });
  KEEL_UNROLL
  for (int round = 0; round < 25; round++) {
    int run = 1 << round / 5, gap = 16 >> round % 5;
    KEEL_UNROLL
    for (int a = 0; a < ITEMS; a++) {
      int b = a + gap;
      if (gap > run || b >= ITEMS || bool(a & gap) == (gap == run) || a / (2 * run) != b / (2 * run)) continue;
      auto low = least(bits[a], bits[b]), high = greatest(bits[a], bits[b]);
      bits[a] = DESCENDING ? high : low, bits[b] = DESCENDING ? low : high;
    }
  }
  static_assert(ITEMS <= 32);
  KEEL_UNROLL
  for (int k = 0; k < ITEMS; k++) keys[k] = bit_cast<Key>(bits[k]);
}

// The block's threads form teams of `team`, a power of two. Each team sorts the first `count` items of
// its part of the tile. The tile must be visible to the block on entry, and is again on return.
template <class S, class T, class Less> KEEL_INLINE void sort_in_teams(T* tile, int team, int count, Less less) {
  constexpr int ITEMS = S::ROWS;
  int thread = thread_index(), own = thread * ITEMS, end = (thread & -team) * ITEMS + count;
  T items[ITEMS];
  KEEL_UNROLL
  for (int k = 0; k < ITEMS; k++) items[k] = tile[own + k];
  if (team > 1) sync_block();
  if (own < end) sort_own(items, end - own, less);
  int in_warp = least(team, 32);
  KEEL_NO_UNROLL
  for (int width = 1;; width *= 2) {  // Runs of `width` threads are sorted.
    // While warps merge at their own pace, a gap keeps each from reading the first item of the next.
    T* runs = tile + (width < in_warp ? warp_index() : 0);
    KEEL_UNROLL
    for (int k = 0; k < ITEMS; k++) runs[own + k] = items[k];
    if (width == team) break;
    width < 32 ? sync_warp() : sync_block();
    int first = (thread & -(2 * width)) * ITEMS;
    if (own < end)
      merge_own(items, runs, first, least(first + width * ITEMS, end), least(first + 2 * width * ITEMS, end), own - first, less);
    2 * width < in_warp ? sync_warp() : sync_block();
  }
  sync_block();
}

// The smallest team that can hold `count` items.
template <class S> KEEL_INLINE int team_for(int count) { return 1 << bit_length(greatest(count - 1, 0) / S::ROWS); }

// Fills the tile with source(0) to source(count - 1), with every load in flight at once.
template <class S, class T, class Source> KEEL_INLINE void fill_tile(T* tile, int count, Source source) {
  T items[S::ROWS];
  KEEL_UNROLL
  for (int k = 0; k < S::ROWS; k++)
    if (int i = thread_index() + k * S::THREADS; i < count) items[k] = source(i);
  KEEL_UNROLL
  for (int k = 0; k < S::ROWS; k++) tile[thread_index() + k * S::THREADS] = items[k];
  sync_block();
}

template <class S, class T, class Out> KEEL_INLINE void store_tile(const T* tile, int count, const Out& out, i64 first) {
  KEEL_UNROLL
  for (int k = 0; k < S::ROWS; k++)
    if (int i = thread_index() + k * S::THREADS; i < count) out.store(first + i, tile[i]);
}

// Sorts up to one tile of items from `first` on, into the same places of one of two outputs.
template <class S, class T, class In, class A, class B, class Less>
KEEL_INLINE void sort_tile(T* tile, const In& in, i64 first, int count, const A& a, const B& b, bool into_b, Less less) {
  fill_tile<S>(tile, count, [&](int i) { return in.load(first + i); });
  int team = team_for<S>(count);
  sort_in_teams<S>(tile, team, thread_index() < team ? count : 0, less);
  if (into_b) store_tile<S>(tile, count, b, first);
  else store_tile<S>(tile, count, a, first);
}

// The merge path by a whole warp, which tries 32 places at a time.
template <class Inputs> KEEL_INLINE i64 split_by_warp(const Inputs& inputs, i64 taken) {
  i64 low = inputs.fewest(taken), high = inputs.most(taken);
  while (low < high) {
    i64 step = (high - low + 31) >> 5, probe = low + lane_index() * step + step - 1;
    low += step * count_ones(ballot(probe < high && inputs.includes(taken, probe)));
    high = least(high, low + step - 1);
  }
  return low;
}

// Writes the tile of the merge that starts `taken` items in, at `first` in the output. `known` holds the
// merge path at this tile's start and end, or is null.
template <class S, class T, class Inputs, class Out>
KEEL_INLINE void merge_tile(T* tile, const Inputs& inputs, i64 taken, const i64* known, const Out& out, i64 first) {
  KEEL_SHARED i64 found[2];
  i64 all = inputs.a_count + inputs.b_count;
  int count = least<i64>(all - taken, S::TILE);
  i64 a_begin, a_end;
  if (known) {
    a_begin = known[0], a_end = known[1];
    if (taken + count == all) a_end = inputs.a_count;
  } else {
    if (warp_index() < 2) {
      i64 split = split_by_warp(inputs, taken + warp_index() * count);
      if (lane_index() == 0) found[warp_index()] = split;
    }
    sync_block();
    a_begin = found[0], a_end = found[1];
  }
  // Unsorted inputs, or a comparison that is no order, could give a path that leaves the inputs.
  a_end = greatest(least(a_end, least(a_begin + count, inputs.a_count)), greatest(a_begin, inputs.fewest(taken + count)));
  int from_a = a_end - a_begin;
  i64 b_shift = taken - a_end;
  fill_tile<S>(tile, count, [&](int i) { return i < from_a ? inputs.a.load(a_begin + i) : inputs.b.load(b_shift + i); });
  T items[S::ROWS];
  merge_own(items, tile, 0, from_a, count, thread_index() * S::ROWS, inputs.less);
  sync_block();
  KEEL_UNROLL
  for (int k = 0; k < S::ROWS; k++) tile[thread_index() * S::ROWS + k] = items[k];
  sync_block();
  store_tile<S>(tile, count, out, first);
}

}  // namespace keel::gpu
