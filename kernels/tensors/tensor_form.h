// Compiles every tensor kernel for one instruction set. Whoever includes this has defined
// kInstructionSet, the vectors, `multiply_add` and `stream`.
// clang-format off
#include "scan_host.h"
#include "row_jet_host.h"
#include "gdn_convolution_host.h"
#include "gdn_recurrence_host.h"
// clang-format on

constexpr Form kForm{kInstructionSet, scan_values,         jet_channels,       jet_gauss_newton,
                     convolve_heads,  verify_heads<false>, verify_heads<true>, restore_windows,
                     restore_states,  commit_positions};
