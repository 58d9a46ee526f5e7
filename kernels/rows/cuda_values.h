// Defines what a policy's generated code computes with: gates, and intervals of doubles. A GPU has
// an instruction for each direction of rounding, so an exact result stays exact at no cost.
#pragma once

#include "../device/portable.h"

namespace kenflow {

// A gate in 32 boxes, one to a bit.
struct Gate {
  u32 may_hold, may_fail;
};

KENFLOW_INLINE Gate gate_of(bool may_hold, bool may_fail) {
  return {may_hold ? ~0u : 0u, may_fail ? ~0u : 0u};
}
KENFLOW_INLINE Gate negation(Gate a) { return {a.may_fail, a.may_hold}; }
KENFLOW_INLINE Gate both(Gate a, Gate b) {
  return {a.may_hold & b.may_hold, a.may_fail | b.may_fail};
}
KENFLOW_INLINE Gate either(Gate a, Gate b) {
  return {a.may_hold | b.may_hold, a.may_fail & b.may_fail};
}

// An infinite end is open, so `low` is never +infinity and `high` is never -infinity.
struct alignas(16) Interval {
  double low, high;
};

KENFLOW_INLINE double infinity() { return __longlong_as_double(0x7ffll << 52); }
KENFLOW_INLINE Interval every_number() { return {-infinity(), infinity()}; }
KENFLOW_INLINE double below(double value) { return nextafter(value, -infinity()); }
KENFLOW_INLINE double above(double value) { return nextafter(value, infinity()); }

// Returns the numbers that a double may stand for. cuda_batch.py does the same for points.
KENFLOW_INLINE Interval widened(double value) {
  const bool is_itself = value == trunc(value) && fabs(value) <= 0x1p53;
  return is_itself ? Interval{value, value} : Interval{below(value), above(value)};
}

KENFLOW_INLINE Gate positive(Interval a) { return gate_of(a.high > 0, a.low <= 0); }
KENFLOW_INLINE Gate not_negative(Interval a) { return gate_of(a.high >= 0, a.low < 0); }

// The gate must be the same in all of its 32 boxes.
KENFLOW_INLINE Interval indicator(Gate a) {
  return {a.may_fail ? 0.0 : 1.0, a.may_hold ? 1.0 : 0.0};
}

KENFLOW_INLINE Interval add(Interval a, Interval b) {
  return {__dadd_rd(a.low, b.low), __dadd_ru(a.high, b.high)};
}

// Multiplies by a constant that is finite and not zero, which most factors are.
KENFLOW_INLINE Interval scale(Interval a, double factor) {
  return {__dmul_rd(factor > 0 ? a.low : a.high, factor),
          __dmul_ru(factor > 0 ? a.high : a.low, factor)};
}

KENFLOW_INLINE Interval hull(Interval a, Interval b) {
  return {fmin(a.low, b.low), fmax(a.high, b.high)};
}

KENFLOW_INLINE Interval product_of(double a, double b) {
  if (a == 0 || b == 0) return {0, 0};
  return {__dmul_rd(a, b), __dmul_ru(a, b)};
}

KENFLOW_SHARED_CODE Interval multiply(Interval a, Interval b) {
  return hull(hull(product_of(a.low, b.low), product_of(a.low, b.high)),
              hull(product_of(a.high, b.low), product_of(a.high, b.high)));
}

KENFLOW_SHARED_CODE Interval divide(Interval a, Interval b) {
  if (b.low <= 0 && b.high >= 0) return every_number();
  if (b.high < 0) a = {-a.high, -a.low}, b = {-b.high, -b.low};
  return {__ddiv_rd(a.low, a.low < 0 ? b.low : b.high),
          __ddiv_ru(a.high, a.high > 0 ? b.low : b.high)};
}

KENFLOW_INLINE Interval quotient(Interval a, Interval b) {
  const Interval exact = divide(a, b);
  return {trunc(exact.low), trunc(exact.high)};
}

KENFLOW_INLINE Interval minimum(Interval a, Interval b) {
  return {fmin(a.low, b.low), fmin(a.high, b.high)};
}
KENFLOW_INLINE Interval maximum(Interval a, Interval b) {
  return {fmax(a.low, b.low), fmax(a.high, b.high)};
}
KENFLOW_INLINE Interval magnitude(Interval a) {
  return {fmax(fmax(a.low, -a.high), 0.0), fmax(-a.low, a.high)};
}

KENFLOW_SHARED_CODE Interval square_root(Interval a) {
  if (a.low < 0) return every_number();
  return {__dsqrt_rd(a.low), __dsqrt_ru(a.high)};
}

// CUDA's `log` and `exp` are documented to be within one unit in the last place of the correctly
// rounded result, so two steps outward hold the true one.
KENFLOW_SHARED_CODE Interval logarithm(Interval a) {
  if (a.low <= 0) return every_number();
  return {a.low == 1 ? 0 : below(below(log(a.low))), a.high == 1 ? 0 : above(above(log(a.high)))};
}

KENFLOW_SHARED_CODE Interval exponential(Interval a) {
  return {a.low == 0 ? 1 : fmax(below(below(exp(a.low))), 0.0),
          a.high == 0 ? 1 : above(above(exp(a.high)))};
}

}  // namespace kenflow
