// Answers one question for many rows by going through their fillings, most of which are never
// looked at. host_branching.h is the search of one lane; here lanes are filled and their ends read.

enum class Aim {
  // Only the tests of searched variables are decided, so both "yes" and "no" can be trusted.
  kExact,
  // Other tests and comparisons are decided too, as if they were free. Only "no" can be trusted.
  kRefute,
};

class Search {
 public:
  Search(const Round& round, Arena& arena, Evaluator& evaluator, Lanes& lanes,
         const Questions& questions, Effort& effort)
      : round_(round),
        evaluator_(evaluator),
        lanes_(lanes),
        questions_(questions),
        effort_(effort),
        branching_(round, arena, evaluator.may, lanes),
        deadlines_(arena.take<u64>(kLanes)) {}

  // The cone is that of the output.
  void run(const Cone& cone, u64 output, u64 side, const u64* rows, Aim aim) {
    Queue queue = questions_.queue(rows);
    if (!queue.has_rows() || !branching_.begin(cone, aim == Aim::kRefute)) return;
    aim_ = aim;
    lanes_.prepare(cone);
    const u32 goal = round_.lines[output] ^ side;
    const u64 allowance = turns_allowed(cone);
    Plane active{}, empty{}, in_doubt{};
    u64 next_deadline = allowance;
    for (u64 turn = 0;; ++turn) {
      if (turn == next_deadline) next_deadline = give_up(active, turn, turn + allowance);
      if (active.count() <= kLanes / 2 && queue.has_rows()) {
        const Plane taken = lanes_.take(queue, ~active, cone);
        each_lane(taken, [&](u64 lane) { deadlines_[lane] = turn + allowance; });
        start(cone, ~active);
        active |= taken, empty &= ~taken, in_doubt &= ~taken;
      }
      if (!active.any()) return;
      effort_.lanes += active.count();

      empty |= evaluate(cone);
      const Plane possible = active & ~empty & evaluator_.may[goal];
      const Plane found = possible & ~evaluator_.may[goal ^ 1], open = possible & ~found;
      const Plane forced = branching_.force(cone, goal, open);
      const Plane stuck = branching_.decide(open & ~forced);
      const Plane exhausted = branching_.backtrack((active & ~possible) | stuck);
      empty = branching_.close();
      in_doubt |= stuck;
      active &= ~(found | exhausted);

      if (aim == Aim::kExact) {
        each_lane(found, [&](u64 lane) { questions_.confirm(output, side, lanes_.rows[lane]); });
        effort_.witnesses += found.count();
      }
      each_lane(exhausted & ~in_doubt,
                [&](u64 lane) { questions_.refute(output, side, lanes_.rows[lane]); });
    }
  }

 private:
  // A question may take about as long as the general engine would need for its row. The limit is
  // counted in turns, so that whether a row is set aside depends on nothing but the row.
  static u64 turns_allowed(const Cone& cone) {
    const u64 operations = 20 * (cone.tests.count + cone.steps.count) + 300 * cone.numbers;
    return greater(1024, lesser(1 << 15, (1 << 26) / operations));
  }

  // Frees the lanes whose time is up, and returns the next turn at which some lane's may be.
  u64 give_up(Plane& active, u64 turn, u64 next) const {
    each_lane(active.copy(), [&](u64 lane) {
      if (deadlines_[lane] == turn) {
        active.words()[lane / 64] ^= 1ull << lane % 64;
      } else {
        next = lesser(next, deadlines_[lane]);
      }
    });
    return next;
  }

  void start(const Cone& cone, const Plane& lanes) {
    branching_.restart(lanes);
    if (aim_ == Aim::kRefute) return;
    for (const u32 test : cone.tests) {
      if (!round_.columns[round_.nodes[test].first].is_searched) {
        memcpy(evaluator_.may + 2 * test, lanes_.box + 2 * test, 2 * sizeof(Plane));
      }
    }
  }

  // Returns the lanes whose box contradicts what they assume of a comparison.
  Plane evaluate(const Cone& cone) {
    Plane empty{};
    const auto value = [&](u32 variable, Intervals& out) {
      out = lanes_.ends(variable);
      if (round_.columns[variable].is_searched) narrow(variable, out);
      widen(out);
    };
    evaluator_.run(cone, value, [&](u32 comparison) {
      if (aim_ == Aim::kRefute) empty |= branching_.restrict_comparison(comparison);
    });
    return empty;
  }

  // Narrows a blank's ends to the first and last point of the classes that its tests have left.
  void narrow(u32 number, Intervals& range) const {
    const Variable& variable = round_.variables[number];
    const double* points = round_.points + variable.first_point;
    const Plane blank = lanes_.blanks(number).copy();
    const Plane* may = evaluator_.may + 2 * variable.first_test;
    const Node* tests = round_.nodes + variable.first_test;
    if (!blank.any()) return;
    // Class n lies between the tests n - 1 and n.
    for (u32 n = 0; n <= variable.tests; ++n) {
      const bool is_first = n == 0, is_last = n == variable.tests;
      const Plane may_reach = is_first ? blank.copy() : blank & may[2 * n - 2];
      const Plane may_stay = is_last ? blank.copy() : blank & may[2 * n + 1];
      const Plane lowest = is_first ? may_stay.copy() : may_stay & ~may[2 * n - 1];
      const Plane highest = is_last ? may_reach.copy() : may_reach & ~may[2 * n];
      const u32 from = is_first ? 0 : tests[n - 1].second;
      const u32 to = is_last ? variable.points : tests[n].second;
      if (from < variable.points) lower(range.below, lowest, -points[from]);
      if (to > 0) lower(range.high, highest, points[to - 1]);
    }
  }

  static void lower(Doubles* ends, const Plane& lanes, double most) {
    for (u64 word = 0; word < kPlaneWords; ++word) {
      if (!lanes.words()[word]) continue;
      for (u64 at = word * 64 / kDoubles; at < (word + 1) * 64 / kDoubles; ++at) {
        ends[at] = blend(bits_for(lanes, at), smaller(ends[at], all(most)), ends[at]);
      }
    }
  }

  const Round& round_;
  Evaluator& evaluator_;
  Lanes& lanes_;
  const Questions& questions_;
  Effort& effort_;
  Branching branching_;
  u64* const deadlines_;  // for each lane, the turn at which it gives up
  Aim aim_ = Aim::kExact;
};
