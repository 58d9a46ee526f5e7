// Enough of CUDA for a host compiler to build the real kernel sources. A launch runs the grid's
// threads one after another, last first, which suits kernels that never wait for each other.
// __CUDA_ARCH__ stays undefined, so whatever runs here reports the path `cpu`.
#define __CUDACC__
#define __device__
#define __global__
#define __forceinline__ inline

struct Index {
  unsigned x;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

inline void atomicAdd(unsigned long long* total, unsigned long long amount) { *total += amount; }
inline void atomicOr(unsigned long long* word, unsigned long long bits) { *word |= bits; }
inline int __popcll(unsigned long long word) { return __builtin_popcountll(word); }

// Returns false if the launcher's argument is not the size of the kernel's parameter.
template <class Parameter>
bool run_grid(void (*kernel)(Parameter), unsigned blocks, unsigned threads, const void* argument,
              unsigned size) {
  if (size != sizeof(Parameter)) return false;
  Parameter parameter;
  __builtin_memcpy(&parameter, argument, size);
  gridDim.x = blocks;
  blockDim.x = threads;
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    for (threadIdx.x = threads; threadIdx.x-- > 0;) kernel(parameter);
  }
  return true;
}
