// Segmented sort, balanced for any mix of lengths.
//
// A block takes a batch of segments and sorts those that fit in a tile, as many at a time as will fit: each
// gets a team of 1, 2, 4 ... threads. A longer segment is posted as a list of tiles. Later kernels share
// those out over the whole grid, to sort them and then to merge them pass by pass. A kernel that finds
// nothing to do returns at once. Traffic: one read and one write, and that again for each merge pass.
#pragma once
#include "compute/gpu/block_sort.cuh"
#include "compute/segment.cuh"

namespace keel::gpu {

struct PostedTile {
  Segment segment;
  i64 index;  // Of the tile in its segment.
};

struct TileList {
  u32 count;
  u32 passes;  // The bit for each number of merge passes that some segment needs.
  u64 unused;

  KEEL_INLINE PostedTile* tiles() { return reinterpret_cast<PostedTile*>(this + 1); }
};

template <class S> KEEL_INLINE int merge_passes(const Segment& segment) { return bit_length((segment.length - 1) / S::TILE); }

// The list must be empty at launch, unless no segment can be longer than a tile.
template <class S, class In, class Out, class Less, class Offsets>
KEEL_INLINE void sort_short_segments(In in, Out out, Less less, Offsets offsets, i64 segments, i64 n, int batch,
                                     TileList* list, u32 capacity) {
  using T = typename In::Value;
  constexpr int SIZES = 11, LONG = SIZES - 1;  // Teams of 2^size threads; then the long segments.
  static_assert(S::THREADS <= 256);
  KEEL_SHARED SortTile<S, T> tile;
  KEEL_SHARED Segment all[S::THREADS];
  KEEL_SHARED u8 members[SIZES][S::THREADS];
  KEEL_SHARED u32 counts[SIZES], first_slot;
  int thread = thread_index();
  i64 index = i64(block_index()) * batch + thread;
  Segment own = thread < batch && index < segments ? Segment::at(offsets, index, n) : Segment{};
  all[thread] = own;
  if (thread < SIZES) counts[thread] = 0;
  sync_block();
  if (own.length) {
    int size = own.length > S::TILE ? LONG : bit_length(u32(own.length - 1) / S::ROWS);
    members[size][atomic_add(counts + size, 1u)] = thread;
  }
  sync_block();

  for (u32 k = 0; k < counts[LONG]; k++) {
    Segment segment = all[members[LONG][k]];
    u32 tiles = divide_up<i64>(segment.length, S::TILE);
    if (thread == 0) first_slot = atomic_add(&list->count, tiles), atomic_or(&list->passes, 1u << merge_passes<S>(segment));
    sync_block();
    // Only segments that overlap can overflow the list.
    for (u32 i = thread; i < tiles && u64(first_slot) + i < capacity; i += S::THREADS) list->tiles()[first_slot + i] = {segment, i};
    sync_block();
  }

  KEEL_NO_UNROLL
  for (int size = 0; 1 << size <= S::THREADS; size++) {
    KEEL_NO_UNROLL
    for (u32 done = 0; done < counts[size]; done += S::THREADS >> size) {
      auto of_team = [&](u32 team) { return done + team < counts[size] ? all[members[size][done + team]] : Segment{}; };
      // Calls visit(k, position) for the k-th of this thread's coalesced places in the tile, if it is in use.
      auto for_each_place = [&](auto visit) {
        KEEL_UNROLL
        for (int k = 0; k < S::ROWS; k++) {
          u32 place = thread + k * S::THREADS, team = place / S::ROWS >> size;
          Segment segment = of_team(team);
          if (int offset = place - (team << size) * S::ROWS; offset < int(segment.length)) visit(k, segment.begin + offset);
        }
      };
      T items[S::ROWS];
      for_each_place([&](int k, i64 position) { items[k] = in.load(position); });
      KEEL_UNROLL
      for (int k = 0; k < S::ROWS; k++) tile[thread + k * S::THREADS] = items[k];
      sync_block();
      sort_in_teams<S>(tile, 1 << size, of_team(thread >> size).length, less);
      for_each_place([&](int k, i64 position) { out.store(position, tile[thread + k * S::THREADS]); });
      sync_block();
    }
  }
}

// A segment that needs an odd number of passes starts in the spare buffer, so that it ends in the output.
template <class S, class In, class Out, class Spare, class Less>
KEEL_INLINE void sort_posted_tiles(In in, Out out, Spare spare, Less less, TileList* list, u32 capacity) {
  KEEL_SHARED SortTile<S, typename In::Value> tile;
  for (u32 slot = block_index(); slot < least(list->count, capacity); slot += block_count()) {
    auto [segment, index] = list->tiles()[slot];
    int count = least<i64>(segment.length - index * S::TILE, S::TILE);
    sort_tile<S>(tile, in, segment.begin + index * S::TILE, count, out, spare, merge_passes<S>(segment) % 2, less);
    sync_block();
  }
}

// Does, for every segment that has one, the pass after which `remaining` more are left.
template <class S, class In, class Out, class Less>
KEEL_INLINE void merge_posted_tiles(In in, Out out, Less less, TileList* list, u32 capacity, int remaining) {
  KEEL_SHARED SortTile<S, typename In::Value> tile;
  if (list->passes >> remaining <= 1) return;
  for (u32 slot = block_index(); slot < least(list->count, capacity); slot += block_count()) {
    auto [segment, index] = list->tiles()[slot];
    int pass = merge_passes<S>(segment) - 1 - remaining;
    if (pass < 0) continue;
    i64 first = segment.begin + (index & -(2ll << pass)) * S::TILE, position = segment.begin + index * S::TILE;
    auto inputs = neighbouring_runs(in, first, i64(S::TILE) << pass, segment.end(), less);
    merge_tile<S>(tile, inputs, position - first, nullptr, out, position);
    sync_block();
  }
}

}  // namespace keel::gpu
