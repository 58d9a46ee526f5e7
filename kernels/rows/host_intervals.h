// Computes with a tile of intervals. The processor must be set to round upward.
//
// An interval keeps minus its low end, so that rounding upward is outward for both ends and the
// mode never changes (Lambov, "Interval arithmetic using SSE-2", 2008). No end is NaN, and neither
// number is ever minus infinity. A result is never one of its own operands.

constexpr u64 kVectors = kLanes / kDoubles;
constexpr double kInfinity = __builtin_inf();

struct Intervals {
  Doubles below[kVectors];  // minus the low end
  Doubles high[kVectors];

  KENFLOW_INLINE double low_end(u64 lane) const {
    return -reinterpret_cast<const double*>(below)[lane];
  }
  KENFLOW_INLINE double high_end(u64 lane) const {
    return reinterpret_cast<const double*>(high)[lane];
  }
  KENFLOW_INLINE void set(u64 lane, double from, double to) {
    reinterpret_cast<double*>(below)[lane] = -from;
    reinterpret_cast<double*>(high)[lane] = to;
  }
};

KENFLOW_INLINE Doubles all(double value) { return splat<Doubles>(value); }
KENFLOW_INLINE Doubles magnitude(Doubles value) { return Doubles(Longs(value) & INT64_MAX); }

// Negates in a way that the compiler cannot see through. It assumes rounding to nearest, and would
// turn (-a) * b into -(a * b), which rounds the other way.
class Negation {
 public:
  KENFLOW_INLINE Negation() {
    static const volatile i64 sign = INT64_MIN;
    signs_ = splat<Longs>(i64(sign));
  }
  KENFLOW_INLINE Doubles operator()(Doubles value) const { return Doubles(Longs(value) ^ signs_); }

 private:
  Longs signs_;
};

// Rounds a number that is not negative up to a whole one. All from 2^52 on are whole.
KENFLOW_INLINE Doubles ceiling(Doubles size) {
  return size < 0x1p52 ? (size + 0x1p52) - 0x1p52 : size;
}

// Returns the high end of what a cell stands for. An integer of 2^53 may have been rounded to it.
KENFLOW_INLINE Doubles widened(Doubles end) {
  const Doubles size = magnitude(end);
  const Doubles whole = size < 0x1p53 ? ceiling(size) : all(0);
  const Doubles above = larger(end + DBL_MIN, all(-DBL_MAX));
  return whole == size ? end : above;
}

inline void widen(Intervals& number) {
  for (u64 at = 0; at < kVectors; ++at) {
    number.below[at] = widened(number.below[at]);
    number.high[at] = widened(number.high[at]);
  }
}

inline void fill(Intervals& out, double low, double high) {
  for (u64 at = 0; at < kVectors; ++at) out.below[at] = all(-low), out.high[at] = all(high);
}

inline void indicate(Intervals& out, const Plane& may_hold, const Plane& may_fail) {
  for (u64 at = 0; at < kVectors; ++at) {
    out.below[at] = blend(bits_for(may_fail, at), all(0), all(-1));
    out.high[at] = blend(bits_for(may_hold, at), all(1), all(0));
  }
}

inline void shift(Intervals& out, const Intervals& a, double low, double high) {
  const Doubles below = Negation()(all(low));
  for (u64 at = 0; at < kVectors; ++at) {
    out.below[at] = a.below[at] + below;
    out.high[at] = a.high[at] + high;
  }
}

inline void scale(Intervals& out, const Intervals& a, double factor) {
  const Doubles *below = factor > 0 ? a.below : a.high, *high = factor > 0 ? a.high : a.below;
  const Doubles size = magnitude(all(factor));
  for (u64 at = 0; at < kVectors; ++at) {
    out.below[at] = below[at] * size;
    out.high[at] = high[at] * size;
  }
}

inline void add(Intervals& out, const Intervals& a, const Intervals& b) {
  for (u64 at = 0; at < kVectors; ++at) {
    out.below[at] = a.below[at] + b.below[at];
    out.high[at] = a.high[at] + b.high[at];
  }
}

// Zero times an open end is NaN, which is passed over: another of the four products then says as
// much, unless all of them are NaN.
KENFLOW_INLINE Doubles largest_product(Doubles a, Doubles b, Doubles c, Doubles d) {
  const Doubles most = larger(a, larger(b, larger(c, larger(d, all(-kInfinity)))));
  return most == -kInfinity ? all(0) : most;
}

