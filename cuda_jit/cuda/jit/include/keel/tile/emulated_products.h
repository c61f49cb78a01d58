// ldmatrix, mma.sync and wgmma on the host. They follow the PTX manual's fragments and descriptors, and share
// nothing with the compiler's layouts, so a mistake in those gives a wrong product here as it would on a GPU.
#pragma once
#include "keel/tile/products.cuh"

namespace keel::tile {

// Bits 7 and up of an address pick the 16 bytes, in a row of 32, 64 or 128, that it is moved to.
inline u32 swizzled(u32 address, u32 row_bytes) { return address ^ (address >> 3 & (row_bytes - 16)); }

// The values of all 32 lanes. They last until the warp's next call but one.
template <class T> const T* from_all_lanes(const T& value) {
  static thread_local T offered[groups::WARPS][2][32];
  T* values = offered[warp_index()][fibers::block->warps[warp_index()].barrier.round % 2];
  values[lane_index()] = value;
  sync_warp();
  return values;
}

template <bool TRANSPOSED> Fragment load_matrices(const char* row) {
  const char* const* rows = from_all_lanes(reinterpret_cast<const char*>(aligned<const Vector<u32, 4>>(row)));
  int group = lane_index() / 4, member = lane_index() % 4;
  u16 items[8];
  for (int k = 0; k < 8; k++) {
    int matrix = k / 2, across = 2 * member + k % 2;
    items[k] = read<u16, true>(rows[8 * matrix + (TRANSPOSED ? across : group)] + 2 * (TRANSPOSED ? group : across));
  }
  sync_warp();  // No lane goes on to free the memory before all have read it.
  return bit_cast<Fragment>(items);
}

inline u32 round_to_tf32(u32 bits) { return (~bits & 0x7f800000 ? bits + 0x1000 : bits) & ~0x1fffu; }

// Item k along the summed axis, from the words that hold its two halves in each of a group's four lanes.
template <class T, class Word> f32 along_group(int k, Word word) {
  if constexpr (same<T, f32>) return bit_cast<f32>(word(k % 4, k / 4));
  else return widen(T{u16(word(k % 8 / 2, k / 8) >> k % 2 * 16)});
}

template <class T> f32 left_item(const Fragment* lanes, int row, int k) {
  return along_group<T>(k, [&](int member, int half) { return lanes[row % 8 * 4 + member].word[row / 8 + 2 * half]; });
}

template <class T> void warp_mma(f32* sums, const Fragment& a, const u32* b) {
  struct Both { Fragment a; u32 b[2]; };
  const Both* lanes = from_all_lanes(Both{a, {b[0], b[1]}});
  for (int n = 0; n < 4; n++) {
    int group = lane_index() / 4, column = lane_index() % 4 * 2 + n % 2;
    auto left = [&](int member, int half) { return lanes[4 * group + member].a.word[n / 2 + 2 * half]; };
    auto right = [&](int member, int half) { return lanes[4 * column + member].b[half]; };
    for (int k = 0; k < int(32 / sizeof(T)); k++) sums[n] += along_group<T>(k, left) * along_group<T>(k, right);
  }
}

// `position` is a row of the left operand or a column of the right one.
template <class T, bool TRANSPOSED> f32 described_item(u64 descriptor, u32 position, u32 k) {
  auto field = [&](int bit) { return u32(descriptor >> bit & 0x3fff) << 4; };
  u32 start = field(0), leading = field(16), stride = field(32), row_bytes = 256 >> (descriptor >> 62);
  u32 row = TRANSPOSED ? k : position, byte = 2 * (TRANSPOSED ? position : k);
  u32 address = row / 8 * stride + row % 8 * row_bytes + byte / row_bytes * leading + byte % row_bytes;
  return widen(read<T, true>(arena() + swizzled(start + address, row_bytes)));
}

template <class T, int COLUMNS, bool A_TRANSPOSED, bool B_TRANSPOSED> struct EmulatedWgmma {
  template <class Left> static void run(f32* sums, const Left& a, u64 b) {
    f32 left[2][16];
    const Left* lanes = from_all_lanes(a);
    for (int n = 0; n < 32; n++) {
      int row = lane_index() / 4 + n / 16 * 8, k = n % 16;
      if constexpr (same<Left, Fragment>) left[n / 16][k] = left_item<T>(lanes, row, k);
      else left[n / 16][k] = described_item<T, A_TRANSPOSED>(a, warp_index() % 4 * 16 + row, k);
    }
    for (int n = 0; n < COLUMNS / 4; n++) {
      for (int k = 0; k < 16; k++) {
        f32 right = described_item<T, B_TRANSPOSED>(b, n / 2 * 8 + lane_index() % 4 * 2 + n % 2, k);
        for (int half = 0; half < 2; half++) sums[n / 2 * 4 + 2 * half + n % 2] += left[half][k] * right;
      }
    }
  }
};

inline void pin(f32&) {}
inline void pin(u32&) {}
inline u32 shared_address(u32 offset) { return offset; }
inline void publish_to_hardware() {}
inline void open_products() {}
inline void commit_products() {}
template <int> void await_products() {}

}  // namespace keel::tile
