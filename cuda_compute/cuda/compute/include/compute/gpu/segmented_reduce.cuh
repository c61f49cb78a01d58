// Segmented reduce, balanced for any mix of lengths.
//
// A block takes a batch of segments. A thread reduces a short one, from two lanes to a warp a medium one, and
// the block a long one. Segments that would hold the block up are cut into parts and posted to a list instead. A second
// kernel, which ends at once if there is no list, shares out the parts; whichever block finishes a segment's
// last part combines them. How a segment is cut depends only on its length, so the result does not depend
// on who reduces it. Traffic: one read.
#pragma once
#include "compute/gpu/gate.cuh"
#include "compute/gpu/reduce_staged.cuh"
#include "compute/result.cuh"
#include "compute/segment.cuh"

namespace keel::gpu {

// The longest segments that a thread and a warp take. Between those, a lane gets up to PER_LANE items.
template <int SHORT_, int PER_LANE_, int MEDIUM_> struct Tiers {
  static constexpr int SHORT = SHORT_, PER_LANE = PER_LANE_, MEDIUM = MEDIUM_;
  static constexpr int FEWEST_LANES = SHORT < PER_LANE ? 1 : SHORT < 2 * PER_LANE ? 2 : 4;
};

constexpr int PART_ITEMS = 32768, MAX_PARTS = 2048;
constexpr int BLOCK_BUDGET = 2 * PART_ITEMS;  // The items of long segments that a block keeps for itself.

KEEL_INLINE u32 warp_or(u32 bits) {
#if __CUDA_ARCH__ >= 800
  return __reduce_or_sync(~0u, bits);
#else
  return shuffle(warp_reduce(bits, [](u32 a, u32 b) { return a | b; }), 0);
#endif
}

// A long segment's parts: all but the last have the same power-of-two size.
struct Parts {
  Segment whole;
  int size_log;

