// Enough of CUDA for a host compiler to build the real kernel sources.
//
// Blocks run one after another. A block's threads are fibers, and a warp runs as far ahead of the
// others as its barriers allow, so a missing barrier gives a wrong result. Blocks, warps and lanes
// take their turns in orders that the launch's seed shuffles. A thread lets the others go first at
// each atomic, so what it read before may be stale by then, as on a GPU.
//
// A shuffle, a vote or __syncwarp must name all 32 lanes, and all must reach the same line.
// With `cupy.measuring = True`, the stand-in for CuPy reports the share of lanes that worked in
// each kernel, as `cupy.work[name].lane_share`: see cuda_lanes.h.
// __CUDA_ARCH__ stays undefined, so whatever runs here reports the path `cpu`.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#include <fenv.h>
#include <math.h>
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#include "cuda_lanes.h"

#define __CUDACC__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

struct Index {
  unsigned x;
};
static Index threadIdx, blockIdx, blockDim, gridDim;
// The stand-in for CuPy points this at a launch's `extern __shared__` array.
void* dynamic_shared_memory;

namespace {
namespace harness {

// In the order of FAULTS in stand_in_cupy.py.
enum Fault { kNone, kWrongArgumentSize, kWrongBlockSize, kDivergentShuffle, kDivergentBarrier };
enum State { kReady, kAtShuffle, kAtBarrier, kDone };

struct Fiber {
  jmp_buf resume;
  bool started;
  State state;
  unsigned shuffles, line;
  // Two, since a lane may offer its next value before the others have read its last.
  unsigned long long offered[2];
  alignas(64) char stack[1 << 16];
};

Fiber fibers[kMostThreads];
jmp_buf scheduler;
void (*body)();
unsigned long long random_state;
unsigned votes[kMostWarps];  // at each warp's last meeting, the lanes that offered other than 0

// AddressSanitizer's longjmp cannot follow a change of stacks, and would forget the frames left.
#ifdef __SANITIZE_ADDRESS__
#define _setjmp(place) __builtin_setjmp(place)
#define _longjmp(place, value) harness::jump(place)
__attribute__((noipa, no_sanitize_address)) void jump(void* place) {
  __builtin_longjmp(static_cast<void**>(place), 1);
}
#endif

HARNESS_UNMEASURED void wait_as(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  running = kNoThread;
  if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
  running = threadIdx.x;
}

HARNESS_UNMEASURED void serve() {
  running = threadIdx.x;
  for (;;) {
    body();
    wait_as(kDone);
  }
}

// ucontext only starts a fiber: its switches are system calls, and those of setjmp are not.
__attribute__((noinline)) void resume(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  Fiber& fiber = fibers[threadIdx.x];
  if (fiber.started) _longjmp(fiber.resume, 1);
  fiber.started = true;
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = fiber.stack;
  start.uc_stack.ss_size = sizeof fiber.stack;
  makecontext(&start, serve, 0);
  setcontext(&start);
}

unsigned count(State state, unsigned first, unsigned threads) {
  unsigned found = 0;
  for (unsigned at = first; at < first + threads; ++at) found += fibers[at].state == state;
  return found;
}

unsigned random_below(unsigned end) {
  random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
  return (random_state >> 32) * end >> 32;
}

// Visits each number below `count` once, from a random start and by a random stride.
template <class Visit>
void in_shuffled_order(unsigned count, const Visit& visit) {
  unsigned long long size = 1;
  while (size < count) size *= 2;
  const unsigned long long stride = random_below(size) | 1, start = random_below(size);
  for (unsigned long long turn = 0; turn < size; ++turn) {
    if (const unsigned at = (start + turn * stride) & (size - 1); at < count) visit(at);
  }
}

void release(unsigned first, unsigned threads) {
  for (unsigned at = first; at < first + threads; ++at) fibers[at].state = kReady;
  for (unsigned at = first; at < first + threads; at += kWarp) ++meetings[at / kWarp];
}

// Until each lane is at an atomic, a barrier or its end.
void run_warp(unsigned first, unsigned lanes) {
  for (;; release(first, lanes)) {
    in_shuffled_order(lanes, [=](unsigned lane) {
      if (fibers[first + lane].state == kReady) resume(first + lane);
    });
    if (lanes < kWarp) return;
    unsigned voted = 0;
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      const Fiber& fiber = fibers[first + lane];
      if (fiber.state != kAtShuffle || !fiber.line || fiber.line != fibers[first].line) return;
      voted |= unsigned(fiber.offered[(fiber.shuffles - 1) % 2] != 0) << lane;
    }
    votes[first / kWarp] = voted;
  }
}

Fault run_block() {
  const unsigned threads = blockDim.x;
  for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].shuffles = 0;
  for (;;) {
    for (release(0, threads); count(kReady, 0, threads);) {
      in_shuffled_order((threads + kWarp - 1) / kWarp, [=](unsigned warp) {
        run_warp(warp * kWarp, threads - warp * kWarp < kWarp ? threads - warp * kWarp : kWarp);
      });
    }
    if (count(kAtShuffle, 0, threads)) return kDivergentShuffle;
    if (count(kDone, 0, threads) == threads) return end_measured_block(), kNone;
    if (count(kAtBarrier, 0, threads) != threads) return kDivergentBarrier;
  }
}

