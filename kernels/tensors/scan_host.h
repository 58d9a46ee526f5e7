// Runs scan.h on the host. Included once for each instruction set.

// Adding 1 to an exponent of all ones carries into the sign, for every element of a word at once.
KENFLOW_INLINE bool all_finite(const u8* bytes, u64 size, u64 element_bytes) {
  const u64 exponents = element_bytes == 2   ? 0x7f807f807f807f80
                        : element_bytes == 4 ? 0x7f8000007f800000
                                             : 0x7ff0000000000000;
  const u64 ones = exponents & ~(exponents << 1);
  Words carries{};
  for (u64 at = 0; at < size; at += kVectorBytes) {
    carries |= (load<Words>(bytes + at) & exponents) + ones;
  }
  u64 carried = 0;
  for (u64 lane = 0; lane < kDoubleLanes; ++lane) carried |= carries[lane];
  return (carried & ~exponents) == 0;
}

void scan_values(const Scan& scan, u64, u64 begin, u64 end) {
  constexpr u64 kBlock = 512;
  for (u64 from = begin; from < end; from += kBlock) {
    const u8* bytes = static_cast<const u8*>(scan.values) + from * scan.element_bytes;
    if (scan.rule != kWeights && from + kBlock <= end &&
        all_finite(bytes, kBlock * scan.element_bytes, scan.element_bytes)) {
      continue;
    }
    for (u64 index = from; index < lesser(from + kBlock, end); ++index) {
      if (is_bad(scan, index)) return atomic_min(scan.first_bad, index);
    }
  }
}
