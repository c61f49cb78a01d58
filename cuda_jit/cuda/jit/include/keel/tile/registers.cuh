// A tile as its threads hold it. Which item a register of a thread holds is a linear function, over GF(2), of the
// bits of the register's number and of the thread's. So is an item's swizzled place in shared memory. The compiler
// works those functions out (see _layout.py) and passes them as types; every loop here unrolls to constants.
#pragma once
#include "keel/kernel/groups.cuh"

namespace keel::tile {

template <class T, int COUNT> struct Held { T item[COUNT]; };

// WIDTH bits of a number, from bit FROM on, times UNIT.
template <int FROM, int WIDTH, u32 UNIT> struct Run {
  static constexpr u32 MASK = (1u << WIDTH) - 1, REACH = MASK * UNIT;
  static KEEL_INLINE constexpr u32 of(u32 x) { return (x >> FROM & MASK) * UNIT; }
};

template <class... Runs> struct Linear {
  static constexpr u32 REACH = (0u | ... | Runs::REACH);
  static KEEL_INLINE constexpr u32 of(u32 x) { return (0u ^ ... ^ Runs::of(x)); }
};

template <class ByRegister, class ByThread> struct Spread {
  using Registers = ByRegister;
  using Threads = ByThread;

  // Bits that no thread touches are added, which puts them in an instruction's immediate offset.
  static KEEL_INLINE u32 at(u32 k) {
    u32 own = Registers::of(k);
    return (Threads::of(thread_index()) ^ (own & Threads::REACH)) + (own & ~Threads::REACH);
  }
};

// COUNT items that move in one instruction.
template <class T, int COUNT> struct alignas(sizeof(T) * COUNT) Vector {
  static constexpr int BYTES = sizeof(T) * COUNT;
  Unsigned<(BYTES < 4 ? BYTES : 4)> word[(BYTES + 3) / 4];

  static KEEL_INLINE Vector of(const T* items) {
    Vector vector;
    copy_bytes(&vector, items, BYTES);
    return vector;
  }
  KEEL_INLINE void unpack(T* items) const { copy_bytes(items, this, BYTES); }
};

// A GPU faults on an address that is not aligned, so the host does too.
template <class V, class Byte> KEEL_INLINE V* aligned(Byte* address) {
#if !KEEL_GPU
  if (reinterpret_cast<u64>(address) % alignof(V)) __builtin_trap();
#endif
  return reinterpret_cast<V*>(address);
}

KEEL_INLINE char* arena() {
#if KEEL_GPU
  extern __shared__ __align__(1024) char keel_tile_arena[];  // The hardware swizzles absolute addresses.
  return keel_tile_arena;
#else
  return shared_arena();
#endif
}

template <class T, int COUNT> KEEL_INLINE Held<T, COUNT> full(T value) {
  Held<T, COUNT> out;
  KEEL_UNROLL
  for (int k = 0; k < COUNT; k++) out.item[k] = value;
  return out;
}

template <class T, int COUNT, class Where> KEEL_INLINE Held<T, COUNT> positions() {
  Held<T, COUNT> out;
  KEEL_UNROLL
  for (int k = 0; k < COUNT; k++) out.item[k] = cast<T>(i32(Where::at(k)));
  return out;
}

template <class T> KEEL_INLINE T item_of(const T& scalar, int) { return scalar; }
template <class T, int COUNT> KEEL_INLINE T item_of(const Held<T, COUNT>& held, int k) { return held.item[k]; }

template <class T, int COUNT, class F, class... Operand>
KEEL_INLINE Held<T, COUNT> map(F function, const Operand&... operand) {
  Held<T, COUNT> out;
  KEEL_UNROLL
  for (int k = 0; k < COUNT; k++) out.item[k] = function(item_of(operand, k)...);
  return out;
}

// From sm_80, one instruction rounds two float32 items to 16 bits.
template <class To, class From, int COUNT> KEEL_INLINE Held<To, COUNT> convert(const Held<From, COUNT>& in) {
  Held<To, COUNT> out;
#if __CUDA_ARCH__ >= 800
  if constexpr (is_half<To> && same<From, f32> && COUNT > 1) {
    KEEL_UNROLL
    for (int k = 0; k < COUNT; k += 2) {
      u32 pair;
      f32 low = in.item[k], high = in.item[k + 1];
      if constexpr (same<To, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
      else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
      copy_bytes(out.item + k, &pair, 4);
    }
    return out;
  }
#endif
  KEEL_UNROLL
  for (int k = 0; k < COUNT; k++) out.item[k] = cast<To>(in.item[k]);
  return out;
}

// NumPy's maximum and minimum, in which NaN wins.
template <bool LARGER> KEEL_INLINE f32 extreme(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (LARGER) asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  else asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return b != b || (LARGER ? b > a : b < a) ? b : a;
#endif
}

// Reorders, repeats or drops registers, which costs no instruction.
template <int COUNT, class Source, int FIRST, class T, int GIVEN>
KEEL_INLINE Held<T, COUNT> pick(const Held<T, GIVEN>& in) {
  Held<T, COUNT> out;
  KEEL_UNROLL
  for (int k = 0; k < COUNT; k++) out.item[k] = in.item[Source::of(k) + FIRST];
  return out;
}

// What the lane whose number differs by the bit LANE holds.
template <int LANE, class T, int COUNT> KEEL_INLINE Held<T, COUNT> from_lane(const Held<T, COUNT>& in) {
  auto pieces = Pieces<Held<T, COUNT>>::of(in);
  KEEL_UNROLL
  for (int k = 0; k < pieces.COUNT; k++) pieces.piece[k] = groups::shuffle_piece_xor(pieces.piece[k], LANE);
  return pieces.value();
}

// Exchanges the roles of the top bit of a register's number and of the bit LANE of a lane's.
template <int LANE, class T, int COUNT> KEEL_INLINE Held<T, COUNT> trade(const Held<T, COUNT>& in) {
  using Half = Held<T, COUNT / 2>;
  auto halves = bit_cast<Held<Half, 2>>(in);
  auto low = Pieces<Half>::of(halves.item[0]), high = Pieces<Half>::of(halves.item[1]);
  bool upper = thread_index() & LANE;
  KEEL_UNROLL
  for (int k = 0; k < low.COUNT; k++) {
    u32 got = groups::shuffle_piece_xor(upper ? low.piece[k] : high.piece[k], LANE);
    low.piece[k] = upper ? got : low.piece[k];
    high.piece[k] = upper ? high.piece[k] : got;
  }
  return bit_cast<Held<T, COUNT>>(Held<Half, 2>{{low.value(), high.value()}});
}

// A step of a scan: items whose register or thread has a bit of the masks take in what comes before them.
template <u32 REGISTERS, u32 THREADS, class F, class T, int COUNT>
KEEL_INLINE Held<T, COUNT> extend(F combine, const Held<T, COUNT>& before, Held<T, COUNT> own) {
  KEEL_UNROLL
  for (int k = 0; k < COUNT; k++)
    if ((k & REGISTERS) || (thread_index() & THREADS)) own.item[k] = combine(before.item[k], own.item[k]);
  return own;
}

// Two threads that differ by the bit THREAD both combine their items, the lower thread's first.
template <u32 THREAD, class F, class T, int COUNT>
KEEL_INLINE Held<T, COUNT> merge(F combine, const Held<T, COUNT>& other, Held<T, COUNT> own) {
  bool upper = thread_index() & THREAD;
  KEEL_UNROLL
  for (int k = 0; k < COUNT; k++)
    own.item[k] = combine(upper ? other.item[k] : own.item[k], upper ? own.item[k] : other.item[k]);
  return own;
}

// To and from shared memory. Threads with a bit of COPIES hold what another thread does, and write nothing.
template <int WIDTH, class Where, u32 COPIES, class T, int COUNT>
KEEL_INLINE void put(u32 offset, const Held<T, COUNT>& in) {
  if (thread_index() & COPIES) return;
  KEEL_UNROLL
  for (int k = 0; k < COUNT; k += WIDTH)
    *aligned<Vector<T, WIDTH>>(arena() + offset + Where::at(k)) = Vector<T, WIDTH>::of(in.item + k);
}

template <class T, int COUNT, int WIDTH, class Where, u32 FLIP> KEEL_INLINE Held<T, COUNT> take(u32 offset) {
  Held<T, COUNT> out;
  KEEL_UNROLL
  for (int k = 0; k < COUNT; k += WIDTH) {
    auto vector = *aligned<const Vector<T, WIDTH>>(arena() + offset + (Where::at(k) ^ FLIP));
    vector.unpack(out.item + k);
  }
  return out;
}

}  // namespace keel::tile
