// Select, unique and three-way partition, in one pass that keeps the items' order.
//
// Each warp packs its own items into its own part of shared memory, grouped by output, so nothing stays
// in registers while the block learns how many items precede it (lookback.cuh). The warps then copy
// their groups out with coalesced stores. Traffic: one read, and one write of what is kept.
#pragma once
#include "compute/filters.cuh"
#include "compute/gpu/lookback.cuh"
#include "compute/gpu/tile.cuh"

namespace keel::gpu {

// A count for each of the first COUNTED outputs. Whatever else there is follows from the position.
template <int COUNTED> struct Counts {
  i64 of[COUNTED];

  // Within a tile both counts travel in one word, 16 bits each.
  static KEEL_INLINE Counts unpack(u32 packed) {
    if constexpr (COUNTED == 1) return {{packed}};
    else return {{packed & 0xffff, packed >> 16}};
  }
  KEEL_INLINE Counts operator+(Counts other) const {
    KEEL_UNROLL
    for (int part = 0; part < COUNTED; part++) other.of[part] += of[part];
    return other;
  }
};

template <class T, class Out> KEEL_INLINE void copy_out(const T* staged, int count, const Bounded<Out>& to, i64 first) {
  count = greatest<i64>(least<i64>(count, to.capacity - first), 0);
  // Starting the warp on a multiple of 32 items keeps each store within whole sectors.
  int lead = first & 31;
#pragma unroll 4
  for (int k = lane_index() - lead; k < count; k += 32)
    if (k >= 0) to.out.store(first + k, staged[k]);
}

// `outs` is a tuple of one output, for an input of Maybe, or of three, for an input of Classified.
template <class S, class In, class... Outs, class CountOut>
KEEL_INLINE void compact(In in, Tuple<Outs...> outs, CountOut count_out, i64 n, u64* status, u64 key) {
  using T = decltype(In::Value::value);
  constexpr int PARTS = sizeof...(Outs), COUNTED = PARTS == 1 ? 1 : 2, ABSENT = 3;
  static_assert(S::TILE < 1 << 16);
  int lane = lane_index(), warp = warp_index();
  i64 base = i64(block_index()) * S::TILE, first = base + S::first_item();
  if (n == 0 && block_index() == 0 && thread_index() < COUNTED) count_out.store(thread_index(), 0);
  if (base >= n) return;
  S::read_ahead(in, base, n);

  auto& staged = dynamic_shared<T[S::WARPS][S::WARP_ITEMS]>();
  KEEL_SHARED u32 warp_counts[S::WARPS];
  KEEL_SHARED Counts<COUNTED> warp_starts[S::WARPS];

  Pack<T, S::V> items[S::ROWS];
  u32 parts[S::ROWS] = {};  // Two bits an item.
  auto take = [&](int row, int j, const typename In::Value& x, bool exists) {
    items[row].set(j, x.value);
    parts[row] |= u32(exists ? part_of(x) : ABSENT) << 2 * j;
  };
  if (base + S::TILE <= n && aligned<S::V>(in)) {
    decltype(fetch<S::V, true>(in, 0)) rows[S::ROWS];
    KEEL_UNROLL
    for (int row = 0; row < S::ROWS; row++) rows[row] = fetch<S::V, true>(in, first + row * S::ROW);
    KEEL_UNROLL
    for (int k = 0; k < S::ROWS * S::V; k++) take(k / S::V, k % S::V, item(in, rows[k / S::V], k % S::V), true);
  } else {
    int mine = least<i64>(n - first, S::TILE);
    KEEL_UNROLL
    for (int k = 0; k < S::ROWS * S::V; k++) {
      int offset = k / S::V * S::ROW + k % S::V;
      typename In::Value x = {};
      if (offset < mine) x = in.load(first + offset);
      take(k / S::V, k % S::V, x, offset < mine);
    }
  }

  // How many of the warp's items ahead of each vector go to outputs 0 and 1.
  u32 before[S::ROWS], in_warp = 0;
  KEEL_UNROLL
  for (int row = 0; row < S::ROWS; row++) {
    constexpr u32 LOW_BITS = 0x55555555u >> (32 - 2 * S::V);
    u32 low = parts[row] & LOW_BITS, high = parts[row] >> 1 & LOW_BITS;
    u32 own = S::V - count_ones(low | high) + (PARTS > 1 ? count_ones(low & ~high) << 16 : 0);
    u32 through = in_warp + warp_scan(own, Sum());
    before[row] = through - own;
    in_warp = shuffle(through, 31);
  }
  if (lane == 0) warp_counts[warp] = in_warp;
  sync_block();

  // Warp 0 stages last: its look-back matters to other blocks.
  if (warp == 0) {
    u32 own = warp_counts[lane % S::WARPS], through = warp_scan<S::WARPS>(own, Sum());
    auto total = Counts<COUNTED>::unpack(shuffle(through, S::WARPS - 1));
    auto prefix = LookBack<Counts<COUNTED>>{status, key, divide_up<u32>(n, S::TILE)}.before(total, Sum());
    if (block_index() == 0) prefix = {};
    if (lane < S::WARPS) warp_starts[lane] = prefix + Counts<COUNTED>::unpack(through - own);
    if (lane == 0 && base + S::TILE >= n) {
      KEEL_UNROLL
      for (int part = 0; part < COUNTED; part++) count_out.store(part, (prefix + total).of[part]);
    }
  }

  int firsts = in_warp & 0xffff, seconds = in_warp >> 16;
  KEEL_UNROLL
  for (int row = 0; row < S::ROWS; row++) {
    int to_first = before[row] & 0xffff, to_second = before[row] >> 16;
    int to_third = firsts + seconds + row * S::ROW + lane * S::V - to_first - to_second;
    to_second += firsts;
    KEEL_UNROLL
    for (int j = 0; j < S::V; j++) {
      int part = parts[row] >> 2 * j & 3;
      if constexpr (PARTS == 1) {
        if (part == 0) staged[warp][to_first++] = items[row].get(j);
      } else {  // Absent items come last, so they can join the third group and be left uncopied.
        staged[warp][part == 0 ? to_first++ : part == 1 ? to_second++ : to_third++] = items[row].get(j);
      }
    }
  }
  sync_block();

  Counts<COUNTED> starts = warp_starts[warp];
  copy_out(staged[warp], firsts, get<0>(outs), starts.of[0]);
  if constexpr (PARTS > 1) {
    i64 position = base + warp * S::WARP_ITEMS;
    int thirds = least<i64>(n - position, S::WARP_ITEMS) - firsts - seconds;
    copy_out(staged[warp] + firsts, seconds, get<1>(outs), starts.of[1]);
    copy_out(staged[warp] + firsts + seconds, thirds, get<2>(outs), position - starts.of[0] - starts.of[1]);
  }
}

}  // namespace keel::gpu
