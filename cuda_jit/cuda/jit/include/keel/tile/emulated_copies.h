// TMA and cp.async on the host. A TMA copy lands at once, and its barrier counts its bytes. A cp.async copy spoils
// its target at once and lands only when it is waited for. So a slot that is filled or read too soon shows.
#pragma once
#include "keel/kernel/copies.cuh"
#include "keel/tile/emulated_products.h"

namespace keel::tile {

inline u32& awaited_bytes(char* barrier) { return *reinterpret_cast<u32*>(barrier + copies::BARRIER_BYTES - 4); }
static_assert(sizeof(fibers::Barrier) + 4 <= copies::BARRIER_BYTES);

inline bool is_elected() { return sync_warp(), lane_index() == 0; }
inline void arrive_expecting(char* barrier, u32 bytes) { awaited_bytes(barrier) = bytes; }

template <int, int HEIGHT, int PANEL, class T, int RANK>
void copy_box(const Launch&, char* to, const View<T, RANK, true>& array, const i32* at, char* barrier) {
  for (int row = 0; row < HEIGHT; row++) {
    for (int column = 0; column < int(PANEL / sizeof(T)); column++) {
      const char* from = array.data;
      bool inside = true;
      for (int k = 0; k < RANK; k++) {
        i64 position = at[k] + (k == 0 ? column : k == 1 ? row : 0);
        inside &= u64(position) < u64(array.shape[RANK - 1 - k]);
        from += position * array.strides[RANK - 1 - k] * array.UNIT;
      }
      u32 address = to - arena() + row * PANEL + column * sizeof(T);
      write<T, true>(arena() + swizzled(address, PANEL), inside ? read<T, true>(from) : T{});
    }
  }
  if (!(awaited_bytes(barrier) -= HEIGHT * PANEL)) copies::arrive(barrier);
}

// For each 16 bytes of shared memory, the copy that is on its way there.
struct Chunk { const char* from; u32 bytes, group, thread_plus_one; };
static thread_local Chunk chunks[config::SHARED_BYTES / 16 + 1];
static thread_local u32 chunk_groups[BLOCK_THREADS];

inline void copy_chunk(char* to, const char* from, u32 bytes) {
  chunks[(to - arena()) / 16] = {from, bytes, chunk_groups[thread_index()], u32(thread_index() + 1)};
  memset(to, 0xff, 16);
}
inline void commit_chunks() { chunk_groups[thread_index()]++; }

template <int PENDING> void await_chunks() {
  u32 thread = thread_index(), groups = chunk_groups[thread];
  for (Chunk& chunk : chunks) {
    if (chunk.thread_plus_one != thread + 1 || groups - chunk.group <= PENDING) continue;
    char* to = arena() + 16 * (&chunk - chunks);
    memset(to, 0, 16), copy_bytes(to, chunk.from, chunk.bytes);
    chunk = {};
  }
}

}  // namespace keel::tile
