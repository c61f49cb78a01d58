// What every function of a Python kernel is given: where its thread is, and where to report a fault.
// The program defines keel::config ahead of this header: the block, the cluster, and what is checked.
#pragma once
#include "keel/atomic.cuh"

#define KEEL_THREAD_RANK keel::thread_rank_in_block()
#define KEEL_LIKELY(condition) __builtin_expect(bool(condition), true)
#if KEEL_GPU
#define KEEL_ASSUME(condition) __builtin_assume(condition)
#define KEEL_COLD __device__ __noinline__
#else
#define KEEL_ASSUME(condition) ((condition) ? void() : __builtin_unreachable())
#define KEEL_COLD __attribute__((cold, noinline))
#endif

namespace keel {

template <class T> KEEL_INLINE constexpr T along(int axis, T x, T y, T z) { return axis == 0 ? x : axis == 1 ? y : z; }
KEEL_INLINE constexpr u32 block_extent(int axis) { return along(axis, config::BLOCK_X, config::BLOCK_Y, config::BLOCK_Z); }
KEEL_INLINE constexpr u32 cluster_extent(int axis) {
  return along(axis, config::CLUSTER_X, config::CLUSTER_Y, config::CLUSTER_Z);
}
constexpr int BLOCK_THREADS = config::BLOCK_X * config::BLOCK_Y * config::BLOCK_Z;
constexpr int CLUSTER_BLOCKS = config::CLUSTER_X * config::CLUSTER_Y * config::CLUSTER_Z;

// Unless config::WIDE, every extent, byte stride and thread index is below this. Arithmetic stays 64-bit in
// meaning, but the compiler can then do most of it in 32 bits.
constexpr u32 NARROW = 1u << 30;

// See cuda.core.dispatch.LaunchPlan for the three words and for the record.
struct Launch {
  u64* record;
  u32 plan, dynamic_bytes;
  u64* grid_arrivals;
#if KEEL_GPU
  const char* tensor_maps;
#else
  u32 grid[3], block[3], thread[3];
#endif

  template <int COUNT> static KEEL_INLINE Launch from(const Words<COUNT>& words) {
    u64 both = words[COUNT - 2];
    return {words[COUNT - 3], u32(both >> 32), u32(both), words[COUNT - 1]};
  }
};

#if KEEL_GPU

template <int AXIS> KEEL_INLINE u32 raw_thread(const Launch&) { return along(AXIS, threadIdx.x, threadIdx.y, threadIdx.z); }
template <int AXIS> KEEL_INLINE u32 raw_block(const Launch&) { return along(AXIS, blockIdx.x, blockIdx.y, blockIdx.z); }
template <int AXIS> KEEL_INLINE u32 raw_grid(const Launch&) { return along(AXIS, gridDim.x, gridDim.y, gridDim.z); }

KEEL_INLINE int thread_rank_in_block() {
  return threadIdx.x + config::BLOCK_X * ((config::BLOCK_Y > 1 ? threadIdx.y : 0) +
                                          (config::BLOCK_Z > 1 ? config::BLOCK_Y * threadIdx.z : 0));
}

KEEL_INLINE char* shared_arena() {
  extern __shared__ __align__(128) char keel_arena[];
  return keel_arena;
}

// The record is across the bus, and millions of threads may fail at once: one in every 4 us gets to try.
KEEL_INLINE bool claim(u64* record) {
  static __device__ u64 latest;
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  u64 turn = now >> 12 << 16 ^ reinterpret_cast<u64>(record);
  if (atomic_load(&latest) == turn || atomicExch(&latest, turn) == turn) return false;
  return atomicCAS(record, 0ull, 1ull) == 0;
}

KEEL_INLINE void publish(u64* word, u64 value) {
  asm volatile("fence.acq_rel.sys;" ::: "memory");
  *static_cast<volatile u64*>(word) = value;
}

#else

template <int AXIS> u32 raw_thread(const Launch& launch) { return launch.thread[AXIS]; }
template <int AXIS> u32 raw_block(const Launch& launch) { return launch.block[AXIS]; }
template <int AXIS> u32 raw_grid(const Launch& launch) { return launch.grid[AXIS]; }

inline bool claim(u64* record) { return !atomic_load(record) && !compare_and_swap<u64>(record, 0, 1); }
inline void publish(u64* word, u64 value) { __atomic_store_n(word, value, __ATOMIC_RELEASE); }

#endif

template <class... Detail> KEEL_COLD void write_fault(u64* record, u32 plan, int site, Detail... detail) {
  if (!claim(record)) return;
  i64 details[] = {plan, site, i64(detail)...};
  KEEL_UNROLL
  for (int k = 0; k < least<int>(sizeof(details) / 8, 30); k++) record[2 + k] = details[k];
  u64* flag = record - record[1];
  publish(record, 2);
  if (KEEL_GPU) publish(flag, 1);
}

// Reports the first fault of a launch. The thread goes on, so that it still reaches its barriers.
template <class... Detail> KEEL_INLINE bool require(const Launch& launch, int site, bool holds, Detail... detail) {
  if (!config::CHECKED || KEEL_LIKELY(holds)) return true;
  write_fault(launch.record, launch.plan, site, detail...);
  return false;
}

template <int AXIS> KEEL_INLINE i64 thread_position(const Launch& launch) {
  u32 position = block_extent(AXIS) > 1 ? raw_thread<AXIS>(launch) : 0;
  KEEL_ASSUME(position < block_extent(AXIS));
  return position;
}

template <int AXIS> KEEL_INLINE i64 block_position(const Launch& launch) {
  u32 position = raw_block<AXIS>(launch);
  KEEL_ASSUME(config::WIDE || position < NARROW / block_extent(AXIS));
  return position;
}

template <int AXIS> KEEL_INLINE i64 grid_extent(const Launch& launch) { return raw_grid<AXIS>(launch); }

// A grid that follows from a 2-D array may have more rows of blocks than y allows, and FOLDED goes on along z.
template <int AXIS, bool FOLDED> KEEL_INLINE i64 global_position(const Launch& launch) {
  using Position = Choose<config::WIDE, u64, u32>;
  Position block = raw_block<AXIS>(launch);
  if (FOLDED) block += Position(raw_block<2>(launch)) * raw_grid<1>(launch);
  Position position = block * block_extent(AXIS) + Position(thread_position<AXIS>(launch));
  KEEL_ASSUME(position < (config::WIDE ? 1ull << 62 : FOLDED ? 2 * NARROW : NARROW));
  return position;
}

}  // namespace keel
