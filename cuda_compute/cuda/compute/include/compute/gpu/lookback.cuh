// The combined value of all earlier tiles, found in a single pass and in a fixed order.
//
// This is decoupled look-back (Merrill and Garland, 2016) on two levels. Tiles form groups of 32. Every
// tile publishes its total. The last tile of a group publishes the group's total, and later the prefix
// through that group. A tile then reads, at once, the totals before it in its own group and the last 32
// groups. It combines the first by a fixed tree, and the second one by one from the latest known prefix.
// That is the same sequence of operations whichever prefix it finds, so floats give the same bits on
// every run. A window of 1,024 tiles is also more than a GPU has in flight: nobody walks further back.
//
// A tile waits only for earlier tiles, which have already started. In a large grid each 32 bits of a value share
// a 64-bit word with their own flag, so a value of any size needs no fence, and an earlier launch clears the words.
// A small grid saves that launch: it is given a key, and posts each total to a mailbox of every tile that needs it.
#pragma once
#include "compute/gpu/mailbox.cuh"
#include "keel/collective.cuh"

namespace keel::gpu {

template <class T> struct LookBack {
  static constexpr int WORDS = Pieces<T>::COUNT;
  static constexpr int INBOX = 32 + 8;  // A tile's mailboxes: for the tiles of its group, and for the groups.
  enum Flag : u32 { EMPTY, TOTAL, PREFIX };

  u64* slots;  // One for each block of the grid, then one for each group. With a key, an inbox for each block.
  u64 key;
  u32 tiles;  // The blocks that have items, which matters only with a key.

  KEEL_INLINE Mailbox<T>* mailbox(u32 tile, int sender) const {
    return reinterpret_cast<Mailbox<T>*>(slots) + (tile * INBOX + sender);
  }

  // Posts lane 0's value to the tiles after this one, up to `end`.
  KEEL_INLINE void mail(const T& value, int sender, u32 end) const {
    KEEL_SHARED Pieces<T> settled;
    if (lane_index() == 0) settled = Pieces<T>::of(value);
    sync_warp();
    KEEL_NO_UNROLL
    for (u32 tile = block_index() + 1 + lane_index(); tile < end; tile += 32) mailbox(tile, sender)->post_settled(settled, key);
    sync_warp();
  }

  // The warp polls in step. With `receive`, where each lane has its own loop, a small grid takes up to 1 us longer.
  KEEL_INLINE void collect(T& value, int sender, bool is_due) const {
    Mailbox<T>* box = mailbox(block_index(), sender);
    for (bool waits = is_due; ballot(waits);) {
      if (waits) waits = !box->peek(value, key);
      if (waits) pause(20);
    }
    if (is_due) box->spoil();
  }

  static KEEL_INLINE void publish(u64* slot, const T& value, Flag flag) {
    auto pieces = Pieces<T>::of(value);
    KEEL_UNROLL
    for (int k = 0; k < WORDS; k++) atomic_store_halves(slot + k, pieces.piece[k], flag);
  }

  // A slot that is only partly written reads as empty.
  static KEEL_INLINE u32 peek(const u64* slot, T& value) {
    u64 words[WORDS];
    KEEL_UNROLL
    for (int k = 0; k < WORDS; k++) words[k] = atomic_load(slot + k);
    Pieces<T> pieces;
    u32 flag = words[0] >> 32;
    KEEL_UNROLL
    for (int k = 0; k < WORDS; k++) {
      pieces.piece[k] = u32(words[k]);
      if (words[k] >> 32 != flag) flag = EMPTY;
    }
    value = pieces.value();
    return flag;
  }

  // One whole warp calls this with the block's total. Every lane gets the result; block 0 has none.
  template <class Op> KEEL_INLINE T before(const T& total, Op op) const {
    if (block_count() == 1) return total;
    int lane = lane_index(), place = block_index() % 32, group = block_index() / 32;
    u64* own_tiles = slots + i64(group) * 32 * WORDS;
    u64* own_group = slots + (i64(divide_up(block_count(), 32u)) * 32 + group) * WORDS;
    const u64* watched_group = own_group - (lane + 1) * WORDS;
    bool closes_group = !key && place == 31 && lane == 0;

    T of_tile = total, of_group = total;
    u32 tile_flag = lane < place ? EMPTY : TOTAL, group_flag = EMPTY;
    if (key) {
      mail(total, place, least<u32>(tiles, 32 * group + 32));
      collect(of_tile, lane, lane < place);
    } else {
      if (lane == 0) publish(own_tiles + place * WORDS, total, TOTAL);
      while (true) {
        if (tile_flag == EMPTY) tile_flag = peek(own_tiles + lane * WORDS, of_tile);
        if (lane < group && group_flag == EMPTY) group_flag = peek(watched_group, of_group);
        if (!ballot(tile_flag == EMPTY)) break;
        pause(20);
      }
    }
    T through_tile = warp_scan(of_tile, op, place + 1);
    T within = shuffle(through_tile, place - 1), group_total = shuffle(through_tile, 31);
    if (key && place == 31) mail(group_total, 32 + group, tiles);
    if (closes_group) publish(own_group, group_total, group ? TOTAL : PREFIX);
    if (group == 0) return within;

    int nearest = group - 1;  // The lane that watches the latest group whose prefix is known.
    if (key) {
      collect(of_group, 32 + nearest - lane, lane < group);
    } else {
      while (true) {
        nearest = lowest_one(ballot(group_flag == PREFIX));
        if (nearest >= 0 && !ballot(lane < nearest && group_flag == EMPTY)) break;
        pause(20);
        if (nearest < 0 ? lane < group : lane < nearest && group_flag == EMPTY) group_flag = peek(watched_group, of_group);
      }
    }
    T prefix = shuffle(of_group, nearest);
#pragma unroll 4
    while (nearest--) prefix = op(prefix, shuffle(of_group, nearest));
    if (closes_group) publish(own_group, op(prefix, group_total), PREFIX);
    return place ? op(prefix, within) : prefix;
  }
};

}  // namespace keel::gpu
