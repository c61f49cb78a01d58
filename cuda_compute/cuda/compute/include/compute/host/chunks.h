// What the host algorithms share. They work in chunks of a fixed size, whatever the number of threads,
// so a float result does not depend on the machine's core count. Each returns null, or why it failed.
#pragma once
#include "compute/iterators.cuh"
#include "keel/threads.h"

#include <stdlib.h>

namespace keel::host {

using Failure = const char*;
constexpr Failure NO_MEMORY = "out of memory";

constexpr i64 CHUNK = 1 << 15;

template <class T> struct Buffer : Pointer<T> {
  explicit Buffer(i64 count) : Pointer<T>{static_cast<T*>(malloc(greatest<i64>(count, 1) * sizeof(T)))} {}
  Buffer(const Buffer&) = delete;
  ~Buffer() { free(this->data); }

  explicit operator bool() const { return this->data; }
  T& operator[](i64 i) const { return this->data[i]; }
  Pointer<T> pointer() const { return *this; }
};

// Threads are worth starting only for several chunks.
inline int threads_for(i64 n) { return n > 2 * CHUNK ? int(least<i64>(thread_count(), n / CHUNK)) : 1; }

// Calls body(begin, end) for each chunk.
template <class Body> void for_each_chunk(i64 n, Body body) {
  run_workers(divide_up(n, CHUNK), threads_for(n), [&](Tasks& chunks) {
    for (i64 chunk; chunks.next(chunk);) body(chunk * CHUNK, least((chunk + 1) * CHUNK, n));
  });
}

// Lets chunks take turns, in order, at a short step such as adding to a running total.
struct Turns {
  i64 current = 0;

  template <class Step> void take(i64 turn, Step step) {
    for (int spins = 0; __atomic_load_n(&current, __ATOMIC_ACQUIRE) != turn; spins++)
      if (spins > 1000) sched_yield();
    step();
    __atomic_store_n(&current, turn + 1, __ATOMIC_RELEASE);
  }
};

// Calls body(scratch, chunk, begin, count) for each chunk, with `room` items of the thread's own.
template <class T, class Body> Failure for_each_chunk_with(i64 room, i64 n, Body body) {
  int threads = threads_for(n), started = 0;
  Buffer<T> scratch(threads * room);
  if (!scratch) return NO_MEMORY;
  run_workers(divide_up(n, CHUNK), threads, [&](Tasks& chunks) {
    T* own = &scratch[__atomic_fetch_add(&started, 1, __ATOMIC_RELAXED) * room];
    for (i64 chunk; chunks.next(chunk);) body(own, chunk, chunk * CHUNK, least(CHUNK, n - chunk * CHUNK));
  });
  return nullptr;
}

template <class In, class Out> Failure transform(In in, Out out, i64 n) {
  for_each_chunk(n, [&](i64 begin, i64 end) {
    In from = in;  // Local copies, which no store can be thought to change.
    Out to = out;
    for (i64 i = begin; i < end; i++) to.store(i, from.load(i));
  });
  return nullptr;
}

}  // namespace keel::host
