// Enough of CUDA for a host compiler to build the real kernel sources.
//
// Blocks run one after another, last first. A block's threads are fibers, and a warp runs as far
// ahead of the others as its barriers allow, so a missing barrier gives a wrong result. Which warp
// and lane leads alternates from block to block. A thread lets the others go first at each atomic,
// so what it read before may be stale by then, as on a GPU.
// __CUDA_ARCH__ stays undefined, so whatever runs here reports the path `cpu`.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#include <fenv.h>
#include <math.h>
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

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

namespace {
namespace harness {

constexpr unsigned kMostThreads = 256, kWarp = 32;

// In the order of FAULTS in stand_in_cupy.py.
enum Fault { kNone, kWrongArgumentSize, kWrongBlockSize, kDivergentShuffle, kDivergentBarrier };
enum State { kReady, kAtShuffle, kAtBarrier, kDone };

struct Fiber {
  jmp_buf resume;
  bool started;
  State state;
  unsigned shuffles;
  // Two, since a lane may offer its next value before the others have read its last.
  unsigned long long offered[2];
  alignas(64) char stack[1 << 16];
};

Fiber fibers[kMostThreads];
jmp_buf scheduler;
void (*body)();

// AddressSanitizer's longjmp cannot follow a change of stacks, and would forget the frames left.
#ifdef __SANITIZE_ADDRESS__
#define _setjmp(place) __builtin_setjmp(place)
#define _longjmp(place, value) harness::jump(place)
__attribute__((noipa, no_sanitize_address)) void jump(void* place) {
  __builtin_longjmp(static_cast<void**>(place), 1);
}
#endif

void wait_as(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  if (!_setjmp(fiber.resume)) _longjmp(scheduler, 1);
}

void serve() {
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

unsigned in_turn(unsigned turn, unsigned of) { return blockIdx.x % 2 ? turn : of - 1 - turn; }

void release(unsigned first, unsigned threads) {
  for (unsigned at = first; at < first + threads; ++at) fibers[at].state = kReady;
}

// Until each lane is at an atomic, a barrier or its end.
void run_warp(unsigned first, unsigned lanes) {
  for (;; release(first, lanes)) {
    for (unsigned turn = 0; turn < lanes; ++turn) {
      const unsigned thread = first + in_turn(turn, lanes);
      if (fibers[thread].state == kReady) resume(thread);
    }
    if (count(kAtShuffle, first, lanes) != kWarp) return;
  }
}

Fault run_block() {
  const unsigned threads = blockDim.x, warps = (threads + kWarp - 1) / kWarp;
  for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].shuffles = 0;
  for (;;) {
    for (release(0, threads); count(kReady, 0, threads);) {
      for (unsigned turn = 0; turn < warps; ++turn) {
        const unsigned first = in_turn(turn, warps) * kWarp;
        run_warp(first, threads - first < kWarp ? threads - first : kWarp);
      }
    }
    if (count(kAtShuffle, 0, threads)) return kDivergentShuffle;
    if (count(kDone, 0, threads) == threads) return kNone;
    if (count(kAtBarrier, 0, threads) != threads) return kDivergentBarrier;
  }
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
               unsigned size) {
  if (size != sizeof(Parameter)) return kWrongArgumentSize;
  if (blocks == 0 || threads == 0 || threads > kMostThreads) return kWrongBlockSize;
  static Parameter parameter;
  static void (*launched)(Parameter);
  memcpy(&parameter, argument, size);
  launched = kernel;
  body = [] { launched(parameter); };
  gridDim.x = blocks;
  blockDim.x = threads;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    if (const Fault fault = run_block()) {
      for (Fiber& fiber : fibers) fiber.started = false;
      return fault;
    }
  }
  return kNone;
}

}  // namespace harness
}  // namespace

static inline void __syncthreads() { harness::wait_as(harness::kAtBarrier); }

// All 32 lanes must take part.
template <class Number>
static Number __shfl_xor_sync(unsigned, Number value, unsigned distance) {
  harness::Fiber& fiber = harness::fibers[threadIdx.x];
  const unsigned turn = fiber.shuffles++ % 2;
  memcpy(&fiber.offered[turn], &value, sizeof value);
  harness::wait_as(harness::kAtShuffle);
  memcpy(&value, &harness::fibers[threadIdx.x ^ distance].offered[turn], sizeof value);
  return value;
}

static inline unsigned __ballot_sync(unsigned, bool vote) {
  harness::Fiber& fiber = harness::fibers[threadIdx.x];
  const unsigned turn = fiber.shuffles++ % 2, first = threadIdx.x - threadIdx.x % harness::kWarp;
  fiber.offered[turn] = vote;
  harness::wait_as(harness::kAtShuffle);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < harness::kWarp; ++lane) {
    votes |= harness::fibers[first + lane].offered[turn] << lane;
  }
  return votes;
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
