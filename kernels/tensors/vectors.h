// Defines SIMD vectors of kVectorBytes, and their operations. Included once per instruction set.

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));
using Words = u64 __attribute__((vector_size(kVectorBytes)));
using Integers = u32 __attribute__((vector_size(kVectorBytes)));
using Halves = u16 __attribute__((vector_size(kVectorBytes / 2)));

constexpr u64 kFloatLanes = kVectorBytes / sizeof(float);
constexpr u64 kDoubleLanes = kVectorBytes / sizeof(double);

template <class Vector, class Element>
KENFLOW_INLINE Vector splat(Element value) {
  return value - Vector{};
}

template <class Vector, class Element>
KENFLOW_INLINE Vector load(const Element* from) {
  Vector vector;
  memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class Vector, class Element>
KENFLOW_INLINE void store(Element* to, Vector vector) {
  memcpy(to, &vector, sizeof vector);
}

// At most `count` elements, and zeros after them.
template <class Vector, class Element>
KENFLOW_INLINE Vector load_part(const Element* from, u64 count) {
  constexpr u64 kLanes = sizeof(Vector) / sizeof(Element);
  if (__builtin_expect(count >= kLanes, 1)) return load<Vector>(from);
  Element padded[kLanes] = {};
  for (u64 lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) padded[lane] = from[lane];
  }
  return load<Vector>(padded);
}

template <class Vector, class Element>
KENFLOW_INLINE void store_part(Element* to, Vector vector, u64 count) {
  constexpr u64 kLanes = sizeof(Vector) / sizeof(Element);
  if (__builtin_expect(count >= kLanes, 1)) return store(to, vector);
  for (u64 lane = 0; lane < kLanes - 1; ++lane) {
    if (lane < count) to[lane] = vector[lane];
  }
}

template <class Mask>
KENFLOW_INLINE Floats choose(Mask mask, Floats where_set, Floats elsewhere) {
  return (Floats)((mask & (Mask)where_set) | (~mask & (Mask)elsewhere));
}

// Halves the vector until one lane is left.
template <class Element, u64 kBytes, class Vector>
KENFLOW_INLINE Element sum_halves(Vector vector) {
  if constexpr (kBytes == 2 * sizeof(Element)) {
    return vector[0] + vector[1];
  } else {
    typedef Element Half __attribute__((vector_size(kBytes / 2)));
    Half halves[2];
    memcpy(halves, &vector, kBytes);
    return sum_halves<Element, kBytes / 2>(halves[0] + halves[1]);
  }
}
KENFLOW_INLINE float sum_lanes(Floats vector) { return sum_halves<float, kVectorBytes>(vector); }

KENFLOW_INLINE bool is_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kVectorBytes == 0;
}

// Into the second-level cache.
template <class Element>
KENFLOW_INLINE void prefetch(const Element* from, u64 count) {
  for (u64 at = 0; at < count; at += 64 / sizeof(Element)) __builtin_prefetch(from + at, 0, 2);
}

// Asks for the next piece of work a little at a time, so that the memory bus never rests or jams.
template <class Element>
struct Lookahead {
  const Element *next, *end;
  u64 step;

  KENFLOW_INLINE void advance() {
    if (next >= end) return;
    prefetch(next, step);
    next += step;
  }
};

// Stops the compiler from loading a vector again for each use.
template <class Vector>
KENFLOW_INLINE Vector in_register(Vector vector) {
#ifdef __x86_64__
  if constexpr (kInstructionSet != kPlain && sizeof vector == kVectorBytes) asm("" : "+v"(vector));
#endif
  return vector;
}
