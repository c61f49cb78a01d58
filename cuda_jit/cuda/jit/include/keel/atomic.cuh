// Relaxed atomics on global and shared memory, visible to the whole device, and the fence that
// orders them with ordinary accesses.
#pragma once
#include "keel/numbers.cuh"

namespace keel {

#if KEEL_GPU

template <class T> KEEL_INLINE T atomic_add(T* address, T value) {
  if constexpr (same<T, i64>) return atomicAdd(reinterpret_cast<u64*>(address), u64(value));
  else return atomicAdd(address, value);
}
template <class T> KEEL_INLINE T atomic_or(T* address, T value) { return atomicOr(address, value); }
template <class T> KEEL_INLINE T compare_and_swap(T* address, T expected, T value) {
  return atomicCAS(address, expected, value);
}

// These loads and stores are for global memory only.
KEEL_INLINE u32 atomic_load(const u32* address) {
  u32 value;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}
KEEL_INLINE u64 atomic_load(const u64* address) {
  u64 value;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}
// Orders later accesses as a load and a fence do, but does not wait for the thread's earlier ones.
KEEL_INLINE u64 atomic_acquire(const u64* address) {
  u64 value;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}
KEEL_INLINE void atomic_store(u32* address, u32 value) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}
KEEL_INLINE void atomic_store(u64* address, u64 value) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}
// `high` arrives intact even if `low` holds a struct's padding. Joined by a shift, it may not: ptxas drops the
// mask of an undefined byte, and the rest of that register then spills into the upper half.
KEEL_INLINE void atomic_store_halves(u64* address, u32 low, u32 high) {
  asm volatile("{ .reg .b64 both; mov.b64 both, {%1, %2}; st.relaxed.gpu.global.u64 [%0], both; }"
               ::"l"(address), "r"(low), "r"(high) : "memory");
}

KEEL_INLINE void fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

#else

template <class T> KEEL_INLINE T atomic_load(const T* address) {
  T value;
  __atomic_load(address, &value, __ATOMIC_RELAXED);
  return value;
}
KEEL_INLINE u64 atomic_acquire(const u64* address) { return __atomic_load_n(address, __ATOMIC_ACQUIRE); }
template <class T> KEEL_INLINE void atomic_store(T* address, T value) {
  __atomic_store(address, &value, __ATOMIC_RELAXED);
}
KEEL_INLINE void atomic_store_halves(u64* address, u32 low, u32 high) { atomic_store(address, u64(high) << 32 | low); }
template <class T> KEEL_INLINE T compare_and_swap(T* address, T expected, T value) {
  __atomic_compare_exchange(address, &expected, &value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
template <class T> KEEL_INLINE T atomic_add(T* address, T value) {
  if constexpr (is_float<T>) {
    T seen = atomic_load(address), sum;
    do sum = seen + value;
    while (!__atomic_compare_exchange(address, &seen, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return seen;
  } else {
    return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
  }
}
template <class T> KEEL_INLINE T atomic_or(T* address, T value) {
  return __atomic_fetch_or(address, value, __ATOMIC_RELAXED);
}

KEEL_INLINE void fence() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }

#endif

template <class A, class T, class... Index> KEEL_INLINE T atomic_add_at(const A& array, T value, Index... index) {
  return atomic_add(reinterpret_cast<T*>(array.address(index...)), value);
}

}  // namespace keel
