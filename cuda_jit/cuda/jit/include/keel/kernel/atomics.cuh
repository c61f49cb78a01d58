// Atomics on the items of views, with a scope and an order. Each is a relaxed operation between the fences that
// its order needs.
#pragma once
#include "keel/kernel/view.cuh"

namespace keel::atomics {

enum Scope { BLOCK, CLUSTER, DEVICE, SYSTEM };
enum Order { RELAXED, ACQUIRE, RELEASE, ACQ_REL, SEQ_CST };
enum Operation {
  ADD, MIN, MAX, AND, OR, XOR, EXCHANGE, COMPARE_EXCHANGE, LOAD, STORE,
  INCREMENT, DECREMENT, IF_LESS, IF_GREATER  // The last two are for floats.
};

// A NaN never wins MIN or MAX. IF_LESS and IF_GREATER neither store a NaN nor replace one.
template <Operation OPERATION, class T> KEEL_INLINE T combine(T old, T value) {
  if constexpr (is_half<T>) return cast<T>(combine<OPERATION>(widen(old), widen(value)));
  else if constexpr (OPERATION == ADD) return old + value;
  else if constexpr (OPERATION == MIN) return value < old || old != old ? value : old;
  else if constexpr (OPERATION == MAX) return value > old || old != old ? value : old;
  else if constexpr (OPERATION == IF_LESS) return value < old ? value : old;
  else if constexpr (OPERATION == IF_GREATER) return value > old ? value : old;
  else if constexpr (OPERATION == AND) return old & value;
  else if constexpr (OPERATION == OR) return old | value;
  else if constexpr (OPERATION == XOR) return old ^ value;
  else if constexpr (OPERATION == INCREMENT) return old >= value ? 0 : old + 1;
  else if constexpr (OPERATION == DECREMENT) return old == 0 || old > value ? value : old - 1;
  else return value;
}

#if KEEL_GPU

// There are no built-ins for a cluster, so that scope is widened to the device.
#define KEEL_SCOPED(name, ...)                                   \
  if constexpr (SCOPE == BLOCK) return name##_block(__VA_ARGS__); \
  else if constexpr (SCOPE == SYSTEM) return name##_system(__VA_ARGS__); \
  else return name(__VA_ARGS__)

#define KEEL_FENCE(scope)                                                        \
  if constexpr (ORDER == SEQ_CST) asm volatile("fence.sc." scope ";" ::: "memory"); \
  else asm volatile("fence.acq_rel." scope ";" ::: "memory")

template <Scope SCOPE, Order ORDER> KEEL_INLINE void fence() {
  if constexpr (SCOPE == BLOCK) { KEEL_FENCE("cta"); }
  else if constexpr (SCOPE == CLUSTER) { KEEL_FENCE("cluster"); }
  else if constexpr (SCOPE == DEVICE) { KEEL_FENCE("gpu"); }
  else { KEEL_FENCE("sys"); }
}

template <Scope SCOPE, class Bits> KEEL_INLINE Bits swap_if(Bits* address, Bits expected, Bits value) {
  if constexpr (sizeof(Bits) == 2) {
    Bits old;
    if constexpr (SCOPE == SYSTEM)
      asm volatile("atom.sys.cas.b16 %0, [%1], %2, %3;"
                   : "=h"(old) : "l"(address), "h"(expected), "h"(value) : "memory");
    else
      asm volatile("atom.cas.b16 %0, [%1], %2, %3;"
                   : "=h"(old) : "l"(address), "h"(expected), "h"(value) : "memory");
    return old;
  } else {
    KEEL_SCOPED(atomicCAS, address, expected, value);
  }
}

template <Operation OPERATION, class T>
constexpr bool is_native = OPERATION >= INCREMENT ? same<T, u32> : sizeof(T) >= 4 && (OPERATION == ADD || !is_float<T>);

template <Operation OPERATION, Scope SCOPE, class T> KEEL_INLINE T native(T* address, T value) {
  using Bits = Choose<is_float<T>, T, Unsigned<sizeof(T)>>;
  Bits* bits = reinterpret_cast<Bits*>(address);
  if constexpr (OPERATION == ADD) { KEEL_SCOPED(atomicAdd, bits, Bits(value)); }
  else if constexpr (OPERATION == MIN) { KEEL_SCOPED(atomicMin, address, value); }
  else if constexpr (OPERATION == MAX) { KEEL_SCOPED(atomicMax, address, value); }
  else if constexpr (OPERATION == AND) { KEEL_SCOPED(atomicAnd, bits, Bits(value)); }
  else if constexpr (OPERATION == OR) { KEEL_SCOPED(atomicOr, bits, Bits(value)); }
  else if constexpr (OPERATION == XOR) { KEEL_SCOPED(atomicXor, bits, Bits(value)); }
  else if constexpr (OPERATION == INCREMENT) { KEEL_SCOPED(atomicInc, bits, value); }
  else if constexpr (OPERATION == DECREMENT) { KEEL_SCOPED(atomicDec, bits, value); }
  else { KEEL_SCOPED(atomicExch, bits, Bits(value)); }
}
#undef KEEL_SCOPED
#undef KEEL_FENCE

template <class Bits> KEEL_INLINE Bits get(Bits* address) { return *static_cast<volatile Bits*>(address); }
template <class Bits> KEEL_INLINE void put(Bits* address, Bits value) { *static_cast<volatile Bits*>(address) = value; }
KEEL_INLINE void let_others_run() {}

#else

template <Scope, Order> void fence() {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  races::acquired();
}

template <Scope, class Bits> Bits swap_if(Bits* address, Bits expected, Bits value) {
  return compare_and_swap(address, expected, value);
}

template <Operation OPERATION, class T> constexpr bool is_native = OPERATION == ADD && !is_float<T>;
template <Operation, Scope, class T> T native(T* address, T value) { return atomic_add(address, value); }
template <class Bits> Bits get(Bits* address) { return atomic_load(address); }
template <class Bits> void put(Bits* address, Bits value) { atomic_store(address, value); }

// The thread may be waiting, in a loop, for another fiber.
inline void let_others_run() { fibers::yield(); }

#endif

template <Operation OPERATION, Scope SCOPE, class T> KEEL_INLINE T relaxed(T* address, T value, T expected) {
  using Bits = Unsigned<sizeof(T)>;
  Bits* bits = reinterpret_cast<Bits*>(address);
  if constexpr (OPERATION == LOAD) return bit_cast<T>(get(bits));
  else if constexpr (OPERATION == STORE) return put(bits, bit_cast<Bits>(value)), value;
  else if constexpr (OPERATION == COMPARE_EXCHANGE)
    return bit_cast<T>(swap_if<SCOPE>(bits, bit_cast<Bits>(expected), bit_cast<Bits>(value)));
  else if constexpr (is_native<OPERATION, T>) return native<OPERATION, SCOPE>(address, value);
  else {
    constexpr bool CHOOSES = OPERATION == MIN || OPERATION == MAX || OPERATION >= IF_LESS;
    for (Bits seen = get(bits);;) {
      Bits wanted = bit_cast<Bits>(combine<OPERATION>(bit_cast<T>(seen), value));
      Bits found = wanted == seen && CHOOSES ? seen : swap_if<SCOPE>(bits, seen, wanted);
      if (found == seen) return bit_cast<T>(seen);
      seen = found;
    }
  }
}

// Returns the item's earlier value.
template <Operation OPERATION, Scope SCOPE, Order ORDER, class T, int RANK, class... Index>
KEEL_INLINE T apply(const Launch& launch, int site, const View<T, RANK, true>& view, T value, T expected,
                    Index... index) {
  char* address;
  if (OPERATION == LOAD || OPERATION == EXCHANGE || OPERATION == COMPARE_EXCHANGE) let_others_run();
  if (!locate<~0u>(launch, site, view, address, index...)) return T{};
  if constexpr (ORDER >= RELEASE) fence<SCOPE, ORDER>();
  KEEL_ACCESS(launch, site, ATOMIC, address, sizeof(T));
  T old = relaxed<OPERATION, SCOPE>(reinterpret_cast<T*>(address), value, expected);
  if constexpr (ORDER != RELAXED && ORDER != RELEASE && OPERATION != STORE) fence<SCOPE, ACQ_REL>();
  return old;
}

}  // namespace keel::atomics