// Waits for the whole warp, and returns what lane `from` offered, or its own if there is none such.
template <class Number>
HARNESS_UNMEASURED Number meet(unsigned mask, Number value, unsigned from, unsigned line) {
  static_assert(sizeof value <= 8);
  Fiber& fiber = fibers[threadIdx.x];
  const unsigned turn = fiber.shuffles++ % 2, first = threadIdx.x - threadIdx.x % kWarp;
  fiber.line = mask == ~0u ? line : 0;
  fiber.offered[turn] = 0;
  memcpy(&fiber.offered[turn], &value, sizeof value);
  wait_as(kAtShuffle);
  if (from < kWarp) memcpy(&value, &fibers[first + from].offered[turn], sizeof value);
  return value;
}

template <class Parameter>
Parameter parameter_of(void (*)(Parameter)) {
  return {};
}

template <class Field>
constexpr bool kIsPointer = false;
template <class Field>
constexpr bool kIsPointer<Field*> = true;

template <class Number, class Change>
Number atomically(Number* place, Change change) {
  wait_as(kReady);
  const Number old = *place;
  *place = change(old);
  return old;
}

// Keeps an argument out of a template's deduction, so that it converts as in CUDA's overloads.
template <class Number>
using As = decltype(+Number());

template <class Parameter>
Fault run_grid(void (*kernel)(Parameter), unsigned blocks, unsigned threads, const void* argument,
               unsigned size, unsigned seed, Work* measured) {
  if (size != sizeof(Parameter)) return kWrongArgumentSize;
  if (blocks == 0 || threads == 0 || threads > kMostThreads) return kWrongBlockSize;
  static Parameter parameter;
  static void (*launched)(Parameter);
  memcpy(&parameter, argument, size);
  launched = kernel;
  body = [] { launched(parameter); };
  gridDim.x = blocks;
  blockDim.x = threads;
  random_state = seed;
  work = {};
  Fault fault = kNone;
  in_shuffled_order(blocks, [&](unsigned block) {
    blockIdx.x = block;
    if (!fault) fault = run_block();
  });
  for (Fiber& fiber : fibers) fiber.started &= !fault;
  *measured = work;
  return fault;
}

}  // namespace harness
}  // namespace

static inline void __syncthreads() { harness::wait_as(harness::kAtBarrier); }

#define HARNESS_SHUFFLE(name, from)                                                                \
  template <class Number>                                                                          \
  static Number name(unsigned mask, Number value, unsigned by, unsigned line = __builtin_LINE()) { \
    [[maybe_unused]] const unsigned lane = threadIdx.x % harness::kWarp;                           \
    return harness::meet(mask, value, from, line);                                                 \
  }
