// Keeps the candidates that their belief sets bear out, 64 at a time.
#pragma once

#include "round.h"

namespace kenflow {

// Zero is what the reset leaves, so a candidate that no thread judged is counted nowhere.
enum Verdict : u8 { kAccepted = 1, kNoBeliefSet, kUnsupportedAssumption, kViolatedConstraint };

KENFLOW_INLINE u64 validation_items(const Round& round) {
  return round.task_count * round.task_words();
}

// The candidates in whose belief sets a subjective atom really holds.
KENFLOW_INLINE u64 observed_truth(const Round& round, u64 task, u64 word, u32 subjective) {
  const LaneProgram& program = round.program(task);
  const u32 atom = program.at(program.subjective_at)[subjective];
  const WorldRow& row = round.world_row(task, 1 + atom / 2, word);
  return atom & 1 ? row.holds : ~row.fails;
}

KENFLOW_INLINE void validate_word(const Round& round, u64 item) {
  const u64 task = item / round.task_words(), word = item % round.task_words();
  const LaneProgram& program = round.program(task);
  const u64 inhabited = round.world_row(task, 0, word).holds;

  u64 unsupported = 0;
  for (u32 literal = 0; literal < round.literal_count; ++literal) {
    unsupported |= round.assumed(task, literal, word) ^ observed_truth(round, task, word, literal);
  }

  u64 violated = 0;
  const u32* next = program.at(program.constraints_at);
  for (u32 constraint = 0; constraint < program.constraint_count; ++constraint) {
    u64 body = ~0ull;
    for (u32 length = *next++; length > 0; --length, ++next) {
      body &= observed_truth(round, task, word, *next / 2) ^ (0 - u64(*next & 1));
    }
    violated |= body;
  }

  u8* verdicts = round.verdicts + (task << round.candidate_bits) + 64 * word;
  for (u64 bit = 0; bit < lesser(64, round.task_candidates()); ++bit) {
    verdicts[bit] = !((inhabited >> bit) & 1)  ? kNoBeliefSet
                    : (unsupported >> bit) & 1 ? kUnsupportedAssumption
                    : (violated >> bit) & 1    ? kViolatedConstraint
                                               : kAccepted;
  }
}

}  // namespace kenflow
