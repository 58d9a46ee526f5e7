// Generates a round's candidates: it finds the class of each cell, which is how many of its
// variable's cuts it passes, and writes the binary digits of that as planes.

// Compares exactly. An integer is at least a cut if it is at least the cut's ceiling.
KENFLOW_INLINE Plane passing(Numbers numbers, double cut) {
  if (numbers.type == kF64) return lanes_at_least<Doubles>(numbers.data, cut);
  const double limit = numbers.type == kI32 ? 0x1p31 : 0x1p63, whole = __builtin_ceil(cut);
  if (whole <= -limit || whole >= limit) return everywhere(whole < 0);
  return numbers.type == kI32 ? lanes_at_least<Ints>(numbers.data, int(whole))
                              : lanes_at_least<Longs>(numbers.data, i64(whole));
}

// Goes down a tree of cuts, in which a node's children are at twice its place and one more. The
// comparisons at each depth are one digit of the class.
template <class Vector, class Places, class Number>
void bisect(const void* numbers, const Number* tree, u64 depth, Plane* digits) {
  constexpr u64 kWidth = sizeof(Vector) / sizeof(Number);
  Places places[kLanes / kWidth] = {};
  for (u64 size = 1; depth--; size *= 2) {
    digits[depth] = plane_of<kWidth>([&](u64 at) {
      const Vector values = load<Vector>(static_cast<const Number*>(numbers) + at * kWidth);
      const Vector cuts = look_up(tree + size, size, places[at]);
      places[at] += places[at] - Places(values >= cuts);
      return bits_at_least(values, cuts);
    });
  }
}

// Writes the digits of each number's class. One that passes every cut may get all ones instead.
inline void classify(const Round& round, const Variable& variable, Numbers numbers, Plane* digits) {
  const bool has_tree = variable.tree != kNoSlot;
  if (has_tree && numbers.type == kF64) {
    return bisect<Doubles, Longs>(numbers.data, round.cuts + variable.tree, variable.digits,
                                  digits);
  }
  if (has_tree && numbers.type == kI32 && variable.has_small_cuts) {
    const int* tree = round.whole_cuts + variable.tree;
    return bisect<Ints, Ints>(numbers.data, tree, variable.digits, digits);
  }
  // From one class to the next, one digit of the Gray code changes.
  for (u64 digit = 0; digit < variable.digits; ++digit) digits[digit] = Plane{};
  for (u64 test = 0; test < variable.tests; ++test) {
    digits[lowest_bit(test + 1)] ^= passing(numbers, round.nodes[variable.first_test + test].low);
  }
  for (u64 digit = variable.digits; --digit;) digits[digit - 1] ^= digits[digit];
}

// Writes one variable's planes in one tile, and returns how many of its cells are blank.
inline u64 generate_variable(const Round& round, u64 number, u64 tile, CellReader& reader) {
  const Variable& variable = round.variables[number];
  const Column& column = round.columns[number];
  const u64 count = variable.digits, rows = round.tile_rows(tile), words = round.tile_words(tile);
  u64* planes = round.tile_planes(tile) + column.first_plane * words;
  const Plane blank = blanks_of(column, tile, rows), used = first_lanes(rows);
  write_plane(planes, blank, words);
  if (!count) return blank.count();

  Plane digits[32], of_ends[32];
  if (column.type == kBits && !column.codes) {
    const Plane bits = bits_of(column, tile, rows);
    for (u64 digit = 0; digit < count; ++digit) {
      digits[digit] = choose(bits, everywhere(variable.class_of_one >> digit & 1),
                             everywhere(variable.class_of_zero >> digit & 1));
    }
  } else {
    const Numbers numbers = reader.read(column, tile, rows);
    const bool narrows = numbers.type == kI64 && variable.tests > 3 && variable.has_small_cuts;
    classify(round, variable, narrows ? reader.narrowed(numbers) : numbers, digits);
  }

  for (u64 end = 0; end < (column.has_ends() ? 2 : 1); ++end) {
    if (column.has_ends()) {
      const Doubles* ends = end ? reader.ends(column.high, variable.high, false, tile, rows)
                                : reader.ends(column.low, variable.low, true, tile, rows);
      classify(round, variable, {ends, kF64}, of_ends);
    }
    for (u64 digit = 0; digit < count; ++digit) {
      const Plane own = column.has_ends() ? of_ends[digit].copy()
                                          : everywhere(variable.class_of_low >> digit & 1);
      const Plane plane = choose(blank, own, digits[digit]) & used;
      write_plane(planes + (1 + end * count + digit) * words, plane, words);
    }
  }
  return blank.count();
}

inline void generate_tiles(const Round& round, u64 begin, u64 end) {
  // Each column is read for many tiles on end, which the processor's prefetching can follow.
  constexpr u64 kRun = 32;
  CellReader reader;
  u64 rows = 0, blanks = 0;
  for (u64 first = begin; first < end; first += kRun) {
    const u64 last = lesser(end, first + kRun);
    for (u64 variable = 0; variable < round.variable_count; ++variable) {
      for (u64 tile = first; tile < last; ++tile) {
        blanks += generate_variable(round, variable, tile, reader);
      }
    }
    for (u64 tile = first; tile < last; ++tile) rows += round.tile_rows(tile);
  }
  atomic_add(&round.membership->generated, rows);
  atomic_add(&round.membership->blanks, blanks);
}
