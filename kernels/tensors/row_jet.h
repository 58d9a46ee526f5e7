// Holds what the host and a GPU share to differentiate a softmax-gated reconstruction twice.
//
// With t = s z and F = first, second[a, b] = (delta_ab s - t_b) F_a - t_a F_b. So once F is known,
// each element of `second` is two products, and the curvature follows from the gradient alone.
#pragma once

#include "../device/portable.h"

namespace kenflow {

constexpr u64 kMostAtoms = 64;

// The one argument of the row-jet kernels. An input that is not given is null.
struct RowJet {
  const double* logits;
  const double* decoded;
  const double* weights;
  const double* residuals;
  const double* targets;
  double* value;
  double* first;
  double* second;
  double* gram;
  double* gradient;
  double* curvature;
  u64* overflowed;  // set if a result may not be finite, which spares reading them all again
  double* scratch;
  u64 scratch_doubles;  // of each worker
  u64 rows;
  u64 atoms;
  u64 width;
  double inv_tau;
  u64 workers;
};

KENFLOW_INLINE double root_weight(const RowJet& jet, u64 row) {
  return jet.weights ? sqrt(jet.weights[row]) : 1;
}

// second[a, b] = of_a F_a + of_b F_b, which is symmetric to the last bit.
struct Mixture {
  double of_a, of_b;
  KENFLOW_INLINE double operator()(double a, double b) const { return of_a * a + of_b * b; }
};

KENFLOW_INLINE Mixture mixture(double inv_tau, const double* gates, u64 a, u64 b) {
  if (a == b) return {inv_tau * (1 - 2 * gates[a]), 0};
  return {-inv_tau * gates[b], -inv_tau * gates[a]};
}

}  // namespace kenflow
