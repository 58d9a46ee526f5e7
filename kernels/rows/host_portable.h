// Defines the row kernels' vectors and their few operations in plain C++, for any processor.

using Doubles = double __attribute__((vector_size(16)));
using Longs = i64 __attribute__((vector_size(16)));
using Ints = int __attribute__((vector_size(16)));

// Returns a bit for each element.
template <class Vector>
KENFLOW_INLINE u64 bits_at_least(Vector a, Vector b) {
  const auto passed = a >= b;
  u64 bits = 0;
  for (u64 lane = 0; lane < sizeof a / sizeof a[0]; ++lane) bits |= passed[lane] & (1 << lane);
  return bits;
}

// Takes `inside` where an element's bit is set.
KENFLOW_INLINE Doubles blend(u64 bits, Doubles inside, Doubles outside) {
  const Longs where{-i64(bits & 1), -i64(bits >> 1 & 1)};
  return Doubles((Longs(inside) & where) | (Longs(outside) & ~where));
}

// Both return `b` if `a` is NaN.
KENFLOW_INLINE Doubles larger(Doubles a, Doubles b) { return a > b ? a : b; }
KENFLOW_INLINE Doubles smaller(Doubles a, Doubles b) { return a < b ? a : b; }

KENFLOW_INLINE Doubles roots(Doubles a) { return Doubles{sqrt(a[0]), sqrt(a[1])}; }

KENFLOW_INLINE Ints gather(const int* table, Ints at) {
  return Ints{table[at[0]], table[at[1]], table[at[2]], table[at[3]]};
}

// Returns entries of a table of `size`, after which 32 more may be read.
KENFLOW_INLINE Ints look_up(const int* table, u64, Ints at) { return gather(table, at); }
KENFLOW_INLINE Doubles look_up(const double* table, u64, Longs at) {
  return Doubles{table[at[0]], table[at[1]]};
}

// Packs the bits under a mask into the low end of a word, and spreads them out again. Each takes
// six shifts, whose masks are worked out once (Warren, "Hacker's Delight", 7-4 and 7-5).
class BitPicker {
 public:
  explicit BitPicker(u64 mask) : mask_(mask) {
    u64 zeros_below = ~mask << 1;
    for (u32 stage = 0; stage < 6; ++stage) {
      u64 odd = zeros_below;
      for (u32 distance = 1; distance < 64; distance *= 2) odd ^= odd << distance;
      moving_[stage] = odd & mask;
      mask = (mask ^ moving_[stage]) | moving_[stage] >> (1 << stage);
      zeros_below &= ~odd;
    }
  }

  KENFLOW_INLINE u64 pack(u64 word) const {
    word &= mask_;
    for (u32 stage = 0; stage < 6; ++stage) {
      const u64 moved = word & moving_[stage];
      word = (word ^ moved) | moved >> (1 << stage);
    }
    return word;
  }

  KENFLOW_INLINE u64 spread(u64 word) const {
    for (u32 stage = 6; stage--;) {
      word = (word & ~moving_[stage]) | (word << (1 << stage) & moving_[stage]);
    }
    return word & mask_;
  }

 private:
  u64 mask_, moving_[6];
};
