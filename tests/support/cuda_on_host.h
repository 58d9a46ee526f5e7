// Enough of CUDA for a host compiler to build the real kernel sources.
//
// Blocks run one after another, last first. A block's threads are fibers, and a warp runs as far
// ahead of the others as its barriers allow, so a missing barrier gives a wrong result. Which warp
// and lane leads alternates from block to block.
// __CUDA_ARCH__ stays undefined, so whatever runs here reports the path `cpu`.
#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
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
enum State { kAtShuffle, kAtBarrier, kDone };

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

Fault run_block() {
  const unsigned threads = blockDim.x, warps = (threads + kWarp - 1) / kWarp;
  for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].shuffles = 0;
  for (;;) {
    for (unsigned turn = 0; turn < warps; ++turn) {
      const unsigned first = in_turn(turn, warps) * kWarp;
      const unsigned lanes = threads - first < kWarp ? threads - first : kWarp;
      for (unsigned shuffling = kWarp; shuffling; shuffling = count(kAtShuffle, first, lanes)) {
        if (shuffling != kWarp) return kDivergentShuffle;
        for (unsigned lane = 0; lane < lanes; ++lane) resume(first + in_turn(lane, lanes));
      }
    }
    if (count(kDone, 0, threads) == threads) return kNone;
    if (count(kAtBarrier, 0, threads) != threads) return kDivergentBarrier;
  }
}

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

inline void atomicAdd(unsigned long long* total, unsigned long long amount) { *total += amount; }
inline void atomicOr(unsigned long long* word, unsigned long long bits) { *word |= bits; }
inline void atomicMin(unsigned long long* least, unsigned long long value) {
  if (value < *least) *least = value;
}
inline int __popcll(unsigned long long word) { return __builtin_popcountll(word); }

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
