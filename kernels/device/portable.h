// Defines integers, atomics and bit operations twice, so that one kernel body compiles both for the
// host and under NVRTC, which has no standard library.
#pragma once

#ifdef __CUDACC__
#define KENFLOW_INLINE __device__ __forceinline__
// Inlined at every call, it takes NVRTC four times as long to compile.
#define KENFLOW_SHARED_CODE __device__ inline __attribute__((noinline))
#else
// Always inlined, so that a body takes on the instruction set of the function that calls it.
#define KENFLOW_INLINE inline __attribute__((always_inline))
// For what is large and gains nothing from SIMD: one copy serves every instruction set.
#define KENFLOW_SHARED_CODE inline __attribute__((noinline))
#endif

namespace kenflow {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#ifdef __CUDACC__
KENFLOW_INLINE void atomic_min(u64* least, u64 value) { atomicMin(least, value); }
KENFLOW_INLINE u64 count_bits(u64 word) { return __popcll(word); }
KENFLOW_INLINE u32 bits_of(float value) { return __float_as_uint(value); }
KENFLOW_INLINE float float_of(u32 bits) { return __uint_as_float(bits); }
// Bits only ever get set, so a stale read costs one needless atomic and no more.
KENFLOW_INLINE void atomic_or(u64* word, u64 bits) {
  if (bits & ~*word) atomicOr(word, bits);
}
KENFLOW_INLINE u64 fetch_add(u64* total, u64 amount) { return atomicAdd(total, amount); }
KENFLOW_INLINE u64 fetch_or(u64* word, u64 bits) { return atomicOr(word, bits); }
KENFLOW_INLINE void atomic_max(u64* greatest, u64 value) { atomicMax(greatest, value); }
KENFLOW_INLINE bool replace_zero(u64* word, u64 value) { return atomicCAS(word, 0ull, value) == 0; }
KENFLOW_INLINE u64 peek(const u64* word) { return *static_cast<const volatile u64*>(word); }
// What was written before `publish` is seen after `receive`.
KENFLOW_INLINE void publish(u64* word, u64 value) {
  __threadfence();
  atomicExch(word, value);
}
KENFLOW_INLINE u64 receive(const u64* word) {
  const u64 value = peek(word);
  __threadfence();
  return value;
}
KENFLOW_INLINE void prefetch(const void*) {}
KENFLOW_INLINE u32 lowest_bit(u64 word) { return __ffsll(i64(word)) - 1; }
KENFLOW_INLINE bool product_overflows(i64 a, i64 b, i64& product) {
  product = i64(u64(a) * u64(b));
  return __mul64hi(a, b) != product >> 63;
}
#else
KENFLOW_INLINE void atomic_min(u64* least, u64 value) {
  u64 seen = __atomic_load_n(least, __ATOMIC_RELAXED);
  while (value < seen && !__atomic_compare_exchange_n(least, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
}
KENFLOW_INLINE u64 count_bits(u64 word) { return __builtin_popcountll(word); }
KENFLOW_INLINE u32 bits_of(float value) {
  u32 bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}
KENFLOW_INLINE float float_of(u32 bits) {
  float value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}
KENFLOW_INLINE void atomic_or(u64* word, u64 bits) {
  if (bits & ~__atomic_load_n(word, __ATOMIC_RELAXED)) {
    __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
  }
}
KENFLOW_INLINE u64 fetch_add(u64* total, u64 amount) {
  return __atomic_fetch_add(total, amount, __ATOMIC_RELAXED);
}
KENFLOW_INLINE u64 fetch_or(u64* word, u64 bits) {
  return __atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
}
KENFLOW_INLINE void atomic_max(u64* greatest, u64 value) {
  u64 seen = __atomic_load_n(greatest, __ATOMIC_RELAXED);
  while (value > seen && !__atomic_compare_exchange_n(greatest, &seen, value, true,
                                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}
KENFLOW_INLINE bool replace_zero(u64* word, u64 value) {
  u64 zero = 0;
  return __atomic_compare_exchange_n(word, &zero, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}
KENFLOW_INLINE u64 peek(const u64* word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }
KENFLOW_INLINE void publish(u64* word, u64 value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}
KENFLOW_INLINE u64 receive(const u64* word) { return __atomic_load_n(word, __ATOMIC_ACQUIRE); }
KENFLOW_INLINE void prefetch(const void* address) { __builtin_prefetch(address); }
KENFLOW_INLINE u32 lowest_bit(u64 word) { return __builtin_ctzll(word); }
KENFLOW_INLINE bool product_overflows(i64 a, i64 b, i64& product) {
  return __builtin_mul_overflow(a, b, &product);
}
#endif

KENFLOW_INLINE void atomic_add(u64* total, u64 amount) { fetch_add(total, amount); }
KENFLOW_INLINE u64 lesser(u64 a, u64 b) { return a < b ? a : b; }
KENFLOW_INLINE u64 greater(u64 a, u64 b) { return a < b ? b : a; }

// The lowest `count` bits, for a count from 0 to 64.
KENFLOW_INLINE u64 low_bits(u64 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }

// Makes every bit depend on every other. It is the finaliser of SplitMix64.
KENFLOW_INLINE u64 scrambled(u64 number) {
  number = (number ^ number >> 30) * 0xbf58476d1ce4e5b9;
  number = (number ^ number >> 27) * 0x94d049bb133111eb;
  return number ^ number >> 31;
}

// Bit `bit` of the numbers 64 * word ... 64 * word + 63, one number to a lane.
KENFLOW_INLINE u64 counting_pattern(u64 bit, u64 word) {
  if (bit >= 6) return 0 - ((word >> (bit - 6)) & 1);
  const u64 run = 1ull << bit;
  return (~0ull / ((1ull << run) + 1)) << run;
}

}  // namespace kenflow
