// Select, unique and three-way partition on the host. A thread sorts a chunk into one pile for each output,
// with no branch, takes its turn at the running counts, and copies the piles out.
#pragma once
#include "compute/filters.cuh"
#include "compute/host/chunks.h"

namespace keel::host {

template <class T, class Out> void copy_out(const T* pile, i64 count, Bounded<Out> to, i64 first) {
  for (i64 i = 0; i < least(count, to.capacity - first); i++) to.out.store(first + i, pile[i]);
}

template <class In, class... Outs, class CountOut> Failure compact(In in, Tuple<Outs...> outs, CountOut count_out, i64 n) {
  using T = decltype(In::Value::value);
  constexpr int PARTS = sizeof...(Outs);
  i64 room = least(n, CHUNK), running[PARTS] = {};
  Turns turns;
  Failure failure = for_each_chunk_with<T>(PARTS * room, n, [&](T* __restrict piles, i64 chunk, i64 begin, i64 count) {
    In from = in;
    i64 sizes[PARTS] = {}, starts[PARTS];
    for (i64 i = begin; i < begin + count; i++) {
      auto x = from.load(i);
      for (int part = 0; part < PARTS; part++) piles[part * room + sizes[part]] = x.value, sizes[part] += part_of(x) == part;
    }
    turns.take(chunk, [&] {
      for (int part = 0; part < PARTS; part++) starts[part] = running[part], running[part] += sizes[part];
    });
    copy_out(piles, sizes[0], get<0>(outs), starts[0]);
    if constexpr (PARTS > 1) {
      copy_out(piles + room, sizes[1], get<1>(outs), starts[1]);
      copy_out(piles + 2 * room, sizes[2], get<2>(outs), starts[2]);
    }
  });
  for (int part = 0; part < least(PARTS, 2) && !failure; part++) count_out.store(part, running[part]);
  return failure;
}

}  // namespace keel::host
