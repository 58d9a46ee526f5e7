// Reads a variable's cells as they lie in Arrow's buffers: a tile of them, or a single one.

constexpr u64 kCellBytes[] = {0, 1, 1, 2, 2, 4, 4, 8, 8};  // by CellType

// Room for a tile of cells. It is read as whichever type was last written.
struct alignas(64) TileOfCells {
  u8 bytes[8 * kLanes];
};

// A tile of numbers, all readable, whose type is kI32, kI64 or kF64.
struct Numbers {
  const void* data;
  CellType type;
};

// Returns a whole tile of values. Those of a short last tile are copied, and followed by zeros.
KENFLOW_INLINE const void* whole_tile(const void* values, u64 size, u64 tile, u64 rows,
                                      TileOfCells& room) {
  const u8* first = static_cast<const u8*>(values) + tile * kLanes * size;
  if (rows == kLanes) return first;
  memcpy(room.bytes, first, rows * size);
  memset(room.bytes + rows * size, 0, (kLanes - rows) * size);
  return room.bytes;
}

template <class To, class From>
KENFLOW_INLINE void convert(const void* from, void* to) {
  constexpr u64 kWidth = sizeof(Doubles) / (sizeof(To) > sizeof(From) ? sizeof(To) : sizeof(From));
  typedef From Source __attribute__((vector_size(kWidth * sizeof(From))));
  typedef To Target __attribute__((vector_size(kWidth * sizeof(To))));
  for (u64 lane = 0; lane < kLanes; lane += kWidth) {
    const Source source = load<Source>(static_cast<const From*>(from) + lane);
    const Target target = __builtin_convertvector(source, Target);
    memcpy(static_cast<To*>(to) + lane, &target, sizeof target);
  }
}

inline Plane blanks_of(const Column& column, u64 tile, u64 rows) {
  if (!column.filled) return Plane{};
  return ~read_plane(column.filled + tile * kLanes / 8, rows) & first_lanes(rows);
}

inline Plane bits_of(const Column& column, u64 tile, u64 rows) {
  return read_plane(static_cast<const u8*>(column.values) + tile * kLanes / 8, rows);
}

// Reads tiles of cells. What it returns lasts until it is next called.
class CellReader {
 public:
  Numbers read(const Column& column, u64 tile, u64 rows) {
    const Numbers stored = as_stored(column, tile, rows);
    if (!column.codes) return stored;
    const void* positions = stored.data;
    if (stored.type == kI64) convert<int, i64>(positions, coded_.bytes), positions = coded_.bytes;
    // A blank's position may be anything, so none is trusted.
    const Ints last = splat<Ints>(int(column.code_count - 1));
    for (u64 at = 0; at < 4 * kLanes; at += sizeof(Ints)) {
      Ints position = load<Ints>(static_cast<const u8*>(positions) + at);
      position = position < 0 ? last : position;
      const Ints codes = gather(column.codes, position > last ? last : position);
      memcpy(coded_.bytes + at, &codes, sizeof codes);
    }
    return {coded_.bytes, kI32};
  }

  // Brings integers into 32 bits, where twice as many are compared at once. Those that do not fit
  // become the nearest that do.
  Numbers narrowed(Numbers numbers) {
    typedef int Half __attribute__((vector_size(sizeof(Longs) / 2)));
    const Longs least = splat<Longs>(i64(INT32_MIN)), most = splat<Longs>(i64(INT32_MAX));
    for (u64 lane = 0; lane < kLanes; lane += kDoubles) {
      Longs wide = load<Longs>(static_cast<const i64*>(numbers.data) + lane);
      wide = wide < least ? least : wide;
      const Half half = __builtin_convertvector(wide > most ? most : wide, Half);
      memcpy(coded_.bytes + 4 * lane, &half, sizeof half);
    }
    return {coded_.bytes, kI32};
  }

  // Returns one end of each blank's range: the tighter of the variable's and the row's own.
  const Doubles* ends(const double* own, double common, bool is_low, u64 tile, u64 rows) {
    Doubles* out = reinterpret_cast<Doubles*>(converted_.bytes);
    const void* given = own ? whole_tile(own, 8, tile, rows, padded_) : nullptr;
    for (u64 at = 0; at < kVectors; ++at) {
      const Doubles end =
          own ? load<Doubles>(static_cast<const double*>(given) + at * kDoubles) : all(common);
      out[at] = is_low ? larger(end, all(common)) : smaller(end, all(common));
    }
    return out;
  }

