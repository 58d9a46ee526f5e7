// Answers one question for many rows by halving the ranges of their blanks, depth first.
//
// This is branch and prune. A box over which the goal surely fails is dropped, one over which it
// surely holds says "yes", and any other is cut in two. Every box holds a real filling. So a narrow
// band that no point falls in is found, and intervals that were too wide become narrow enough.

class Splitting {
 public:
  Splitting(const Round& round, Arena& arena, Evaluator& evaluator, Lanes& lanes,
            const Questions& questions, Effort& effort)
      : round_(round),
        evaluator_(evaluator),
        lanes_(lanes),
        questions_(questions),
        effort_(effort),
        splittable_{arena.take<u32>(round.variable_count)},
        ranges_(arena.take<Intervals>(round.variable_count)),
        node_matters_(arena.take<Plane>(round.node_count)),
        variable_matters_(arena.take<Plane>(round.variable_count)),
        walks_(arena.take<Walk>(kLanes)),
        cuts_(arena.take<Cut>(kMostDepth * kLanes)) {}

  // The cone is that of the output.
  void run(const Cone& cone, u64 output, u64 side, const u64* rows) {
    Queue queue = questions_.queue(rows);
    if (!queue.has_rows() || !prepare(cone)) return;
    const u32 goal = round_.lines[output] ^ side;
    for (Plane active{}; active.any() || queue.has_rows();) {
      if (active.count() <= kLanes / 2 && queue.has_rows()) {
        active |= start(lanes_.take(queue, ~active, cone));
      }
      effort_.lanes += active.count();
      evaluate(cone);
      const Plane possible = active & evaluator_.may[goal];
      const Plane found = possible & ~evaluator_.may[goal ^ 1];
      each_lane(found, [&](u64 lane) { questions_.confirm(output, side, lanes_.rows[lane]); });
      effort_.witnesses += found.count();
      active &= ~found;
      find_what_matters(cone, goal, active & possible);
      each_lane(active.copy(), [&](u64 lane) {
        Walk& walk = walks_[lane];
        const bool is_open = possible.has(lane);
        if (++walk.turns < kMostTurns && is_open && descend(lane)) return;
        walk.is_in_doubt |= is_open;
        const bool has_more = go_on(lane);
        if (has_more && walk.turns < kMostTurns) return;
        if (!has_more && !walk.is_in_doubt) questions_.refute(output, side, lanes_.rows[lane]);
        active.words()[lane / 64] ^= 1ull << lane % 64;
      });
    }
  }

 private:
  static constexpr u32 kMostTurns = 1024, kMostDepth = 160;

  // A lane's way through its boxes. It is in doubt once it has left a box that was still open.
  struct Walk {
    u32 turns, depth, is_in_doubt;
  };

  struct Cut {
    u32 position;  // of its variable, among the splittable ones
    u32 is_in_second;
    Range whole, second;
  };

  bool is_splittable(u32 number) const {
    return round_.columns[number].filled && round_.variables[number].between != kUnknown;
  }

  bool prepare(const Cone& cone) {
    splittable_.count = 0;
    for (const u32 variable : cone.variables) {
      if (is_splittable(variable)) splittable_.add(variable), fill(ranges_[variable], 1, 1);
    }
    for (const u32 step : cone.steps) node_matters_[step] = Plane{};
    for (const u32 test : cone.tests) node_matters_[test] = Plane{};
    lanes_.prepare(cone);
    return splittable_.count;
  }

  Range range_of(u32 variable, u64 lane) const {
    return {ranges_[variable].low_end(lane), ranges_[variable].high_end(lane)};
  }

  void set(u32 variable, u64 lane, Range range) const {
    ranges_[variable].set(lane, range.low, range.high);
  }

  Range span_of_points(const Variable& variable) const {
    const double* points = round_.points + variable.first_point;
    return {points[0], points[variable.points - 1]};
  }

  Plane start(const Plane& taken) const {
    each_lane(taken, [&](u64 lane) { walks_[lane] = {}; });
    for (const u32 number : splittable_) {
      const Variable& variable = round_.variables[number];
      each_lane(taken & lanes_.blanks(number), [&](u64 lane) {
        const u64 row = 64 * questions_.first_word + lanes_.rows[lane];
        const double low = low_end(variable, round_.columns[number], row);
        const double high = high_end(variable, round_.columns[number], row);
        const Range span =
            variable.between == kNothing ? span_of_points(variable) : Range{low, high};
        set(number, lane, {fmin(fmax(span.low, low), high), fmax(fmin(span.high, high), low)});
      });
    }
    return taken.copy();
  }

