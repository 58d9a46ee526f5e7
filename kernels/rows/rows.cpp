// Runs the row kernels on the host, compiled once for each instruction set and spread over threads.
// What is decided about a row depends on neither, nor on the rows beside it.
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include <algorithm>

#include "../device/instruction_sets.h"
#include "../device/threads.h"
#include "host_round.h"

namespace kenflow::rows {
namespace {

struct Form {
  InstructionSet instruction_set;
  void (*generate)(const Round&, u64 begin, u64 end);
  u64 (*scratch_bytes)(const Round&);
  void (*filter)(const Round&, u64 worker, u64 begin, u64 end);
  void (*validate)(const Round&, u64 begin, u64 end);
};

// Vectors of 16 bytes need no more than every x86-64 or AArch64 processor has.
namespace plain {
constexpr InstructionSet kInstructionSet = kPlain;
using Words = u64 __attribute__((vector_size(16)));
KENFLOW_INLINE bool any_bit(Words words) { return words[0] | words[1]; }
#include "host_portable.h"
// The kernels come after what they use.
#include "host_form.h"
}  // namespace plain

#if defined(__x86_64__)
KENFLOW_BEGIN_TARGET("avx2,bmi,bmi2,popcnt")
// host_portable.h says what each of these operations does.
class BitPicker {
 public:
  explicit BitPicker(u64 mask) : mask_(mask) {}
  KENFLOW_INLINE u64 pack(u64 word) const { return _pext_u64(word, mask_); }
  KENFLOW_INLINE u64 spread(u64 word) const { return _pdep_u64(word, mask_); }

