// Runs the tensor kernels on the host, compiled once for each instruction set and spread over
// threads. No sum crosses two items of work, so the number of threads never changes a result.
#include <fenv.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "../device/instruction_sets.h"
#include "../device/threads.h"
#include "gdn.h"
#include "row_jet.h"
#include "scan.h"

// The tests widen the plain form, to run the code of a width that their machine lacks.
#ifndef KENFLOW_PLAIN_BYTES
#define KENFLOW_PLAIN_BYTES 16
#endif

namespace kenflow {
namespace {

// An output this large would not stay in the cache, so it is written past it.
constexpr u64 kCacheBytes = 16 << 20;

template <class Arguments>
using Work = void (*)(const Arguments&, u64 worker, u64 begin, u64 end);

struct Form {
  InstructionSet instruction_set;
  Work<Scan> scan;
  Work<RowJet> channels, gauss_newton;
  Work<Gdn> convolve, carry, snapshot, restore_windows, restore_states, commit;
};

#if defined(__x86_64__)
KENFLOW_INLINE void stream_word(double* to, double value) {
  long long bits;
  memcpy(&bits, &value, sizeof bits);
  _mm_stream_si64(reinterpret_cast<long long*>(to), bits);
}
KENFLOW_INLINE void finish_streams() { _mm_sfence(); }
#else
KENFLOW_INLINE void stream_word(double* to, double value) { *to = value; }
KENFLOW_INLINE void finish_streams() {}
#endif

namespace plain {
constexpr InstructionSet kInstructionSet = kPlain;
constexpr u64 kVectorBytes = KENFLOW_PLAIN_BYTES;
#include "vectors.h"
template <class Vector>
KENFLOW_INLINE Vector multiply_add(Vector a, Vector b, Vector c) {
  return a * b + c;
}
template <class Vector, class Element>
KENFLOW_INLINE void stream(Element* to, Vector vector) {
  store(to, vector);
}
#include "tensor_form.h"
}  // namespace plain

#if defined(__x86_64__) && KENFLOW_PLAIN_BYTES == 16
#define KENFLOW_X86_FORMS

KENFLOW_BEGIN_TARGET("avx2,fma")
namespace avx2 {
constexpr InstructionSet kInstructionSet = kAvx2;
constexpr u64 kVectorBytes = 32;
#include "vectors.h"
KENFLOW_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return _mm256_fmadd_ps(a, b, c);
}
KENFLOW_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
  return _mm256_fmadd_pd(a, b, c);
}
KENFLOW_INLINE void stream(float* to, Floats vector) { _mm256_stream_ps(to, vector); }
KENFLOW_INLINE void stream(double* to, Doubles vector) { _mm256_stream_pd(to, vector); }
#include "tensor_form.h"
}  // namespace avx2
KENFLOW_END_TARGET

KENFLOW_BEGIN_TARGET("avx512f,avx2,fma")
namespace avx512 {
constexpr InstructionSet kInstructionSet = kAvx512;
constexpr u64 kVectorBytes = 64;
#include "vectors.h"
KENFLOW_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return _mm512_fmadd_ps(a, b, c);
}
KENFLOW_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
  return _mm512_fmadd_pd(a, b, c);
}
KENFLOW_INLINE void stream(float* to, Floats vector) { _mm512_stream_ps(to, vector); }
KENFLOW_INLINE void stream(double* to, Doubles vector) { _mm512_stream_pd(to, vector); }
#include "tensor_form.h"
}  // namespace avx512
KENFLOW_END_TARGET

#elif defined(__aarch64__)

namespace neon {
constexpr InstructionSet kInstructionSet = kNeon;
constexpr u64 kVectorBytes = 16;
#include "vectors.h"
KENFLOW_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
KENFLOW_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
using plain::stream;
#include "tensor_form.h"
}  // namespace neon

#endif

const Form& form_for([[maybe_unused]] u64 instruction_set) {
#if defined(KENFLOW_X86_FORMS)
  if (instruction_set == kAvx2) return avx2::kForm;
  if (instruction_set == kAvx512) return avx512::kForm;
#elif defined(__aarch64__)
  if (instruction_set == kNeon) return neon::kForm;
#endif
  return plain::kForm;
}

// The processor notes an overflow at no cost. The work is called through a pointer, so the
// compiler moves none of it past the flag.
void run(Work<RowJet> work, const RowJet& jet, u64 worker, u64 from, u64 to) {
  feclearexcept(FE_OVERFLOW);
  work(jet, worker, from, to);
  if (fetestexcept(FE_OVERFLOW)) atomic_or(jet.overflowed, 1);
}

template <class Arguments>
void run(Work<Arguments> work, const Arguments& arguments, u64 worker, u64 from, u64 to) {
  work(arguments, worker, from, to);
}

template <class Arguments>
Execution share(Work<Arguments> Form::* kernel, const Arguments& arguments, u64 instruction_set,
                u64 items) {
  const Form& form = form_for(instruction_set);
  const auto work = [&](u64 worker, u64 from, u64 to) {
    run(form.*kernel, arguments, worker, from, to);
  };
  return {form.instruction_set, share_range(0, items, lesser(arguments.workers, items), work)};
}

}  // namespace

extern "C" {

void find_bad_value(const Scan* scan, u64 instruction_set, Execution* ran) {
  *ran = share(&Form::scan, *scan, instruction_set, scan->count);
}

void row_jet_channels(const RowJet* jet, u64 instruction_set, Execution* ran) {
  *ran = share(&Form::channels, *jet, instruction_set, jet->rows);
}

void row_jet_gauss_newton(const RowJet* jet, u64 instruction_set, Execution* ran) {
  *ran = share(&Form::gauss_newton, *jet, instruction_set, jet->rows);
}

void gdn_convolve(const Gdn* gdn, u64 instruction_set, Execution* ran) {
  *ran = share(&Form::convolve, *gdn, instruction_set, gdn->call->batch * gdn->conv_heads());
}

void gdn_carry(const Gdn* gdn, u64 instruction_set, Execution* ran) {
  *ran = share(&Form::carry, *gdn, instruction_set, gdn->call->batch * gdn->value_heads);
}

void gdn_snapshot(const Gdn* gdn, u64 instruction_set, Execution* ran) {
  *ran = share(&Form::snapshot, *gdn, instruction_set, gdn->call->batch * gdn->value_heads);
}

// Only a GPU needs another kernel for the shapes that the carry kernel does not take.
void gdn_snapshot_any_shape(const Gdn* gdn, u64 instruction_set, Execution* ran) {
  gdn_snapshot(gdn, instruction_set, ran);
}

void gdn_restore_windows(const Gdn* gdn, u64 instruction_set, Execution* ran) {
  *ran = share(&Form::restore_windows, *gdn, instruction_set, gdn->call->batch * gdn->conv_heads());
}

void gdn_restore_states(const Gdn* gdn, u64 instruction_set, Execution* ran) {
  *ran = share(&Form::restore_states, *gdn, instruction_set, gdn->call->batch * gdn->value_heads);
}

void gdn_commit(const Gdn* gdn, u64 instruction_set, Execution* ran) {
  *ran = share(&Form::commit, *gdn, instruction_set, gdn->call->batch);
}

}  // extern "C"

}  // namespace kenflow
