// One segment of a segmented algorithm.
#pragma once
#include "keel/base.cuh"

namespace keel {

struct Segment {
  i64 begin, length;

  // `offsets` gives (start, end) pairs. Whatever lies outside the first `limit` items is cut off.
  template <class Offsets> static KEEL_INLINE Segment at(const Offsets& offsets, i64 index, i64 limit) {
    auto ends = offsets.load(index);
    i64 begin = greatest<i64>(get<0>(ends), 0), end = least<i64>(get<1>(ends), limit);
    return {begin, begin < end ? end - begin : 0};
  }

  KEEL_INLINE i64 end() const { return begin + length; }
};

}  // namespace keel
