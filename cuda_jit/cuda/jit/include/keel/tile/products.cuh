// Matrix products on the tensor cores. Sums stay in registers. A warp's mma.sync takes fragments, which ldmatrix
// fetches from shared memory. Four warps' wgmma reads shared memory itself, and runs on while the threads do.
#pragma once
#include "keel/kernel/copies.cuh"
#include "keel/tile/registers.cuh"

namespace keel::tile {

// A thread's part of 16 rows or columns of an operand, over 32 bytes of the axis that is summed.
struct Fragment { u32 word[4]; };

}  // namespace keel::tile

#if KEEL_GPU

namespace keel::tile {

template <bool TRANSPOSED> KEEL_INLINE Fragment load_matrices(const char* row) {
  Fragment f;
#define KEEL_LDMATRIX(suffix)                                                                 \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];"   \
               : "=r"(f.word[0]), "=r"(f.word[1]), "=r"(f.word[2]), "=r"(f.word[3])           \
               : "r"(copies::in_shared(row)) : "memory")
  if constexpr (TRANSPOSED) KEEL_LDMATRIX(".trans");
  else KEEL_LDMATRIX("");
#undef KEEL_LDMATRIX
  return f;
}

KEEL_INLINE u32 round_to_tf32(u32 bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(bit_cast<f32>(bits)));
  return bits;
}

template <class T> KEEL_INLINE void warp_mma(f32* sums, const Fragment& a, const u32* b) {
#define KEEL_MMA(shape, type)                                                                     \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                    \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                  \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                       \
               : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (same<T, f16>) KEEL_MMA("m16n8k16", "f16");
  else if constexpr (same<T, bf16>) KEEL_MMA("m16n8k16", "bf16");
  else KEEL_MMA("m16n8k8", "tf32");
#undef KEEL_MMA
}

// The compiler may not move a pinned register's other uses across this point.
KEEL_INLINE void pin(f32& value) { asm volatile("" : "+f"(value)::"memory"); }
KEEL_INLINE void pin(u32& value) { asm volatile("" : "+r"(value)::"memory"); }

KEEL_INLINE u32 shared_address(u32 offset) { return copies::in_shared(arena()) + offset; }

// Lets TMA and wgmma see what this thread has written to shared memory.
KEEL_INLINE void publish_to_hardware() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
KEEL_INLINE void open_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KEEL_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> KEEL_INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

}  // namespace keel::tile

#else
#include "keel/tile/emulated_products.h"
#endif

namespace keel::tile {

// The places that an operand's fragments come from. Each gives fragment number k of its source.
struct InRegisters {
  template <class T, int COUNT> static KEEL_INLINE Fragment get(const Held<T, COUNT>& held, int k) {
    Fragment fragment;
    copy_bytes(&fragment, held.item + k * (16 / sizeof(T)), 16);
    return fragment;
  }
};

template <bool TRANSPOSED, class Rows> struct InMatrices {
  static KEEL_INLINE Fragment get(u32 offset, int k) {
    return load_matrices<TRANSPOSED>(arena() + offset + Rows::at(k));
  }
};

template <class Where> struct InWords {  // ldmatrix cannot transpose 32-bit items.
  static KEEL_INLINE Fragment get(u32 offset, int k) {
    Fragment fragment;
    KEEL_UNROLL
    for (int w = 0; w < 4; w++) fragment.word[w] = read<u32, true>(arena() + offset + Where::at(4 * k + w));
    return fragment;
  }
};

template <class T> KEEL_INLINE Fragment rounded(Fragment fragment) {
  if constexpr (same<T, f32>) {
    KEEL_UNROLL
    for (int w = 0; w < 4; w++) fragment.word[w] = round_to_tf32(fragment.word[w]);
  }
  return fragment;
}

// A warp has ROWS by COLUMNS blocks of 16 by 16 sums, and takes STEPS fragments along the summed axis.
template <class T, int ROWS, int COLUMNS, int STEPS, class A, class B, class Left>
KEEL_INLINE auto multiply_by_warps(Held<f32, 8 * ROWS * COLUMNS> sums, const Left& a, u32 b) {
  KEEL_UNROLL
  for (int step = 0; step < STEPS; step++) {
    Fragment left[ROWS];
    KEEL_UNROLL
    for (int row = 0; row < ROWS; row++) left[row] = rounded<T>(A::get(a, step * ROWS + row));
    KEEL_UNROLL
    for (int column = 0; column < COLUMNS; column++) {
      Fragment right = rounded<T>(B::get(b, step * COLUMNS + column));
      KEEL_UNROLL
      for (int row = 0; row < ROWS; row++) {
        f32* block = sums.item + 8 * (row * COLUMNS + column);
        warp_mma<T>(block, left[row], right.word);
        warp_mma<T>(block + 4, left[row], right.word + 2);
      }
    }
  }
  return sums;
}

// wgmma's descriptor of an operand in panels whose rows have PANEL bytes. Groups of eight rows follow each other,
// and LEADING bytes lie between panels. `Starts` gives each instruction's first byte, before the swizzle.
template <u32 PANEL, u32 LEADING, class Starts> struct Described {
  static KEEL_INLINE u64 get(u32 offset, int k) {
    constexpr u32 MODE = PANEL == 128 ? 1 : PANEL == 64 ? 2 : 3, HIGH = MODE << 30 | 8 * PANEL >> 4;
    u32 low = (shared_address(offset) & 0x3ffff) >> 4 | LEADING >> 4 << 16;
    return u64(HIGH) << 32 | (low + (Starts::of(k) >> 4));
  }
};

// The shuffle tells the compiler that the result is the same in all lanes, and so can be in a uniform register.
template <class ByThread> KEEL_INLINE u32 group_offset() { return ByThread::of(shuffle(thread_index(), 0)); }

template <int COUNT> KEEL_INLINE void pin(Held<f32, COUNT>& sums) {
  KEEL_UNROLL
  for (int k = 0; k < COUNT; k++) pin(sums.item[k]);
}

template <int PENDING, int COUNT> KEEL_INLINE void settle(Held<f32, COUNT>& sums) {
  await_products<PENDING>();
  if constexpr (PENDING == 0) pin(sums);
}

// A group of four warps has ROWS blocks of 64 rows. With PENDING the product is still running on return.
template <class Instruction, int ROWS, int STEPS, int PENDING, class A, class B, int COUNT, class Left>
KEEL_INLINE auto multiply_by_groups(Held<f32, COUNT> sums, const Left& a, u32 b) {
  decltype(A::get(a, 0)) left[STEPS * ROWS];
  KEEL_UNROLL
  for (int k = 0; k < STEPS * ROWS; k++) {
    left[k] = A::get(a, k);
    if constexpr (same<A, InRegisters>) {
      KEEL_UNROLL
      for (int w = 0; w < 4; w++) pin(left[k].word[w]);
    }
  }
  if constexpr (PENDING == 0) pin(sums);
  open_products();
  KEEL_UNROLL
  for (int k = 0; k < STEPS * ROWS; k++)
    Instruction::run(sums.item + k % ROWS * (COUNT / ROWS), left[k], B::get(b, k / ROWS));
  commit_products();
  settle<PENDING>(sums);
  return sums;
}

}  // namespace keel::tile
