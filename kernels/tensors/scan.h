// Finds the first value of a tensor that a kernel must not be given.
#pragma once

#include "../device/portable.h"

namespace kenflow {

// In the order of `ValueRule` in scan.py.
enum ValueRule : u64 { kFinite, kWeights, kLogits };

struct Scan {
  const void* values;
  u64* first_bad;
  u64 count;
  u64 element_bytes;  // 2 for BF16, 4 for float32, 8 for float64
  u64 row_width;
  u64 rule;
  u64 workers;
};

KENFLOW_INLINE bool is_bad(const Scan& scan, u64 index) {
  if (scan.element_bytes == 2) return (~static_cast<const u16*>(scan.values)[index] & 0x7f80) == 0;
  if (scan.element_bytes == 4) {
    return (~static_cast<const u32*>(scan.values)[index] & 0x7f800000) == 0;
  }
  constexpr double kLargest = 1.7976931348623157e308;
  const double* values = static_cast<const double*>(scan.values);
  if (!(values[index] <= kLargest)) return true;
  if (scan.rule != kLogits) return values[index] < (scan.rule == kWeights ? 0 : -kLargest);
  // A row whose logits are all -inf is blamed on its first.
  if (values[index] >= -kLargest || index % scan.row_width != 0) return false;
  for (u64 atom = 1; atom < scan.row_width; ++atom) {
    if (!(values[index + atom] < -kLargest)) return false;
  }
  return true;
}

}  // namespace kenflow
