// Defines planes of bits, and the vectors of numbers that they are made from. Like all the headers
// that host_form.h names, it is included once for each instruction set.

using Word = u64 __attribute__((may_alias));
constexpr u64 kParts = kLanes / 8 / sizeof(Words);
constexpr u64 kDoubles = sizeof(Doubles) / sizeof(double);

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

struct alignas(64) Plane {
  Words parts[kParts];

  KENFLOW_INLINE Word* words() { return reinterpret_cast<Word*>(parts); }
  KENFLOW_INLINE const Word* words() const { return reinterpret_cast<const Word*>(parts); }

  KENFLOW_INLINE Plane& operator&=(const Plane& other) {
    for (u64 part = 0; part < kParts; ++part) parts[part] &= other.parts[part];
    return *this;
  }
  KENFLOW_INLINE Plane& operator|=(const Plane& other) {
    for (u64 part = 0; part < kParts; ++part) parts[part] |= other.parts[part];
    return *this;
  }
  KENFLOW_INLINE Plane& operator^=(const Plane& other) {
    for (u64 part = 0; part < kParts; ++part) parts[part] ^= other.parts[part];
    return *this;
  }
  KENFLOW_INLINE Plane operator~() const {
    Plane result;
    for (u64 part = 0; part < kParts; ++part) result.parts[part] = ~parts[part];
    return result;
  }
  KENFLOW_INLINE Plane operator&(const Plane& other) const { return copy() &= other; }
  KENFLOW_INLINE Plane operator|(const Plane& other) const { return copy() |= other; }
  KENFLOW_INLINE Plane operator^(const Plane& other) const { return copy() ^= other; }

  // A part at a time, so that the compiler keeps them in registers.
  KENFLOW_INLINE Plane copy() const {
    Plane result;
    for (u64 part = 0; part < kParts; ++part) result.parts[part] = parts[part];
    return result;
  }

  KENFLOW_INLINE bool has(u64 lane) const { return words()[lane / 64] >> lane % 64 & 1; }

  KENFLOW_INLINE bool any() const {
    Words all = parts[0];
    for (u64 part = 1; part < kParts; ++part) all |= parts[part];
    return any_bit(all);
  }

  KENFLOW_INLINE u64 count() const {
    u64 total = 0;
    for (u64 word = 0; word < kPlaneWords; ++word) total += count_bits(words()[word]);
    return total;
  }
};

KENFLOW_INLINE Plane everywhere(bool is_set) { return is_set ? ~Plane{} : Plane{}; }

KENFLOW_INLINE Plane choose(const Plane& where, const Plane& inside, const Plane& outside) {
  return (where & inside) | (~where & outside);
}

KENFLOW_INLINE Plane first_lanes(u64 count) {
  if (count == kLanes) return ~Plane{};
  Plane plane{};
  for (u64 word = 0; 64 * word < count; ++word) plane.words()[word] = low_bits(count - 64 * word);
  return plane;
}

// Reads the bits of `rows` rows, and no byte after them. The other lanes are zero.
KENFLOW_INLINE Plane read_plane(const void* from, u64 rows) {
  Plane plane{};
  if (rows == kLanes) {
    memcpy(&plane, from, sizeof plane);
    return plane;
  }
  memcpy(&plane, from, (rows + 7) / 8);
  return plane & first_lanes(rows);
}

KENFLOW_INLINE void write_plane(u64* to, const Plane& plane, u64 words) {
  if (words == kPlaneWords) {
    memcpy(to, &plane, sizeof plane);
  } else {
    memcpy(to, &plane, 8 * words);
  }
}

template <class Visit>
KENFLOW_INLINE void each_lane(const Plane& plane, const Visit& visit) {
  for (u64 word = 0; word < kPlaneWords; ++word) {
    for (u64 bits = plane.words()[word]; bits; bits &= bits - 1)
      visit(64 * word + lowest_bit(bits));
  }
}

// Makes a plane of `bits(0)`, `bits(1)` and so on, each of which gives kWidth lanes.
template <u64 kWidth, class Bits>
KENFLOW_INLINE Plane plane_of(const Bits& bits) {
  constexpr u64 kPiece = kWidth < 8 ? 8 : kWidth;  // whole bytes, which need no shifts to join
  Plane plane;
#pragma GCC unroll 4
  for (u64 piece = 0; piece < kLanes / kPiece; ++piece) {
    u16 joined = 0;
    for (u64 at = 0; at < kPiece / kWidth; ++at) {
      joined |= bits(piece * (kPiece / kWidth) + at) << at * kWidth;
    }
    memcpy(reinterpret_cast<u8*>(plane.parts) + piece * kPiece / 8, &joined, kPiece / 8);
  }
  return plane;
}

// Returns the lanes of a tile's numbers that are at least `cut`.
template <class Vector, class Number>
KENFLOW_INLINE Plane lanes_at_least(const void* numbers, Number cut) {
  constexpr u64 kWidth = sizeof(Vector) / sizeof(Number);
  const Vector cuts = splat<Vector>(cut);
  const u8* from = static_cast<const u8*>(numbers);
  return plane_of<kWidth>(
      [&](u64 at) { return bits_at_least(load<Vector>(from + at * sizeof(Vector)), cuts); });
}

// Returns the bits of a plane that belong to one vector of doubles, and some after them.
KENFLOW_INLINE u64 bits_for(const Plane& plane, u64 vector) {
  const u64 lane = vector * kDoubles;
  return reinterpret_cast<const u8*>(plane.parts)[lane / 8] >> lane % 8;
}
