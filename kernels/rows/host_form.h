// Compiles every row kernel for one instruction set. Whoever includes this has defined
// kInstructionSet, BitPicker, and the vectors with their few operations.
// clang-format off
#include "host_planes.h"
#include "host_intervals.h"
#include "host_columns.h"
#include "host_generation.h"
#include "host_evaluation.h"
#include "host_tests.h"
#include "host_lanes.h"
#include "host_questions.h"
#include "host_witnesses.h"
#include "host_branching.h"
#include "host_search.h"
#include "host_halving.h"
#include "host_splitting.h"
#include "host_filtering.h"
#include "host_validation.h"
// clang-format on

constexpr Form kForm{kInstructionSet, generate_tiles, scratch_bytes, filter_tiles, validate_words};
