// Answers questions by example. In each trial every blank takes one of its points, and an output
// that then surely holds, or surely fails, can do so.

// Returns which of a variable's points a trial gives it. The first trials are the first points, the
// last and the middle ones. Later ones go round all the points, take random ends, or take any. No
// choice depends on the row, so neither does an answer on the rows beside it.
inline u64 point_in_trial(u64 variable, u64 points, u64 trial) {
  if (trial < 3) return trial == 0 ? 0 : trial == 1 ? points - 1 : points / 2;
  const auto mixed = [](u64 seed) {  // the last steps of SplitMix64
    seed = (seed ^ seed >> 30) * 0xbf58476d1ce4e5b9;
    seed = (seed ^ seed >> 27) * 0x94d049bb133111eb;
    return seed ^ seed >> 31;
  };
  const u64 random = mixed((variable << 32 | trial) + 0x9e3779b97f4a7c15);
  if (trial % 4 == 0) return (mixed(variable) % points + trial / 4) % points;
  return trial % 4 == 3 ? random % 2 * (points - 1) : random % points;
}

class Witnesses {
 public:
  Witnesses(const Round& round, Arena& arena, Evaluator& evaluator, Lanes& lanes,
            const Questions& questions, Effort& effort)
      : round_(round),
        evaluator_(evaluator),
        lanes_(lanes),
        questions_(questions),
        effort_(effort),
        open_(arena.take<Plane>(2 * round.output_count)),
        points_(arena.take<double>(round.variable_count)) {}

  // Runs the trials from `begin` to `end` on some rows. The cone is that of all outputs.
  void run(const Cone& cone, const u64* rows, u64 begin, u64 end) {
    lanes_.prepare(cone);
    for (Queue queue = questions_.queue(rows); queue.has_rows();) {
      Plane asking = lanes_.take(queue, ~Plane{}, cone);
      take_questions();
      for (u64 trial = begin; trial < end && asking.any(); ++trial) {
        effort_.lanes += asking.count();
        evaluate(cone, trial);
        asking = Plane{};
        for (u64 question = 0; question < 2 * round_.output_count; ++question) {
          const u32 goal = round_.lines[question / 2] ^ question % 2;
          asking |= open_[question] &= evaluator_.may[goal ^ 1];
        }
      }
      return_questions();
    }
  }

 private:
  void evaluate(const Cone& cone, u64 trial) {
    for (const u32 number : cone.variables) {
      const Variable& variable = round_.variables[number];
      if (!variable.points) continue;
      const u64 point = point_in_trial(number, variable.points, trial);
      points_[number] = round_.points[variable.first_point + point];
    }
    for (const u32 test : cone.tests) {
      const u32 number = round_.nodes[test].first;
      if (round_.variables[number].points) {
        pin_test(test, points_[number], evaluator_.may);
      } else {
        memcpy(evaluator_.may + 2 * test, lanes_.box + 2 * test, 2 * sizeof(Plane));
      }
    }
    const auto value = [&](u32 number, Intervals& out) {
      if (round_.variables[number].points) return pin_value(number, points_[number], out);
      out = lanes_.ends(number);
      widen(out);
    };
    evaluator_.run(cone, value, [](u32) {});
  }

  // Sets a test's planes for its variable at a point, which is first moved into each lane's range.
  KENFLOW_INLINE void pin_test(u32 test, double point, Plane* may) const {
    const Plane holds =
        point >= round_.nodes[test].low ? lanes_.box[2 * test].copy() : ~lanes_.box[2 * test + 1];
    may[2 * test] = holds.copy(), may[2 * test + 1] = ~holds;
  }

  // Gives that variable's intervals.
  void pin_value(u32 variable, double point, Intervals& out) const {
    const Intervals& range = lanes_.ends(variable);
    const Negation minus;
    for (u64 at = 0; at < kVectors; ++at) {
      const Doubles value = smaller(larger(all(point), minus(range.below[at])), range.high[at]);
      out.below[at] = widened(minus(value)), out.high[at] = widened(value);
    }
  }

  void take_questions() {
    for (u64 question = 0; question < 2 * round_.output_count; ++question) {
      const u64* rows = questions_.rows(question / 2, question % 2);
      open_[question] = Plane{};
      for (const Move* move = lanes_.moves; move < lanes_.moves + lanes_.move_count; ++move) {
        open_[question].words()[move->to] |= move->to_lanes(rows[move->from]);
      }
    }
  }

  void return_questions() {
    u64 answered = 0;
    for (u64 question = 0; question < 2 * round_.output_count; ++question) {
      u64* rows = questions_.rows(question / 2, question % 2);
      for (const Move* move = lanes_.moves; move < lanes_.moves + lanes_.move_count; ++move) {
        const u64 seen = rows[move->from] & move->to_rows(~open_[question].words()[move->to]);
        rows[move->from] ^= seen;
        answered += count_bits(seen);
      }
    }
    effort_.witnesses += answered;
  }

  const Round& round_;
  Evaluator& evaluator_;
  Lanes& lanes_;
  const Questions& questions_;
  Effort& effort_;
  Plane* const open_;     // for each question, the lanes in which it is open
  double* const points_;  // for each variable, its point in this trial
};
