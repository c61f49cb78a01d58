// Segmented reduce, balanced for any mix of lengths.
//
// A block takes a batch of segments. A thread reduces a short one, a warp a medium one and the block a
// long one. Segments that would hold the block up are cut into parts and posted to a list instead. A second
// kernel, which is idle if there is no list, shares out the parts; whichever block finishes a segment's
// last part combines them. How a segment is cut depends only on its length, so the result does not depend
// on who reduces it. Traffic: one read.
#pragma once
#include "compute/gpu/gate.cuh"
#include "compute/gpu/reduce_range.cuh"
#include "compute/result.cuh"
#include "compute/segment.cuh"

namespace keel::gpu {

constexpr int SHORT_SEGMENT = 64, MEDIUM_SEGMENT = 1024, PART_ITEMS = 32768, MAX_PARTS = 2048;
constexpr int BLOCK_BUDGET = 2 * PART_ITEMS;  // The items of long segments that a block keeps for itself.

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

template <class S, bool COMMUTES, class In, class Out, class Op, class Init, class Offsets> struct SegmentedReduce {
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

  KEEL_INLINE void reduce_batch(int batch, bool may_post) const {
    KEEL_SHARED Segment kept[S::THREADS];
    int thread = thread_index();
    i64 first = i64(block_index()) * batch;
    int count = least<i64>(segments - first, batch);
    await_previous_kernel();
    S::read_ahead(offsets, first, segments, batch);
    if (batch == 1) {  // There is nothing to sort out, so the loads need not wait for a barrier.
      Segment only = Segment::at(offsets, first, limit);
      if (only.length > MEDIUM_SEGMENT && only.length <= PART_ITEMS) {
        admit_next_kernel();
        T total = reduce_by_block<S, COMMUTES>(in, op, only.begin, only.end());
        if (thread == 0) store_total(out, first, init, op, total);
        return;
      }
    }
    Segment own = thread < count ? Segment::at(offsets, first + thread, limit) : Segment{};
    bool is_short = own.length <= SHORT_SEGMENT, is_long = own.length > MEDIUM_SEGMENT;

    kept[thread] = own;
    bool any_longer = sync_block_any(!is_short);
    if (any_longer && may_post && sync_block_any(least<i64>(own.length, BLOCK_BUDGET + 1) * batch > BLOCK_BUDGET)) {
      u32 all, size = is_long ? least<i64>(own.length, BLOCK_BUDGET + 1) : 0;
      u32 through = block_sum_before<S::THREADS>(size, all) + size;
      if (is_long && through > BLOCK_BUDGET && post(first + thread, Parts(own).count())) kept[thread].length = 0;
      sync_block();
    }
    admit_next_kernel();

    if (thread < count && is_short) {
      if (own.length == 0) store_empty(out, first + thread, init);
      else store_total(out, first + thread, init, op, reduce_by_thread<S>(in, op, own.begin, own.end()));
    }
    if (!any_longer) return;
    KEEL_NO_UNROLL
    for (int k = warp_index(); k < count; k += S::WARPS) {
      Segment segment = kept[k];
      if (segment.length <= SHORT_SEGMENT || segment.length > MEDIUM_SEGMENT) continue;
      T total = reduce_by_warp<S, COMMUTES>(in, op, segment.begin, segment.end());
      if (lane_index() == 0) store_total(out, first + k, init, op, total);
    }
    KEEL_NO_UNROLL
    for (int k = 0; k < count; k++)
      if (kept[k].length > MEDIUM_SEGMENT) reduce_long(first + k, kept[k]);
  }

  KEEL_INLINE void reduce_posted() const { list->gate.serve(key, [&] { share_out_parts(); }); }

  KEEL_INLINE void share_out_parts() const {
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
  }
};

template <class S, bool COMMUTES, class In, class Out, class Op, class Init, class Offsets>
KEEL_INLINE auto segmented_reduce(In in, Out out, Op op, Init init, Offsets offsets, i64 segments, i64 limit, u32 capacity,
                                  PartList* list, u64 key) {
  return SegmentedReduce<S, COMMUTES, In, Out, Op, Init, Offsets>{in, out, op, init, offsets, segments, limit, capacity, list, key};
}

}  // namespace keel::gpu