inline void multiply(Intervals& out, const Intervals& a, const Intervals& b) {
  const Negation minus;
  for (u64 at = 0; at < kVectors; ++at) {
    const Doubles a_below = a.below[at], a_high = a.high[at];
    const Doubles b_below = b.below[at], b_high = b.high[at];
    const Doubles a_low = minus(a_below), a_above = minus(a_high);
    out.high[at] =
        largest_product(a_high * b_high, a_below * b_below, a_low * b_high, a_above * b_below);
    out.below[at] =
        largest_product(a_above * b_high, a_low * b_below, a_below * b_high, a_high * b_below);
  }
}

// Both operands are negated where the divisor is negative. Each end then needs one division.
inline void divide(Intervals& out, const Intervals& a, const Intervals& b) {
  const Negation minus;
  for (u64 at = 0; at < kVectors; ++at) {
    const auto is_negative = b.high[at] < 0;
    const Doubles below = is_negative ? a.high[at] : a.below[at];
    const Doubles high = is_negative ? a.below[at] : a.high[at];
    const Doubles least = minus(is_negative ? b.high[at] : b.below[at]);
    const Doubles most = is_negative ? b.below[at] : b.high[at];
    out.below[at] = least > 0 ? below / (below > 0 ? least : most) : all(kInfinity);
    out.high[at] = least > 0 ? high / (high > 0 ? least : most) : all(kInfinity);
  }
}

KENFLOW_INLINE Doubles truncated(Doubles value) {
  const Doubles size = magnitude(value), above = ceiling(size);
  const Doubles whole = above > size ? above - 1 : above;
  return Doubles(Longs(whole) | (Longs(value) & INT64_MIN));
}

inline void truncate(Intervals& number) {
  for (u64 at = 0; at < kVectors; ++at) {
    number.below[at] = truncated(number.below[at]);
    number.high[at] = truncated(number.high[at]);
  }
}

inline void least(Intervals& out, const Intervals& a, const Intervals& b) {
  for (u64 at = 0; at < kVectors; ++at) {
    out.below[at] = larger(a.below[at], b.below[at]);
    out.high[at] = smaller(a.high[at], b.high[at]);
  }
}

inline void greatest(Intervals& out, const Intervals& a, const Intervals& b) {
  for (u64 at = 0; at < kVectors; ++at) {
    out.below[at] = smaller(a.below[at], b.below[at]);
    out.high[at] = larger(a.high[at], b.high[at]);
  }
}

inline void absolute(Intervals& out, const Intervals& a) {
  for (u64 at = 0; at < kVectors; ++at) {
    out.below[at] = smaller(smaller(a.below[at], a.high[at]), all(0));
    out.high[at] = larger(a.below[at], a.high[at]);
  }
}

// A root that was rounded up is exact if its square is no more than the number.
inline void square_root(Intervals& out, const Intervals& a) {
  const Negation minus;
  for (u64 at = 0; at < kVectors; ++at) {
    const Doubles low = minus(a.below[at]), root = roots(magnitude(low));
    const Doubles below = root * root > low ? minus(root) + DBL_MIN : minus(root);
    out.below[at] = low < 0 ? all(kInfinity) : below;
    out.high[at] = low < 0 ? all(kInfinity) : roots(magnitude(a.high[at]));
  }
}

// Applies ln or exp, which both rise. C libraries keep within an ulp of them only when rounding to
// nearest, so that is set meanwhile, and each result is then moved outward by four ulps or more.
__attribute__((noinline)) inline void transcend(Intervals& out, const Intervals& a, bool is_ln) {
  const auto at = [&](double end) { return is_ln ? log(end) : exp(end); };
  const auto slack = [&](double end, double value) {
    return end == (is_ln ? 1 : 0) ? 0 : fabs(value) * 0x1p-49 + DBL_MIN;
  };
  fesetround(FE_TONEAREST);
  for (u64 lane = 0; lane < kLanes; ++lane) {
    const double low = a.low_end(lane), high = a.high_end(lane);
    if (is_ln && !(low > 0)) {
      out.set(lane, -kInfinity, kInfinity);
      continue;
    }
    const double from = at(low), to = high == low ? from : at(high);
    const double finite = from < DBL_MAX ? from : DBL_MAX, lowest = finite - slack(low, finite);
    out.set(lane, is_ln || lowest > 0 ? lowest : 0, to + slack(high, to));
  }
  fesetround(FE_UPWARD);
}
