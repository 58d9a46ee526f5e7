// Validates a round. It takes the answers from the rows that were set aside, and counts the rows
// that each method marked as its own.

inline void validate_words(const Round& round, u64 begin, u64 end) {
  u64 settled[kMethods] = {}, mismarked = 0;
  for (u64 word = begin; word < end; ++word) {
    u64 marked = 0, again = 0;
    for (u64 method = 0; method < kMethods; ++method) {
      const u64 marks = round.marks(Method(method))[word];
      settled[method] += count_bits(marks);
      again |= marked & marks;
      marked |= marks;
    }
    mismarked += count_bits(again | (marked ^ low_bits(round.rows - 64 * word)));
    if (const u64 aside = round.marks(kSetAside)[word]) {
      for (u64 output = 0; output < round.output_count; ++output) {
        round.world_line(output, 0)[word] &= ~aside;
        round.world_line(output, 1)[word] &= ~aside;
      }
    }
  }
  for (u64 method = 0; method < kMethods; ++method) {
    atomic_add(&round.membership->settled[method], settled[method]);
  }
  atomic_add(&round.membership->mismarked, mismarked);
}
