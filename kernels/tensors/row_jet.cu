// Runs row_jet.h on a GPU. A block takes a row, 32 columns at a time, a column to a lane. So a warp
// moves 256 neighbouring bytes, and `decoded` is read once, into shared memory.
#include "../device/grid.h"
#include "row_jet.h"

namespace kenflow {

constexpr u32 kJetThreads = 128;
constexpr u32 kJetWarps = kJetThreads / kWarp;

struct JetTile {
  double gates[kMostAtoms];
  // One for each atom, then the residuals. The odd length spreads a column over the banks.
  double lines[kMostAtoms + 1][kWarp + 1];
};

KENFLOW_INLINE double noting_overflow(const RowJet& jet, double result) {
  if (!(fabs(result) <= 1.7976931348623157e308)) *jet.overflowed = 1;
  return result;
}

// By the first warp, two atoms to a lane.
KENFLOW_INLINE void softmax(const RowJet& jet, u64 row, double* gates) {
  if (threadIdx.x >= kWarp) return;
  const double* logits = jet.logits + row * jet.atoms;
  const u32 low = threadIdx.x, high = low + kWarp;
  const double of_low = logits[low < jet.atoms ? low : 0];
  const double of_high = logits[high < jet.atoms ? high : 0];
  double highest = fmax(of_low, of_high);
  for (u32 distance = kWarp / 2; distance > 0; distance /= 2) {
    highest = fmax(highest, __shfl_xor_sync(kAllLanes, highest, distance));
  }
  const double low_share = low < jet.atoms ? exp(jet.inv_tau * (of_low - highest)) : 0;
  const double high_share = high < jet.atoms ? exp(jet.inv_tau * (of_high - highest)) : 0;
  const double total = warp_sum(low_share + high_share);
  gates[low] = low_share / total;
  gates[high] = high_share / total;
}

// Leaves the first derivatives in the tile, with zeros past the last column, and writes the value.
KENFLOW_INLINE void differentiate(const RowJet& jet, u64 row, u64 first_column, JetTile& tile) {
  const u32 lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, atoms = jet.atoms;
  const u64 column = first_column + lane, at = row * jet.width + column;
  const bool inside = column < jet.width;
  __syncthreads();
#pragma unroll 4
  for (u32 a = warp; a < atoms; a += kJetWarps) {
    tile.lines[a][lane] = inside ? jet.decoded[(row * atoms + a) * jet.width + column] : 0;
  }
  if (first_column == 0) softmax(jet, row, tile.gates);
  __syncthreads();
  double value = 0;
  for (u32 a = 0; a < atoms; ++a) value = fma(tile.gates[a], tile.lines[a][lane], value);
  __syncthreads();
  const double root = root_weight(jet, row);
  for (u32 a = warp; a < atoms; a += kJetWarps) {
    tile.lines[a][lane] = jet.inv_tau * root * tile.gates[a] * (tile.lines[a][lane] - value);
  }
  if (warp == 0) {
    double residual = 0;
    if (inside) jet.value[at] = noting_overflow(jet, value);
    if (inside && jet.residuals) residual = jet.residuals[at];
    if (inside && jet.targets) residual = root * (value - jet.targets[at]);
    tile.lines[atoms][lane] = residual;
  }
  __syncthreads();
}

// Adds the tile's part to a product of two lines. The residuals' line gives the gradient. Each sum
// has one owner, which keeps it in the output between tiles.
KENFLOW_INLINE void add_product(const RowJet& jet, u64 row, u32 x, u32 y, double part,
                                bool is_first_tile) {
  const u32 atoms = jet.atoms;
  if (y > x || y >= atoms || x > atoms || (x == atoms && !jet.gradient)) return;
  double* gram = jet.gram + row * atoms * atoms;
  double& total = x == atoms ? jet.gradient[row * atoms + y] : gram[x * atoms + y];
  const double sum = (is_first_tile ? 0 : total) + part;
  total = noting_overflow(jet, sum);
  if (x < atoms) gram[y * atoms + x] = sum;
}

// Multiplies the tile's lines, in squares of two by two that cover the lower triangle. Where those
// are too few to fill a warp, several neighbouring lanes share the columns of each.
KENFLOW_INLINE void add_products(const RowJet& jet, u64 row, const JetTile& tile,
                                 bool is_first_tile) {
  const u32 atoms = jet.atoms, side = atoms / 2 + 1, squares = side * (side + 1) / 2;
  u32 sharing = 1;
  while (2 * sharing * squares <= kWarp) sharing *= 2;
  const u32 lane = threadIdx.x % kWarp, share = lane % sharing;
  for (u32 item = threadIdx.x; item - lane < squares * sharing; item += kJetThreads) {
    const u32 square = lesser(item / sharing, squares - 1);
    const u32 down = (u32(sqrtf(8 * square + 1)) - 1) / 2;
    const u32 a = 2 * down, b = 2 * square - down * (down + 1);
    const double* tall[2] = {tile.lines[a], tile.lines[lesser(a + 1, atoms)]};
    const double* wide[2] = {tile.lines[b], tile.lines[lesser(b + 1, atoms)]};
    double sums[4] = {};
#pragma unroll 4
    for (u32 column = share; column < kWarp; column += sharing) {
      for (u32 i = 0; i < 4; ++i) sums[i] = fma(tall[i / 2][column], wide[i % 2][column], sums[i]);
    }
    for (u32 distance = 1; distance < sharing; distance *= 2) {
      for (double& sum : sums) sum += __shfl_xor_sync(kAllLanes, sum, distance);
    }
    for (u32 i = share; i < 4 && item < squares * sharing; i += sharing) {
      const double part = i == 0 ? sums[0] : i == 1 ? sums[1] : i == 2 ? sums[2] : sums[3];
      add_product(jet, row, a + i / 2, b + i % 2, part, is_first_tile);
    }
  }
}

}  // namespace kenflow