  void evaluate(const Cone& cone) const {
    for (const u32 test : cone.tests) {
      const Node& node = round_.nodes[test];
      Plane* may = evaluator_.may + 2 * test;
      memcpy(may, lanes_.box + 2 * test, 2 * sizeof(Plane));
      if (!is_splittable(node.first) || !(may[0] & may[1]).any()) continue;
      const Plane filled = ~lanes_.blanks(node.first);
      const Intervals& range = ranges_[node.first];
      may[0] &= filled | lanes_at_least<Doubles>(range.high, node.low);
      may[1] &= filled | lanes_at_least<Doubles>(range.below, nextafter(-node.low, kInfinity));
    }
    const auto value = [&](u32 variable, Intervals& out) {
      const Intervals& whole = lanes_.ends(variable);
      const Intervals& part = is_splittable(variable) ? ranges_[variable] : whole;
      for (u64 at = 0; at < kVectors; ++at) {
        const u64 blank = bits_for(lanes_.blanks(variable), at);
        out.below[at] = widened(blend(blank, part.below[at], whole.below[at]));
        out.high[at] = widened(blend(blank, part.high[at], whole.high[at]));
      }
    };
    evaluator_.run(cone, value, [](u32) {});
  }

  // Finds for each variable the lanes in which the goal reads it through gates that are all open.
  void find_what_matters(const Cone& cone, u32 goal, const Plane& lanes) const {
    for (const u32 variable : cone.variables) variable_matters_[variable] = Plane{};
    node_matters_[goal / 2] = lanes.copy();
    for (const Numbered* nodes : {&cone.steps, &cone.tests}) {
      for (const u32* at = nodes->end(); at-- != nodes->begin();) {
        const Node& node = round_.nodes[*at];
        Plane matters = node_matters_[*at].copy();
        node_matters_[*at] = Plane{};
        if (node.operation < kConstant) {
          matters &= evaluator_.may[2 * *at] & evaluator_.may[2 * *at + 1];
        }
        if (node.operation == kTest || node.operation == kValue) {
          variable_matters_[node.first] |= matters & lanes_.blanks(node.first);
        }
        each_operand(round_, node, [&](u32 operand) { node_matters_[operand] |= matters; });
      }
    }
  }

  // Halves the next range that matters, and enters its first half. The variables take turns.
  bool descend(u64 lane) const {
    Walk& walk = walks_[lane];
    if (walk.depth == kMostDepth) return false;
    u32 position =
        walk.depth ? cuts_[(walk.depth - 1) * kLanes + lane].position : splittable_.count;
    for (u64 tried = 0; tried < splittable_.count; ++tried) {
      position = position + 1 < splittable_.count ? position + 1 : 0;
      const u32 number = splittable_.first[position];
      if (!variable_matters_[number].has(lane)) continue;
      const Variable& variable = round_.variables[number];
      const Range whole = range_of(number, lane);
      if (variable.between == kAllDoubles && is_too_fine(span_of_points(variable), whole)) break;
      Halves halves;
      if (variable.between == kNothing
              ? halve_points(round_.points + variable.first_point, variable.points, whole, halves)
              : halve_numbers(variable.between, span_of_points(variable), whole, halves)) {
        cuts_[walk.depth++ * kLanes + lane] = {position, false, whole, halves.second};
        set(number, lane, halves.first);
        return true;
      }
    }
    return false;
  }

  // Enters the second half of the last cut that has one left, and says whether there was one.
  bool go_on(u64 lane) const {
    for (Walk& walk = walks_[lane]; walk.depth; --walk.depth) {
      Cut& cut = cuts_[(walk.depth - 1) * kLanes + lane];
      set(splittable_.first[cut.position], lane, cut.is_in_second ? cut.whole : cut.second);
      if (!cut.is_in_second) return cut.is_in_second = true;
    }
    return false;
  }

  const Round& round_;
  Evaluator& evaluator_;
  Lanes& lanes_;
  const Questions& questions_;
  Effort& effort_;
  Numbered splittable_;
  Intervals* const ranges_;  // for each variable; only those of blanks mean anything
  Plane *const node_matters_, *const variable_matters_;
  Walk* const walks_;
  Cut* const cuts_;  // for each depth, one for each lane
};
