// Python's round(x, digits): the nearest number with so many decimals, and of two the even one.
#pragma once
#include "keel/python.cuh"

namespace keel::py {

// It is exact up to 22.
KEEL_INLINE f64 power_of_ten(int exponent) {
  if (exponent > 22) return KEEL_MATH(pow)(10.0, f64(exponent));
  f64 power = 1;
  while (exponent--) power *= 10;
  return power;
}

// Scaling rounds, and so can make a tie of what is not one. A fused product tells the true side of each half.
KEEL_INLINE f64 to_decimals(f64 x, i64 digits) {
  if (digits > 323 || x - x != 0) return x;
  if (digits < -308) return x * 0;
  f64 scale = power_of_ten(digits < 0 ? -digits : digits > 22 ? 22 : digits);
  f64 more = digits > 22 ? power_of_ten(digits - 22) : 1, given = x * more;
  f64 whole = KEEL_MATH(rint)(digits < 0 ? given / scale : given * scale), size = KEEL_MATH(fabs)(whole);
  if (size >= 0x1p53) return x;
  if (size < 0x1p52) {
    f64 high = whole + 0.5, low = whole - 0.5;
    f64 above = digits < 0 ? KEEL_MATH(fma)(-high, scale, given) : KEEL_MATH(fma)(given, scale, -high);
    f64 below = digits < 0 ? KEEL_MATH(fma)(-low, scale, given) : KEEL_MATH(fma)(given, scale, -low);
    whole += (above > 0) - (below < 0);
  }
  return KEEL_MATH(copysign)(digits < 0 ? whole * scale : whole / scale / more, x);
}

KEEL_INLINE u64 to_decimals(u64 x, i64 digits) {
  if (digits < -19) return 0;
  u64 step = 1;
  for (; digits < 0; digits++) step *= 10;
  u64 steps = x / step, rest = x % step;
  return (steps + (rest > step - rest || (rest == step - rest && steps % 2))) * step;
}

KEEL_INLINE i64 to_decimals(i64 x, i64 digits) {
  u64 size = to_decimals(x < 0 ? -u64(x) : u64(x), digits);
  return i64(x < 0 ? -size : size);
}

}  // namespace keel::py
