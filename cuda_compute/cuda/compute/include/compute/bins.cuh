// Which bin of a histogram a sample falls in. Each gives `count` for a sample that is in none.
#pragma once
#include "compute/order.cuh"

namespace keel {

// The edges are those of NumPy's linspace in Float, rounded to Edge. A product only finds the nearest, since it may
// round across one. It is an Estimate, which must hold `count` with bits to spare.
template <class Float, class Edge, class Estimate> struct EvenFloatBins {
  Float lower, upper, width;
  Estimate lift, scale;  // `lift` is a power of two that keeps the scale of a tiny range finite.
  u32 count;

  // A branch, or on a GPU a conversion to an integer, would show in the speed.
  KEEL_INLINE u32 operator()(Float sample) const {
    using Bits = Choose<sizeof(Estimate) == 4, u32, u64>;
    constexpr Estimate BIAS = sizeof(Estimate) == 4 ? 0x1p23 : 0x1p52;  // From here on, floats are integers.
    auto is_below = [&](Estimate edge) { return sample < Edge(Float(edge - BIAS) * width + lower); };
#if KEEL_GPU
    Estimate nearest = fma(fma(Estimate(sample), lift, -lower * lift), scale, BIAS);
    Bits biased = bit_cast<Bits>(nearest - (is_below(nearest) ? 1.0f : 0.0f));
#else
    Estimate nearest = (Estimate(sample) - lower) * lift * scale + BIAS;
    Bits biased = bit_cast<Bits>(nearest) - is_below(nearest);
#endif
    u32 bin = least(u32(biased - bit_cast<Bits>(BIAS)), count - 1);
    return (sample >= lower) & (sample < upper) ? bin : count;
  }
};

template <class Edge, class Estimate, class Float> KEEL_INLINE auto even_float_bins(u32 count, Float lower, Float upper) {
  Estimate span = Estimate(upper) - lower, lift = span < 0x1p-64f ? 0x1p64f : 1;
  return EvenFloatBins<Float, Edge, Estimate>{lower, upper, (upper - lower) / Float(count), lift, count / (span * lift), count};
}

// Exactly floor((sample - lower) * count / span), with no division. The host supplies count / span as
// `whole` plus `rest` / span, and `reciprocal` = floor(2^64 * rest / span).
struct EvenIntegerBins {
  u32 count;
  u64 lower, span, whole, rest, reciprocal;
  u64 first, accepted;  // The samples that count: [lower, lower + span), cut to their type's range.

  template <class T> KEEL_INLINE u32 operator()(T sample) const {
    u64 offset = u64(sample) - lower, bin = multiply_high(offset, reciprocal);
    if constexpr (sizeof(T) < 8) {
      if (span >> 32 == 0) bin += (bin + 1) * span <= offset * rest;
      else bin += not_above(bin + 1, offset);
    } else {
      bin += not_above(bin + 1, offset);
    }
    return u64(sample) - first < accepted ? u32(offset * whole + bin) : count;
  }

  // Whether bin * span <= offset * rest, in 128 bits. The estimate above is at most one too small.
  KEEL_INLINE bool not_above(u64 bin, u64 offset) const {
    u64 left = multiply_high(bin, span), right = multiply_high(offset, rest);
    return left < right || (left == right && bin * span <= offset * rest);
  }
};

// Bin k holds levels[k] <= sample < levels[k + 1].
template <class Levels, class Less> struct RangeBins {
  Levels levels;
  Less less;
  u32 count;

  template <class T> KEEL_INLINE u32 operator()(const T& sample) const {
    i64 above = bound<true>(levels, less, i64(count) + 1)(sample);
    return above == 0 ? count : u32(above - 1);
  }
};

template <class Levels, class Less> KEEL_INLINE auto range_bins(Levels levels, Less less, u32 count) {
  return RangeBins<Levels, Less>{levels, less, count};
}

}  // namespace keel