extern "C" __global__ void row_jet_channels(const kenflow::RowJet jet) {
  using namespace kenflow;
  __shared__ JetTile tile;
  const u32 lane = threadIdx.x % kWarp, atoms = jet.atoms;
  for (u64 row = blockIdx.x; row < jet.rows; row += gridDim.x) {
    for (u64 column = 0; column < jet.width; column += kWarp) {
      differentiate(jet, row, column, tile);
      if (column + lane >= jet.width) continue;
      for (u32 a = threadIdx.x / kWarp; a < atoms; a += kJetWarps) {
        const double first = tile.lines[a][lane];
        jet.first[(row * atoms + a) * jet.width + column + lane] = noting_overflow(jet, first);
        double* second = jet.second + (row * atoms + a) * atoms * jet.width + column + lane;
        for (u32 b = 0; b < atoms; ++b, second += jet.width) {
          *second = noting_overflow(
              jet, mixture(jet.inv_tau, tile.gates, a, b)(first, tile.lines[b][lane]));
        }
      }
    }
  }
}

extern "C" __global__ void row_jet_gauss_newton(const kenflow::RowJet jet) {
  using namespace kenflow;
  __shared__ JetTile tile;
  const u32 atoms = jet.atoms;
  for (u64 row = blockIdx.x; row < jet.rows; row += gridDim.x) {
    for (u64 column = 0; column < jet.width; column += kWarp) {
      differentiate(jet, row, column, tile);
      add_products(jet, row, tile, column == 0);
    }
    if (!jet.gradient) continue;
    __syncthreads();
    const double* gradient = jet.gradient + row * atoms;
    for (u32 pair = threadIdx.x; pair < atoms * atoms; pair += kJetThreads) {
      const u32 a = pair / atoms, b = pair % atoms;
      jet.curvature[row * atoms * atoms + pair] =
          noting_overflow(jet, mixture(jet.inv_tau, tile.gates, a, b)(gradient[a], gradient[b]));
    }
  }
}
