// Turns the digits of classes, which generation wrote, into the planes of the tests' literals.

// Returns the lanes in which a class is at least `bound`.
KENFLOW_INLINE Plane class_at_least(const Plane* digits, u64 count, u64 bound) {
  Plane passed = ~Plane{};
  for (u64 digit = 0; digit < count; ++digit) {
    passed = bound >> digit & 1 ? passed & digits[digit] : passed | digits[digit];
  }
  return passed;
}

// Calls `set(test, lanes)` with the lanes that pass each of a variable's tests, in two operations
// each. `get(test)` gives back what was set. A class is at least the middle of a run if it is
// beyond the run, or is within it and has the run's digit.
template <class Get, class Set>
KENFLOW_INLINE void halve(const Plane* digits, u64 count, u64 tests, const Get& get,
                          const Set& set) {
  for (u64 digit = count; digit--;) {
    const u64 half = 1ull << digit;
    const Plane has_digit = digits[digit].copy();
    Plane within = ~Plane{};
    for (u64 middle = half; middle <= tests; middle += 2 * half) {
      const Plane beyond = middle + half <= tests ? get(middle + half - 1) : Plane{};
      set(middle - 1, beyond | (within & has_digit));
      within = beyond.copy();
    }
  }
}

inline void expand(const Round& round, const Cone& cone, const Plane* generated, Plane* may) {
  for (const u32 *at = cone.tests.begin(), *end = cone.tests.end(); at < end;) {
    const Variable& variable = round.variables[round.nodes[*at].first];
    const Column& column = round.columns[round.nodes[*at].first];
    const u64 count = variable.digits, first = variable.first_test, tests = variable.tests;
    const Plane blank = generated[column.first_plane].copy();
    const Plane *lows = generated + column.first_plane + 1, *highs = lows + count;
    Plane* const own = may + 2 * first;
    const auto set_low = [&, reach = variable.class_of_high](u64 test, const Plane& sure) {
      own[2 * test] = test < reach ? sure | blank : sure.copy();
      own[2 * test + 1] = ~sure;
    };
    const auto set_high = [&](u64 test, const Plane& passed) { own[2 * test] = passed.copy(); };
    const bool has_all =
        *at == first && u64(end - at) >= tests && at[tests - 1] == first + tests - 1;
    if (has_all) {
      halve(lows, count, tests, [&](u64 test) { return ~own[2 * test + 1]; }, set_low);
      if (column.has_ends()) {
        halve(highs, count, tests, [&](u64 test) { return own[2 * test].copy(); }, set_high);
      }
      at += tests;
    } else {
      const u64 test = *at++ - first;
      set_low(test, class_at_least(lows, count, test + 1));
      if (column.has_ends()) set_high(test, class_at_least(highs, count, test + 1));
    }
  }
}
