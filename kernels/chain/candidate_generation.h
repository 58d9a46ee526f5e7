// Writes every guess of the subjective atoms. A candidate assumes the bits of its own number.
#pragma once

#include "round.h"

namespace kenflow {

KENFLOW_INLINE u64 generation_items(const Round& round) {
  return round.literal_count * round.plane_words();
}

// Writes one word of one literal's plane. Small tasks share a word.
KENFLOW_INLINE void generate_word(const Round& round, u64 item) {
  const u64 literal = item / round.plane_words();
  const u64 first = item % round.plane_words() * 64;
  const u64 end = lesser(first + 64, round.task_count << round.candidate_bits);
  u64 word = 0;
  for (u64 candidate = first; candidate < end; candidate += round.task_candidates()) {
    const u64 number = round.tasks[candidate >> round.candidate_bits].first_candidate +
                       (candidate & (round.task_candidates() - 1));
    const u64 bits = counting_pattern(literal, number / 64) >> number % 64;
    word |= (bits & low_bits(round.task_candidates())) << (candidate - first);
  }
  round.assumptions[item] = word;
}

}  // namespace kenflow
