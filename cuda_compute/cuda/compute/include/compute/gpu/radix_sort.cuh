// Radix sort, least significant byte first, after Onesweep (Adinets and Merrill, 2022).
//
// One kernel counts every digit of every key. Then each digit takes one kernel: a block orders its tile by
// that digit in shared memory, learns by look-back how many keys of each digit precede it, and writes each
// digit's keys as one run. Traffic: one read, and then a read and a write for each digit.
//
// Ordering the tile is the costly step. The usual way finds the lanes that share a digit with eight
// ballots. Here a key takes its place with a single shared-memory atomic. That is stable only if lanes
// that collide are served in lane order, which hardware does but does not promise. So the block checks
// the order as it writes, and if it is wrong does the tile again with ballots; the second attempt writes
// the same places. Ballots also serve where one digit is common, since atomics would then queue.
#pragma once
#include "compute/gpu/tile.cuh"
#include "compute/order.cuh"

namespace keel::gpu {

constexpr int RADIX = 256;

// ---- Counting

// `starts` becomes, for each pass and digit, the position of the first key with that digit. It and
// `finished` must be zero at launch. Each counter has COPIES copies, to spread lanes over the banks.
template <class S, class Ranking, int COPIES, class In>
KEEL_INLINE void count_digits(In in, i64 n, int begin_bit, int bits, u64* starts, u32* finished) {
  constexpr int PASSES = Ranking::BITS / 8;
  using Bits = Choose<PASSES <= 4, u32, u64>;
  auto& counts = dynamic_shared<u32[PASSES * RADIX][COPIES]>();
  for (u32 k = thread_index(); k < PASSES * RADIX * COPIES; k += S::THREADS) counts[k / COPIES][k % COPIES] = 0;
  sync_block();
  Bits mask = ~Bits(0) >> (8 * sizeof(Bits) - greatest(bits, 1)) >> (bits == 0);
  for_each_item<S>(in, n, [&](const auto& key, i64) {
    Bits rank = Ranking::of(key) >> begin_bit & mask;
    KEEL_UNROLL
    for (int pass = 0; pass < PASSES; pass++)
      atomic_add(&counts[pass * RADIX + (rank >> 8 * pass & 255)][lane_index() % COPIES], 1u);
  });
  sync_block();
  for (int k = thread_index(); k < PASSES * RADIX; k += S::THREADS) {
    u32 count = 0;
    KEEL_UNROLL
    for (int copy = 0; copy < COPIES; copy++) count += counts[k][(copy + lane_index() / 2) % COPIES];
    if (count) atomic_add(starts + k, u64(count));
  }
  sync_block();
  bool last = false;
  if (thread_index() == 0) fence(), last = atomic_add(finished, 1u) == block_count() - 1, fence();
  if (!sync_block_any(last) || warp_index() >= PASSES) return;
  u64* own = starts + warp_index() * RADIX + lane_index() * 8;
  u64 values[8], sum = 0;
  KEEL_UNROLL
  for (int k = 0; k < 8; k++) sum += values[k] = atomic_load(own + k);
  u64 before = warp_scan(sum, Sum()) - sum;
  KEEL_UNROLL
  for (int k = 0; k < 8; k++) own[k] = before, before += values[k];
}

// ---- Look-back, one thread a digit

// A word is a 2-bit state and a 30-bit count. A pass leaves every word complete, and the next pass reads
// that state as empty, so one clearing serves all passes.
template <int WINDOW> struct DigitLookBack {
  static constexpr u32 COUNT = (1u << 30) - 1, EMPTY = 0, TOTAL = 1, PREFIX = 2;
  u32* word;
  u32 phase;  // The code for empty: 0 and 2 in alternate passes.

  KEEL_INLINE void publish(u32 count, u32 state) const { atomic_store(word, (state + phase) << 30 | count); }
  KEEL_INLINE u32 state_of(u32 seen) const { return ((seen >> 30) - phase) & 3; }

  KEEL_INLINE u32 before() const {
    u32 sum = 0;
    const u32* next = word - RADIX;
    for (int left = block_index(); left > 0; left -= WINDOW, next -= WINDOW * RADIX) {
      u32 seen[WINDOW];
      KEEL_UNROLL
      for (int k = 0; k < WINDOW; k++) seen[k] = k < left ? atomic_load(next - k * RADIX) : 0;
      KEEL_UNROLL
      for (int k = 0; k < WINDOW; k++) {  // Tile 0 publishes a prefix, so this ends before `left` does.
        while (state_of(seen[k]) == EMPTY) pause(20), seen[k] = atomic_load(next - k * RADIX);
        sum += seen[k] & COUNT;
        if (state_of(seen[k]) == PREFIX) return sum;
      }
    }
    return sum;
  }
};

// ---- One pass

// With DIRECT, the keys themselves are put in order in shared memory. That needs keys with no values,
// that are equal only if identical, so that the check can be made on the keys. Otherwise the keys stay as
// they came, and are gathered through `order`, a list of their places in the tile. The values follow through
// the same memory, which leaves room for a larger tile and so for longer runs.
template <class S, class Key, class Value, bool DIRECT> struct PassStorage {
  i64 targets[RADIX];  // Where a digit's keys go, less their place in the ordered tile.
  u32 cursors[S::WARPS][RADIX];
  u16 digit_starts[RADIX];
  union {
    Key keys[S::TILE];
    Value values[S::TILE];
  };
  u16 order[DIRECT ? 1 : S::TILE];
};

// The lanes whose digit equals this lane's.
KEEL_INLINE u32 same_digit(u32 digit) {
  u32 peers = ~0u;
  if (!ballot(digit != shuffle(digit, 0))) return peers;  // Earlier passes put a common key in runs.
  KEEL_UNROLL
  for (int bit = 0; bit < 8; bit++) {
    bool set = digit >> bit & 1;
    peers &= ballot(set) ^ (set ? 0u : ~0u);
  }
  return peers;
}

// Sorts the portion of keys from `first` on, of fewer than 2^30. `starts` are the digits' positions at
// the portion's start; its last tile leaves those of the next portion in `next_starts`. A block takes
// `tile` keys, which fill some or all of its warps.
template <class S, class Ranking, bool DIRECT, int WINDOW, class KeysIn, class KeysOut, class ValuesIn, class ValuesOut>
KEEL_INLINE void radix_pass(KeysIn keys_in, KeysOut keys_out, ValuesIn values_in, ValuesOut values_out, i64 n, i64 first,
                            int tile, int shift, u32 mask, const u64* starts, u64* next_starts, u32* status, u32 phase) {
  using Key = typename KeysIn::Value;
  using Value = typename ValuesIn::Value;
  using Bits = Choose<sizeof(Key) <= 4, u32, u64>;
  using LookBack = DigitLookBack<WINDOW>;
  constexpr int ITEMS = S::ROWS;
  constexpr bool HAS_VALUES = !same<Value, Nothing>;
  static_assert(S::V == 1 && S::THREADS >= RADIX && S::TILE <= 1 << 16);
  auto& shared = dynamic_shared<PassStorage<S, Key, Value, DIRECT>>();
  u32* cursors = shared.cursors[warp_index()];
  i64 base = first + i64(block_index()) * tile;
  if (base >= n) return;
  S::read_ahead(keys_in, base, n, tile);
  int count = least<i64>(n - base, tile);
  // The last warp with keys is padded with ones that sort last, and are never written.
  bool has_keys = warp_index() * S::WARP_ITEMS < count;
  u32 padding = divide_up(count, S::WARP_ITEMS) * S::WARP_ITEMS - count;
  auto digit_of = [&](Key key) { return u32(Ranking::of(key) >> shift) & mask; };

  KEEL_NO_UNROLL
  for (bool again = false;; again = true) {
    int thread = thread_index();
    asm volatile("" : "+r"(thread));  // Whatever the compiler hoisted out of this loop, it would spill.
    int lane = thread & 31, own = (thread >> 5) * S::WARP_ITEMS + lane;

    // Count each warp's digits.
    Key keys[ITEMS];
    Pack<u8, divide_up(ITEMS, 4) * 4> digits;
    auto own_digit = [&](int k) { return DIRECT ? digit_of(keys[k]) : u32(digits.get(k)); };
    KEEL_UNROLL
    for (int k = 0; k < RADIX; k += 32) cursors[k + lane] = 0;
    sync_warp();
    if (has_keys) {
      KEEL_UNROLL
      for (int k = 0; k < ITEMS; k++) {
        keys[k] = DIRECT ? Ranking::last_integer() : Key();
        if (32 * k < count - own) keys[k] = keys_in.load(base + own + 32 * k);
      }
      KEEL_UNROLL
      for (int k = 0; k < ITEMS; k++) {
        if constexpr (!DIRECT) {
          digits.set(k, 32 * k < count - own ? digit_of(keys[k]) : mask);
          shared.keys[own + 32 * k] = keys[k];
        }
        atomic_add(cursors + own_digit(k), 1u);
      }
      if constexpr (!DIRECT) digits.keep_packed();
    }
    sync_block();

    // Turn the counts into each warp's first place for each digit.
    LookBack look_back = {status + i64(block_index()) * RADIX + thread, phase};
    u32 of_digit = 0, all;
    if (thread < RADIX) {
      KEEL_UNROLL
      for (int warp = 0; warp < S::WARPS; warp++) of_digit += shared.cursors[warp][thread];
      if (u32(thread) == mask) of_digit -= padding;
      if (!again) look_back.publish(of_digit, block_index() ? LookBack::TOTAL : LookBack::PREFIX);
    }
    // Two counts ride above the sum: of digits that are common, and of digits that fill the tile.
    u32 marked = of_digit | u32(of_digit > S::TILE / 4) << 20 | u32(of_digit == u32(count)) << 24;
    u32 digit_start = block_sum_before<S::THREADS>(marked, all) & 0xfffff;
    bool uniform = all >> 24, use_ballots = all >> 20 || again;
    if (thread < RADIX) {
      u32 place = shared.digit_starts[thread] = digit_start;
      KEEL_UNROLL
      for (int warp = 0; warp < S::WARPS; warp++) {
        u32 of_warp = shared.cursors[warp][thread];
        shared.cursors[warp][thread] = place;
        place += of_warp;
      }
    }
    sync_block();

    // Order the tile.
    auto settle = [&](int k, u32 place) {
      if constexpr (DIRECT) shared.keys[place] = keys[k];
      else shared.order[place] = own + 32 * k;
    };
    if (has_keys && uniform) {
      KEEL_UNROLL
      for (int k = 0; k < ITEMS; k++) settle(k, own + 32 * k);
    } else if (has_keys && use_ballots) {
      KEEL_UNROLL
      for (int k = 0; k < ITEMS; k++) {
        u32 digit = own_digit(k), peers = same_digit(digit), place = cursors[digit];
        sync_warp();
        place += count_ones(peers & lanes_below());
        if (peers >> lane == 1) cursors[digit] = place + 1;
        settle(k, place);
        sync_warp();
      }
    } else if (has_keys) {
      constexpr int BATCH = 8;
      KEEL_UNROLL
      for (int first = 0; first < ITEMS; first += BATCH) {
        u32 places[BATCH];
        KEEL_UNROLL
        for (int k = first; k < least(first + BATCH, ITEMS); k++) {
          places[k - first] = atomic_add(cursors + own_digit(k), 1u);
          if (!KEEL_GPU) sync_warp();  // Fibers do not advance in step, and would always fail the check.
        }
        KEEL_UNROLL
        for (int k = first; k < least(first + BATCH, ITEMS); k++) settle(k, places[k - first]);
      }
    }

    Value values[ITEMS];
    if constexpr (HAS_VALUES) {
      KEEL_UNROLL
      for (int k = 0; k < ITEMS; k++) values[k] = 32 * k < count - own ? values_in.load(base + own + 32 * k) : Value();
    }

    if (thread < RADIX && !again) {
      i64 start = starts[thread];
      u32 before = look_back.before();
      if (block_index()) look_back.publish(before + of_digit, LookBack::PREFIX);
      shared.targets[thread] = start + before - digit_start;
      if (block_index() == block_count() - 1) next_starts[thread] = start + before + of_digit;
    }
    sync_block();

    // Write, and check that each item belongs after the one before it.
    bool disordered = false;
    int unsorted_bits = 8 * sizeof(Bits) - 8 - shift;
    KEEL_UNROLL
    for (int k = 0; k < ITEMS; k++) {
      int place = thread + k * S::THREADS, previous = k ? place - 1 : greatest(place - 1, 0);
      if (place >= count + int(padding)) break;
      if constexpr (DIRECT) {
        Key key = shared.keys[place];
        disordered |= Bits(Ranking::of(shared.keys[previous])) << unsorted_bits > Bits(Ranking::of(key)) << unsorted_bits;
        if (place < count) keys_out.store(shared.targets[digit_of(key)] + place, key);
        else disordered |= key != Ranking::last_integer();  // It tied with the padding on the digits so far.
      } else {
        u32 origin = shared.order[place];
        Key key = shared.keys[origin];
        u32 digit = origin < u32(count) ? digit_of(key) : mask;
        disordered |= shared.order[previous] > origin && shared.digit_starts[digit] != place;
        if constexpr (HAS_VALUES) digits.set(k, digit);
        if (place < count) keys_out.store(shared.targets[digit] + place, key);
      }
    }
    if (sync_block_any(disordered) && !use_ballots) continue;

    if constexpr (HAS_VALUES) {
      digits.keep_packed();
      KEEL_UNROLL
      for (int k = 0; k < ITEMS; k++) shared.values[own + 32 * k] = values[k];
      sync_block();
      KEEL_UNROLL
      for (int k = 0; k < ITEMS; k++)
        if (int place = thread + k * S::THREADS; place < count)
          values_out.store(shared.targets[digits.get(k)] + place, shared.values[shared.order[place]]);
    }
    return;
  }
}

// ---- The ends of an argsort's passes

// With no memory, each item is its own index.
struct IndexReader {
  using Value = u32;
  const u32* data;

  KEEL_INLINE u32 load(i64 i) const { return data ? data[i] : u32(i); }
};

struct IndexWriter {
  u32* data;
  bool widens;

  KEEL_INLINE void store(i64 i, u32 index) const {
    if (widens) reinterpret_cast<i64*>(data)[i] = index;
    else data[i] = index;
  }
};

template <class Out> struct UnlessLast {
  Out out;
  bool is_last;

  KEEL_INLINE void store(i64 i, const typename Out::Value& key) const {
    if (!is_last) out.store(i, key);
  }
};
template <class Out> KEEL_INLINE UnlessLast<Out> unless_last(Out out, bool is_last) { return {out, is_last}; }

}  // namespace keel::gpu