 private:
  u64 mask_;
};

namespace avx2 {
constexpr InstructionSet kInstructionSet = kAvx2;
using Words = u64 __attribute__((vector_size(32)));
using Doubles = double __attribute__((vector_size(32)));
using Longs = i64 __attribute__((vector_size(32)));
using Ints = int __attribute__((vector_size(32)));
KENFLOW_INLINE bool any_bit(Words words) { return !_mm256_testz_si256(Longs(words), Longs(words)); }
KENFLOW_INLINE u64 bits_at_least(Doubles a, Doubles b) {
  return u32(_mm256_movemask_pd(Doubles(a >= b)));
}
KENFLOW_INLINE u64 bits_at_least(Longs a, Longs b) {
  return u32(_mm256_movemask_pd(Doubles(a < b))) ^ 0xf;
}
KENFLOW_INLINE u64 bits_at_least(Ints a, Ints b) {
  return u32(_mm256_movemask_ps(__m256(a < b))) ^ 0xff;
}
KENFLOW_INLINE Doubles blend(u64 bits, Doubles inside, Doubles outside) {
  const Words signs = Words(_mm256_set1_epi64x(bits)) << Words{63, 62, 61, 60};
  return _mm256_blendv_pd(outside, inside, Doubles(signs));
}
KENFLOW_INLINE Doubles larger(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
KENFLOW_INLINE Doubles smaller(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
KENFLOW_INLINE Doubles roots(Doubles a) { return _mm256_sqrt_pd(a); }
KENFLOW_INLINE Ints gather(const int* table, Ints at) {
  return Ints(_mm256_i32gather_epi32(table, __m256i(at), 4));
}
KENFLOW_INLINE Ints look_up(const int* table, u64 size, Ints at) {
  if (size > 8) return gather(table, at);
  const __m256i entries = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(table));
  return Ints(_mm256_permutevar8x32_epi32(entries, __m256i(at)));
}
KENFLOW_INLINE Doubles look_up(const double* table, u64, Longs at) {
  return _mm256_i64gather_pd(table, at, 8);
}
#include "host_form.h"
}  // namespace avx2
KENFLOW_END_TARGET

KENFLOW_BEGIN_TARGET("avx2,bmi,bmi2,popcnt,avx512f,avx512dq,avx512bw,avx512vl")
namespace avx512 {
constexpr InstructionSet kInstructionSet = kAvx512;
using Words = u64 __attribute__((vector_size(64)));
using Doubles = double __attribute__((vector_size(64)));
using Longs = i64 __attribute__((vector_size(64)));
using Ints = int __attribute__((vector_size(64)));
KENFLOW_INLINE bool any_bit(Words words) {
  return _mm512_test_epi64_mask(Longs(words), Longs(words));
}
KENFLOW_INLINE u64 bits_at_least(Doubles a, Doubles b) {
  return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ);
}
KENFLOW_INLINE u64 bits_at_least(Longs a, Longs b) { return _mm512_cmpge_epi64_mask(a, b); }
KENFLOW_INLINE u64 bits_at_least(Ints a, Ints b) {
  return _mm512_cmpge_epi32_mask(__m512i(a), __m512i(b));
}
KENFLOW_INLINE Doubles blend(u64 bits, Doubles inside, Doubles outside) {
  return _mm512_mask_blend_pd(bits, outside, inside);
}
KENFLOW_INLINE Doubles larger(Doubles a, Doubles b) { return _mm512_max_pd(a, b); }
KENFLOW_INLINE Doubles smaller(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
KENFLOW_INLINE Doubles roots(Doubles a) { return _mm512_sqrt_pd(a); }
KENFLOW_INLINE Ints gather(const int* table, Ints at) {
  return Ints(_mm512_i32gather_epi32(__m512i(at), table, 4));
}
KENFLOW_INLINE Ints look_up(const int* table, u64 size, Ints at) {
  if (size > 32) return gather(table, at);
  const __m512i first = _mm512_loadu_si512(table), second = _mm512_loadu_si512(table + 16);
  return Ints(_mm512_permutex2var_epi32(first, __m512i(at), second));
}
KENFLOW_INLINE Doubles look_up(const double* table, u64 size, Longs at) {
  if (size > 16) return _mm512_i64gather_pd(at, table, 8);
  return _mm512_permutex2var_pd(_mm512_loadu_pd(table), at, _mm512_loadu_pd(table + 8));
}
#include "host_form.h"
}  // namespace avx512
KENFLOW_END_TARGET

#elif defined(__aarch64__)
// The plain form's vectors are NEON's own here.
constexpr Form kNeonForm{kNeon, plain::kForm.generate, plain::kForm.scratch_bytes,
                         plain::kForm.filter, plain::kForm.validate};
#endif

const Form& form_for(u64 instruction_set) {
#if defined(__x86_64__)
  if (instruction_set == kAvx2) return avx2::kForm;
  if (instruction_set == kAvx512) return avx512::kForm;
#elif defined(__aarch64__)
  if (instruction_set == kNeon) return kNeonForm;
#endif
  return plain::kForm;
}

}  // namespace

extern "C" {

// Returns what each worker of `filter_rows` needs. No form needs more than the plain one.
u64 row_scratch_bytes(const Round* round) { return plain::kForm.scratch_bytes(*round); }

void generate_rows(const Round* round, u64 instruction_set, Execution* ran) {
  const Form& form = form_for(instruction_set);
  const auto work = [&](u64, u64 from, u64 to) { form.generate(*round, from, to); };
  *ran = {form.instruction_set, share_range(0, round->tiles(), round->workers, work)};
}

void filter_rows(const Round* round, u64 instruction_set, Execution* ran) {
  const Form& form = form_for(instruction_set);
  const u64 begin = round->slice_begin, end = round->slice_end, size = round->chunk_tiles;
  const auto work = [&](u64 worker, u64 from, u64 to) {
    form.filter(*round, worker, begin + from * size, lesser(end, begin + to * size));
  };
  const u64 chunks = (end - begin + size - 1) / size;
  *ran = {form.instruction_set, share_range(0, chunks, round->workers, work)};
}

void validate_rows(const Round* round, u64 instruction_set, Execution* ran) {
  const Form& form = form_for(instruction_set);
  const auto work = [&](u64, u64 from, u64 to) { form.validate(*round, from, to); };
  *ran = {form.instruction_set, share_range(0, round->words(), round->workers, work)};
}

}  // extern "C"

}  // namespace kenflow::rows
