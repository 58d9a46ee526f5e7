// Chooses where to cut one blank's range in two.

struct Range {
  double low, high;
};

// Two parts of a range, in the order in which they are tried. They hold all of its fillings.
struct Halves {
  Range first, second;
};

// Cuts between two points of a listed variable. The range's ends are points, or a row's own ends.
inline bool halve_points(const double* points, u64 count, Range range, Halves& halves) {
  if (!(range.low < range.high)) return false;
  const u64 above_low = std::upper_bound(points, points + count, range.low) - points;
  const u64 from_high = std::lower_bound(points, points + count, range.high) - points;
  const u64 middle = (above_low + from_high) / 2;
  halves = {{range.low, fmax(range.low, points[middle - 1])},
            {fmin(range.high, points[middle]), range.high}};
  return true;
}

// Cuts somewhere from the first point to the last, where numbers are known to be fillings. A range
// of many magnitudes is cut by magnitude. The half that is nearer to zero comes first.
inline bool halve_numbers(Between between, Range known, Range range, Halves& halves) {
  const double low = fmax(range.low, known.low), high = fmin(range.high, known.high);
  if (!(low < high)) return false;
  const double near = fmax(1, fmin(fabs(low), fabs(high))), far = fmax(fabs(low), fabs(high));
  double middle = low / 2 + high / 2;
  if (low < 0 && high > 0) {
    middle = between == kOnlyWhole ? -1 : 0;
  } else if (far > 16 * near) {
    middle = copysign(sqrt(near) * sqrt(far), middle);
  }
  if (between != kAllDoubles) middle = floor(middle);
  const double next = between == kOnlyWhole ? middle + 1 : middle;
  if (between == kOnlyWhole && !(fabs(middle) < 0x1p53)) return false;
  if (middle < low || next > high || next <= range.low || middle >= range.high) return false;
  halves = {{range.low, middle}, {next, range.high}};
  if (low < 0) halves = {halves.second, halves.first};
  return true;
}

// Says whether a range of doubles is too narrow to be worth halving. Nearer to the doubles' own
// spacing, rounding leaves every box along a boundary open, and a search would never come back.
inline bool is_too_fine(Range known, Range range) {
  const double size = fmax(fmin(1, known.high - known.low), fabs(range.low));
  return range.low < range.high && range.high - range.low < size * 0x1p-24;
}
