// Every guess of the subjective atoms: a candidate's assumptions are the bits of its number.
#ifndef KENFLOW_CANDIDATE_GENERATION_H
#define KENFLOW_CANDIDATE_GENERATION_H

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

#endif