HARNESS_SHUFFLE(__shfl_sync, by % harness::kWarp)
HARNESS_SHUFFLE(__shfl_up_sync, lane - by)
HARNESS_SHUFFLE(__shfl_down_sync, lane + by)
HARNESS_SHUFFLE(__shfl_xor_sync, lane ^ by)

static inline unsigned __ballot_sync(unsigned mask, bool vote, unsigned line = __builtin_LINE()) {
  harness::meet(mask, vote, 0, line);
  return harness::votes[threadIdx.x / harness::kWarp];
}
static inline bool __any_sync(unsigned mask, bool vote, unsigned line = __builtin_LINE()) {
  return __ballot_sync(mask, vote, line);
}
static inline bool __all_sync(unsigned mask, bool vote, unsigned line = __builtin_LINE()) {
  return __ballot_sync(mask, vote, line) == mask;
}
static inline void __syncwarp(unsigned mask = ~0u, unsigned line = __builtin_LINE()) {
  harness::meet(mask, 0, 0, line);
}

// NVRTC says which types each of these really takes.
template <class Number>
static Number atomicAdd(Number* place, harness::As<Number> value) {
  return harness::atomically(place, [=](Number old) { return old + value; });
}
template <class Number>
static Number atomicOr(Number* place, harness::As<Number> value) {
  return harness::atomically(place, [=](Number old) { return old | value; });
}
template <class Number>
static Number atomicAnd(Number* place, harness::As<Number> value) {
  return harness::atomically(place, [=](Number old) { return old & value; });
}
template <class Number>
static Number atomicMin(Number* place, harness::As<Number> value) {
  return harness::atomically(place, [=](Number old) { return value < old ? value : old; });
}
template <class Number>
static Number atomicMax(Number* place, harness::As<Number> value) {
  return harness::atomically(place, [=](Number old) { return value > old ? value : old; });
}
template <class Number>
static Number atomicExch(Number* place, harness::As<Number> value) {
  return harness::atomically(place, [=](Number) { return value; });
}
template <class Number>
static Number atomicCAS(Number* place, harness::As<Number> expected, harness::As<Number> value) {
  return harness::atomically(place, [=](Number old) { return old == expected ? value : old; });
}
static inline void __threadfence() { harness::wait_as(harness::kReady); }

inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __clz(int word) { return word ? __builtin_clz(word) : 32; }
inline int __ffs(int word) { return __builtin_ffs(word); }
inline int __popcll(unsigned long long word) { return __builtin_popcountll(word); }
inline int __clzll(long long word) { return __builtin_clzll(word); }
inline int __ffsll(long long word) { return __builtin_ffsll(word); }
inline long long __mul64hi(long long a, long long b) { return __int128(a) * b >> 64; }

// The operands and the result are volatile, so that the operation stays between the two switches.
#define HARNESS_ROUNDED(name, direction, Operand, expression) \
  inline double name(Operand first, Operand second = 0) {     \
    [[maybe_unused]] volatile Operand a = first, b = second;  \
    fesetround(direction);                                    \
    volatile double result = expression;                      \
    fesetround(FE_TONEAREST);                                 \
    return result;                                            \
  }
#define HARNESS_BOTH_WAYS(name, Operand, expression)           \
  HARNESS_ROUNDED(name##_rd, FE_DOWNWARD, Operand, expression) \
  HARNESS_ROUNDED(name##_ru, FE_UPWARD, Operand, expression)
HARNESS_BOTH_WAYS(__dadd, double, a + b)
HARNESS_BOTH_WAYS(__dmul, double, a* b)
HARNESS_BOTH_WAYS(__ddiv, double, a / b)
HARNESS_BOTH_WAYS(__dsqrt, double, sqrt(a))
HARNESS_BOTH_WAYS(__ll2double, long long, double(a))

inline double __longlong_as_double(long long bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
inline unsigned __float_as_uint(float value) {
  unsigned bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}
inline float __uint_as_float(unsigned bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
