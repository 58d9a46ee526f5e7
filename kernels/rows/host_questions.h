// Keeps what is still to be found out about a chunk of rows.
//
// Where a row's box leaves an output open, there are two questions: can it hold (side 0), and can
// it fail (side 1)? Both bits are set in the world-view buffer, and an answer of "no" clears one.

class Questions {
 public:
  u64 first_word = 0, words = 0;  // the chunk's place in the round

  Questions(const Round& round, Arena& arena)
      : round_(round),
        stride_(round.chunk_tiles * kPlaneWords),
        open_(arena.take<u64>(2 * round.output_count * stride_)) {}

  // The rows in which a question is open.
  u64* rows(u64 output, u64 side) const { return open_ + (2 * output + side) * stride_; }

  Queue queue(const u64* rows) const { return {rows, first_word, words}; }

  // Writes the rows that have any question, and says whether there are some.
  bool find_open(u64* found) const {
    Plane some{};
    for (u64 word = 0; word < words; word += kPlaneWords) {
      Plane open{};
      for (u64 question = 0; question < 2 * round_.output_count; ++question) {
        open |= *reinterpret_cast<const Plane*>(open_ + question * stride_ + word);
      }
      write_plane(found + word, open, kPlaneWords);
      some |= open;
    }
    return some.any();
  }

  void confirm(u64 output, u64 side, u64 row) const {
    rows(output, side)[row / 64] &= ~(1ull << row % 64);
  }

  // A box has some filling, so where an output cannot come out one way, it can the other.
  void refute(u64 output, u64 side, u64 row) const {
    confirm(output, 0, row), confirm(output, 1, row);
    round_.world_line(output, side)[first_word + row / 64] &= ~(1ull << row % 64);
  }

 private:
  const Round& round_;
  const u64 stride_;
  u64* const open_;
};

// What a worker has done. It is added to the round's tally at the end.
struct Effort {
  u64 filtered = 0, lanes = 0, witnesses = 0;
};