  KEEL_INLINE explicit Parts(const Segment& segment)
      : whole(segment), size_log(bit_length(greatest<u32>((segment.length - 1) / MAX_PARTS, PART_ITEMS - 1))) {}
  KEEL_INLINE int count() const { return ((whole.length - 1) >> size_log) + 1; }
  KEEL_INLINE i64 begin(int part) const { return whole.begin + least(i64(part) << size_log, whole.length); }
};

struct PostedPart {
  i64 segment;  // Negative for a slot that a full list left unused.
  u32 part;
  u32 finished;  // In a segment's first slot: how many of its parts are done.
};

struct PartList {
  Gate gate;
  u64 posted;
  u32 taken, unused;
  // The slots follow, and then a partial result for each.
};

template <class S, class Tier, bool COMMUTES, class In, class Out, class Op, class Init, class Offsets> struct SegmentedReduce {
  using T = typename In::Value;
  In in;
  Out out;
  Op op;
  Init init;
  Offsets offsets;
  i64 segments, limit;
  u32 capacity;
  PartList* list;
  u64 key;

  KEEL_INLINE PostedPart* slots() const { return reinterpret_cast<PostedPart*>(list + 1); }

  KEEL_INLINE T reduce_part(const Segment& segment, int part) const {
    return reduce_by_block<S, COMMUTES>(in, op, Parts(segment).begin(part), Parts(segment).begin(part + 1));
  }

  KEEL_INLINE bool post(i64 index, int parts) const {
    list->gate.open_on_demand(key, [&] { list->posted = list->taken = 0; });
    u64 first = atomic_add(&list->posted, u64(parts));
    bool fits = first + parts <= capacity;
    for (u32 part = 0; part < u32(parts) && first + part < capacity; part++)
      slots()[first + part] = {fits ? index : -1, part, 0};
    fence();
    return fits;
  }

  // The whole block reduces one long segment, in the order that the second kernel would.
  KEEL_INLINE void reduce_long(i64 index, const Segment& segment) const {
    KEEL_SHARED T handed_over;
    Partials<S::THREADS> partials(Parts(segment).count());
    Total<T> own;
    KEEL_NO_UNROLL
    for (int part = 0; part < partials.count; part++) {
      T value = reduce_part(segment, part);
      if (partials.count == 1) {
        if (thread_index() == 0) store_total(out, index, init, op, value);
        return;
      }
      if (thread_index() == 0) handed_over = value;
      sync_block();
      if (thread_index() == part / partials.share) own.add(handed_over, op);
    }
    T total = partials.finish(own, op);
    if (thread_index() == 0) store_total(out, index, init, op, total);
  }

  // The size of a medium segment's team. Only a whole warp can keep the order.
  static KEEL_INLINE int lanes_for(i64 length) {
    if (length <= Tier::SHORT || length > Tier::MEDIUM) return 0;
    return COMMUTES ? 1 << least(bit_length(u32(length - 1) / Tier::PER_LANE), 5) : 32;
  }

  // A whole warp calls this. The first lane of each team gets its result.
  KEEL_INLINE T reduce_medium(i64 begin, int length, int lanes) const {
    if constexpr (COMMUTES) return reduce_by_lanes<S, Tier::FEWEST_LANES>(in, op, begin, length, lanes);
    else return reduce_in_order<S>(in, op, begin, begin + length);
  }

  // Each team takes one segment of the batch after another, if it is meant for a team of that size.
  KEEL_INLINE void reduce_in_teams(const Segment* batch, int count, i64 first, int lanes) const {
    int log = lowest_one(lanes);
    KEEL_NO_UNROLL
    for (int done = warp_index() * 32 >> log; done < count; done += S::THREADS >> log) {
      int k = done + (lane_index() >> log);
      Segment segment = batch[k];
      bool fits = lanes_for(segment.length) == lanes;
      if (!ballot(fits)) continue;
      T total = reduce_medium(segment.begin, fits ? segment.length : 0, lanes);
      if (fits && (lane_index() & (lanes - 1)) == 0) store_total(out, first + k, init, op, total);
    }
  }

  KEEL_INLINE void store_own(i64 index, const Total<T>& total) const {
    if (total.started) store_total(out, index, init, op, total.value);
    else store_empty(out, index, init);
  }

  // For batches of THREADS segments that are mostly short. Each thread has BYTES of shared memory.
  template <int BYTES> KEEL_INLINE void reduce_staged(bool may_post) const {
    using Staged = Staging<S, In, BYTES, Tier::SHORT>;
    bool is_done = false;
    if constexpr (Staged::FITS) {
      i64 first = i64(block_index()) * S::THREADS;
      int thread = thread_index(), last = block_index() + 1 < block_count() ? S::THREADS - 1 : u32(segments - 1) % S::THREADS;
      if (thread == S::THREADS - 1) S::read_ahead(offsets, first, segments, S::THREADS);
      auto ends = offsets.load(first + least(thread, last));
      using Offset = Choose<sizeof(get<0>(ends)) <= 4 && sizeof(get<1>(ends)) <= 4, int, i64>;
      Offset end = get<1>(ends), begin = thread > last ? end : Offset(get<0>(ends));
      Total<T> total;
      is_done = Staged::add(total, in, op, begin, end, limit);
      if (is_done && thread <= last) store_own(first + thread, total);
      if (!sync_block_any(!is_done)) return;
    }
    reduce_batch(S::THREADS, may_post, is_done);
  }

  KEEL_INLINE void reduce_batch(int batch, bool may_post, bool is_done = false) const {
    KEEL_SHARED Segment kept[S::THREADS];
    int thread = thread_index();
    i64 first = i64(block_index()) * batch;
    int count = least<i64>(segments - first, batch);
    S::read_ahead(offsets, first, segments, batch);
    bool has_own = thread < count && !is_done;
    Segment own = has_own ? Segment::at(offsets, first + thread, limit) : Segment{};
    KEEL_SHARED u32 of_warp[S::WARPS];
    constexpr u32 LONG = 64;
    u32 wanted = warp_or(own.length > Tier::MEDIUM ? LONG : lanes_for(own.length));  // A bit for each size of team.
    if (lane_index() == 0) of_warp[warp_index()] = wanted;
    kept[thread] = own;
    if (has_own && own.length <= Tier::SHORT) {
      Total<T> total;
      add_by_thread<S>(total, in, op, own.begin, own.end());
      store_own(first + thread, total);
    }
    sync_block();
    wanted = 0;
    KEEL_UNROLL
    for (u32 sizes : of_warp) wanted |= sizes;
    bool any_long = wanted & LONG;
    if (any_long && may_post) {
      own = kept[thread];  // Holding on to it would spill.
      bool is_long = own.length > Tier::MEDIUM;
      u32 all, size = is_long ? least<i64>(own.length, BLOCK_BUDGET + 1) : 0;
      u32 through = block_sum_before<S::THREADS>(size, all) + size;
      if (is_long && through > BLOCK_BUDGET && post(first + thread, Parts(own).count())) kept[thread].length = 0;
      sync_block();
    }
    KEEL_NO_UNROLL
    for (wanted &= ~LONG; wanted; wanted &= wanted - 1) reduce_in_teams(kept, count, first, wanted & -wanted);
    KEEL_NO_UNROLL
    for (int k = 0; any_long && k < count; k++)
      if (kept[k].length > Tier::MEDIUM) reduce_long(first + k, kept[k]);
  }

  // A batch of one has nothing to sort out, so its loads need not wait for a barrier.
  KEEL_INLINE void reduce_any_batch(int batch, bool may_post) const {
    if (batch == 1) {
      i64 index = block_index();
      Segment only = Segment::at(offsets, index, limit);
      bool by_warp = lanes_for(only.length) == 32;
      if (by_warp || (only.length > Tier::MEDIUM && only.length <= PART_ITEMS)) {
        if (by_warp && warp_index()) return;
        T total = by_warp ? reduce_medium(only.begin, only.length, 32) : reduce_by_block<S, COMMUTES>(in, op, only.begin, only.end());
        if (thread_index() == 0) store_total(out, index, init, op, total);
        return;
      }
    }
    reduce_batch(batch, may_post);
  }

  KEEL_INLINE void reduce_posted() const {
    if (!list->gate.is_open(key)) return;
    KEEL_SHARED u32 next;
    bool leads = thread_index() == 0;
    u32 posted = least<u64>(list->posted, capacity);
    T* results = reinterpret_cast<T*>(slots() + capacity);
    for (u32 slot = block_index(); slot < posted; slot = next) {
      i64 index = slots()[slot].segment;
      u32 part = slots()[slot].part;
      u32 after = leads ? block_count() + atomic_add(&list->taken, 1u) : 0;
      if (index >= 0) {
        Segment segment = Segment::at(offsets, index, limit);
        T value = reduce_part(segment, part);
        bool last = false;
        if (leads) {
          results[slot] = value;
          fence();
          last = atomic_add(&slots()[slot - part].finished, 1u) == u32(Parts(segment).count() - 1);
          fence();
        }
        if (sync_block_any(last)) {
          T total = Partials<S::THREADS>(Parts(segment).count()).combine(results + slot - part, op);
          if (leads) store_total(out, index, init, op, total);
        }
      }
      sync_block();
      if (leads) next = after;
      sync_block();
    }
    sync_block();  // Every thread has seen the gate open.
    if (leads) list->gate.leave(block_count());
  }
};

template <class S, class Tier, bool COMMUTES, class In, class Out, class Op, class Init, class Offsets>
KEEL_INLINE auto segmented_reduce(In in, Out out, Op op, Init init, Offsets offsets, i64 segments, i64 limit, u32 capacity,
                                  PartList* list, u64 key) {
  return SegmentedReduce<S, Tier, COMMUTES, In, Out, Op, Init, Offsets>{in, out, op, init, offsets, segments, limit, capacity, list, key};
}

}  // namespace keel::gpu
