// Runs GPU kernels on the host, with true block and warp sizes. Each GPU thread is a fiber, and a
// block's fibers share one host thread. A fiber runs until it reaches a barrier or a warp operation
// that others have yet to reach. Blocks start in order, several at a time, as they do on a GPU.
#pragma once
#include "keel/threads.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace keel::fibers {

constexpr u64 STACK_BYTES = 128 * 1024 - 192;  // Not a power of two: stack tops spread over cache sets.

#ifdef __x86_64__

// Saves the callee-saved registers on this stack and resumes another. Unlike swapcontext it makes
// no system call.
extern "C" void keel_switch_stack(void** save, void* resume) __attribute__((visibility("hidden")));
asm(R"(.pushsection .text
keel_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi); mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
.popsection)");

struct Context {
  void* stack_pointer;

  void prepare(char* stack, void (*entry)()) {
    void** top = reinterpret_cast<void**>(stack + STACK_BYTES);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(entry);
    stack_pointer = top - 8;
  }
  void switch_to(Context& other) { keel_switch_stack(&stack_pointer, other.stack_pointer); }
};

#else

struct Context {
  ucontext_t context;

  void prepare(char* stack, void (*entry)()) {
    getcontext(&context);
    context.uc_stack = {.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(&context, entry, 0);
  }
  void switch_to(Context& other) { swapcontext(&context, &other.context); }
};

#endif

// A meeting point of a warp or a block. Threads that have returned no longer count.
struct Barrier {
  int expected, arrived;
  u32 round;
  u32 votes[2];  // Of this round and the last: a fast thread may arrive again before a slow one reads.

  void release_if_complete() {
    if (arrived == expected) arrived = 0, votes[++round % 2] = 0;
  }
};

struct Fiber {
  Context context;
  const Barrier* awaited;
  u32 awaited_round;
  bool finished;

  bool can_run() const { return !finished && (!awaited || awaited->round != awaited_round); }
};

struct Warp {
  Barrier barrier;
  u32 offered[2][32];
};

struct Block {
  void (*kernel)(const void*);
  const void* arguments;
  u32 index, grid;
  int threads, running;
  char* shared;
  Context scheduler;
  Barrier barrier;
  Warp warps[32];
  Fiber fibers[1024];
};

static thread_local Block* block;

inline void yield() { block->fibers[block->running].context.switch_to(block->scheduler); }

// Waits for the barrier's other threads, and returns the OR of everyone's vote.
inline u32 meet(Barrier& barrier, u32 vote) {
  Fiber& self = block->fibers[block->running];
  u32 round = barrier.round;
  barrier.votes[round % 2] |= vote;
  barrier.arrived++;
  barrier.release_if_complete();
  self.awaited = &barrier, self.awaited_round = round;
  yield();
  self.awaited = nullptr;
  return barrier.votes[round % 2];
}

inline u32 exchange(u32 value, int source) {
  Warp& warp = block->warps[block->running / 32];
  u32* offered = warp.offered[warp.barrier.round % 2];
  offered[block->running % 32] = value;
  meet(warp.barrier, 0);
  return source >= 0 && source < 32 ? offered[source] : value;
}

inline void run_fiber() {
  block->kernel(block->arguments);
  block->fibers[block->running].finished = true;
  Barrier* barriers[] = {&block->barrier, &block->warps[block->running / 32].barrier};
  for (Barrier* barrier : barriers) barrier->expected--, barrier->release_if_complete();
  yield();
}

// Returns false if the block's threads wait for each other at different barriers. Odd blocks run
// their threads in reverse, which exposes code that relies on an order nobody promised.
inline bool run_block(Block& self, char* stacks) {
  self.barrier = {self.threads};
  for (int first = 0; first < self.threads; first += 32)
    self.warps[first / 32].barrier = {least(32, self.threads - first)};
  for (int thread = 0; thread < self.threads; thread++) {
    self.fibers[thread] = {};
    self.fibers[thread].context.prepare(stacks + thread * STACK_BYTES, run_fiber);
  }
  for (bool progress = true; progress;) {
    progress = false;
    for (int turn = 0; turn < self.threads; turn++) {
      self.running = self.index % 2 ? self.threads - 1 - turn : turn;
      if (!self.fibers[self.running].can_run()) continue;
      self.scheduler.switch_to(self.fibers[self.running].context);
      progress = true;
    }
  }
  return self.barrier.expected == 0;
}

// Returns null, or a message that says why the kernel could not finish.
inline const char* launch(void (*kernel)(const void*), const void* arguments, u32 grid, int threads,
                          u32 shared_bytes) {
  const char* failure = nullptr;
  host::run_workers(grid, greatest(host::thread_count(), 3), [&](host::Tasks& blocks) {
    u64 stack_bytes = divide_up<u64>(threads * STACK_BYTES, 4096) * 4096;
    u64 shared_room = divide_up<u64>(shared_bytes, 4096) * 4096;
    u64 bytes = stack_bytes + shared_room + sizeof(Block);
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
      __atomic_store_n(&failure, +"there is no memory for a block's stacks", __ATOMIC_RELAXED);
      return;
    }
    char* stacks = static_cast<char*>(memory);
    block = reinterpret_cast<Block*>(stacks + stack_bytes + shared_room);
    block->kernel = kernel, block->arguments = arguments;
    block->grid = grid, block->threads = threads, block->shared = stacks + stack_bytes;
    for (i64 index; blocks.next(index);) {
      block->index = u32(index);
      memset(block->shared, 0xa5, shared_bytes);  // A GPU does not clear it either.
      if (!run_block(*block, stacks))
        __atomic_store_n(&failure, +"threads of one block wait at different barriers", __ATOMIC_RELAXED);
    }
    munmap(memory, bytes);
  });
  return failure;
}

}  // namespace keel::fibers