  // Writes each row's range, rounded outward.
  void read_box(const Variable& variable, const Column& column, u64 tile, u64 rows,
                Intervals& out) {
    const Numbers numbers = read(column, tile, rows);
    const Negation minus;
    if (numbers.type == kI32) convert<double, int>(numbers.data, out.high);
    if (numbers.type == kI64) convert<double, i64>(numbers.data, out.high);
    const void* values = numbers.type == kF64 ? numbers.data : out.high;
    // The processor does not fetch ahead by itself from one page of cells to the next.
    const u64 step = kDoubles * kCellBytes[column.type];
    const u8* next = static_cast<const u8*>(column.values) + (tile + 1) * kVectors * step;
    Doubles most{};
    for (u64 at = 0; at < kVectors; ++at) {
      const Doubles value = load<Doubles>(static_cast<const double*>(values) + at * kDoubles);
      out.below[at] = minus(value), out.high[at] = value;
      most = larger(magnitude(value), most);
      prefetch(next + at * step);
    }
    if (numbers.type == kF64 || bits_at_least(most, all(0x1p53))) widen(out);
    const Plane blank = blanks_of(column, tile, rows);
    if (!blank.any()) return;
    if (!column.has_ends()) {
      const Doubles below = widened(minus(all(variable.low))), high = widened(all(variable.high));
      for (u64 at = 0; at < kVectors; ++at) {
        out.below[at] = blend(bits_for(blank, at), below, out.below[at]);
        out.high[at] = blend(bits_for(blank, at), high, out.high[at]);
      }
      return;
    }
    const Doubles* lows = ends(column.low, variable.low, true, tile, rows);
    for (u64 at = 0; at < kVectors; ++at) {
      out.below[at] = blend(bits_for(blank, at), widened(minus(lows[at])), out.below[at]);
    }
    const Doubles* highs = ends(column.high, variable.high, false, tile, rows);
    for (u64 at = 0; at < kVectors; ++at) {
      out.high[at] = blend(bits_for(blank, at), widened(highs[at]), out.high[at]);
    }
  }

 private:
  Numbers as_stored(const Column& column, u64 tile, u64 rows) {
    u8* out = converted_.bytes;
    if (column.type == kBits) {
      const Plane bits = bits_of(column, tile, rows);
      for (u64 at = 0; at < kVectors; ++at) {
        const Doubles values = blend(bits_for(bits, at), all(1), all(0));
        memcpy(padded_.bytes + at * sizeof values, &values, sizeof values);
      }
      convert<int, double>(padded_.bytes, out);
      return {out, kI32};
    }
    const void* values = whole_tile(column.values, kCellBytes[column.type], tile, rows, padded_);
    // The compiler has vector code only for conversions to twice the width.
    switch (column.type) {
      case kI8:
        convert<short, signed char>(values, coded_.bytes);
        return convert<int, short>(coded_.bytes, out), Numbers{out, kI32};
      case kU8:
        convert<short, u8>(values, coded_.bytes);
        return convert<int, short>(coded_.bytes, out), Numbers{out, kI32};
      case kI16:
        return convert<int, short>(values, out), Numbers{out, kI32};
      case kU16:
        return convert<int, u16>(values, out), Numbers{out, kI32};
      case kU32:
        return convert<i64, u32>(values, out), Numbers{out, kI64};
      default:
        return {values, column.type};
    }
  }

  TileOfCells padded_, converted_, coded_;
};

// Returns the cell of a row that is not blank. A large integer is rounded.
inline double cell_at(const Column& column, u64 row) {
  const u8* at = static_cast<const u8*>(column.values) + row * kCellBytes[column.type];
  const auto coded = [&](i64 value) {
    return column.codes ? column.codes[lesser(value, column.code_count - 1)] : double(value);
  };
  switch (column.type) {
    case kBits:
      return coded(at[row / 8] >> row % 8 & 1);
    case kI8:
      return coded(load<signed char>(at));
    case kU8:
      return coded(*at);
    case kI16:
      return coded(load<short>(at));
    case kU16:
      return coded(load<u16>(at));
    case kI32:
      return coded(load<int>(at));
    case kU32:
      return coded(load<u32>(at));
    case kI64:
      return coded(load<i64>(at));
    default:
      return load<double>(at);
  }
}

// Return the ends of a blank's range.
inline double low_end(const Variable& variable, const Column& column, u64 row) {
  return column.low && column.low[row] > variable.low ? column.low[row] : variable.low;
}
inline double high_end(const Variable& variable, const Column& column, u64 row) {
  return column.high && column.high[row] < variable.high ? column.high[row] : variable.high;
}
