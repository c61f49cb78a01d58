// Finds races on shared memory, on the host and with config::DEBUG only.
//
// Each byte remembers its last write and the last reads by two threads. Threads count the barriers that they
// pass, at three levels, and two accesses are ordered if a barrier that both threads take part in lies between
// them. An acquire or an mbarrier wait is taken to order all that came before it, which can hide a race but
// never invents one.
#pragma once
#include "keel/fibers.h"
#include "keel/kernel/launch.cuh"

namespace keel::races {

enum Level { WARP, BLOCK, CLUSTER };
enum Kind : u8 { UNTOUCHED, READ, WRITE, ATOMIC };

struct Access {
  u64 time;
  u32 barriers[3];
  int site;
  u16 thread;
  u8 block;
  Kind kind;
};

struct History { Access write, reads[2]; };

struct Notes {
  u32 barriers[1024][3];
  u64 acquired[32];  // By warp: the time up to which all accesses are ordered before it.
  History bytes[1];
};

static thread_local u64 clock;

inline u64 note_bytes(u32 shared_bytes) { return sizeof(Notes) + shared_bytes * sizeof(History); }
inline Notes& notes_of(fibers::Block* block) { return *reinterpret_cast<Notes*>(block->notes); }

inline void passed_barrier(Level level) {
  if constexpr (config::DEBUG)
    for (int inner = 0; inner <= level; inner++) notes_of(fibers::block).barriers[fibers::block->running][inner]++;
}

inline void acquired() {
  if constexpr (config::DEBUG && config::THREADS_MEET)
    notes_of(fibers::block).acquired[fibers::block->running / 32] = clock;
}

inline bool conflict(const Access& earlier, const Access& later) {
  if (earlier.kind == UNTOUCHED || (earlier.kind == later.kind && later.kind != WRITE)) return false;
  if (earlier.block == later.block && earlier.thread == later.thread) return false;
  Level level = earlier.block != later.block ? CLUSTER : earlier.thread / 32 != later.thread / 32 ? BLOCK : WARP;
  return earlier.barriers[level] == later.barriers[level] &&
         earlier.time > notes_of(fibers::block).acquired[later.thread / 32];
}

// The details of a race start with the complement of the site, which tells them from a bad index.
inline void check(const Launch& launch, const Access& earlier, const Access& later) {
  if (conflict(earlier, later))
    write_fault(launch.record, launch.plan, ~later.site, later.kind, later.thread, earlier.site, earlier.kind,
                earlier.thread);
}

inline void record(const Launch& launch, int site, Kind kind, const char* address, int size) {
  fibers::Block* own = fibers::block;
  u8 rank = own->index % CLUSTER_BLOCKS;
  const u32* passed = notes_of(own).barriers[own->running];
  Access access = {++clock, {passed[0], passed[1], passed[2]}, site, u16(own->running), rank, kind};
  for (fibers::Block* home = own - rank; home < own - rank + CLUSTER_BLOCKS; home++) {
    u64 offset = address - home->shared;
    for (int k = 0; k < size && offset < own->launch->shared_bytes; k++) {
      History& history = (&notes_of(home).bytes[0])[offset + k];
      check(launch, history.write, access);
      for (const Access& read : history.reads) check(launch, read, access);
      Access& latest = history.reads[0];
      if (kind == READ && (latest.thread != access.thread || latest.block != rank)) history.reads[1] = latest;
      (kind == READ ? latest : history.write) = access;
    }
  }
}

}  // namespace keel::races

// Addresses outside shared memory are ignored.
#define KEEL_ACCESS(launch, site, kind, address, size) \
  if constexpr (keel::config::DEBUG && keel::config::THREADS_MEET) \
  keel::races::record(launch, site, keel::races::kind, address, size)
