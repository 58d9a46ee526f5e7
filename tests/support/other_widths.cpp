// The filter at the vector widths of AVX-512 and NEON, in whatever instructions this machine has.
#include "../../kernels/chain/chain.cpp"

namespace kenflow {

using Generic128 = u64 __attribute__((vector_size(16)));
using Generic512 = u64 __attribute__((vector_size(64)));

extern "C" void filter_models_128(const Round* round, u64, Execution* ran) {
  filter_tiles<Generic128, 8>(*round, round->slice_begin, round->slice_end, round->scratch);
  *ran = {kPlain, 1};
}

extern "C" void filter_models_512(const Round* round, u64, Execution* ran) {
  filter_tiles<Generic512, 2>(*round, round->slice_begin, round->slice_end, round->scratch);
  *ran = {kPlain, 1};
}

}  // namespace kenflow
