// Holds a depth-first search in each lane, over the ways in which a row's tests can come out.
//
// This is the procedure of Davis, Logemann and Loveland, a bit to a lane. The goal is a literal. In
// each turn the lane's box is evaluated, and then a pass back from the goal finds the open literals
// that it needs and those that would help it. The box is narrowed to the first kind. If there are
// none, the lane decides one of the second kind, and will try the opposite if that leads nowhere.
//
// The stack of decisions is three bits for each leaf, and its order is that of the leaves. That is
// sound in whatever order they were decided: a leaf is flipped only once all that agree with it and
// with the decisions before it have been tried, and another decision before it only makes those
// fewer. What was forced is not on the stack, and is worked out again after a flip.

// A test that the search may decide, or a comparison that it takes for one.
struct Leaf {
  Plane decided, holds, flipped;
  u32 node;
  u32 is_first, is_last;  // among the leaves of its variable
};

class Branching {
 public:
  Branching(const Round& round, Arena& arena, Plane* may, const Lanes& lanes)
      : round_(round),
        lanes_(lanes),
        may_(may),
        helps_(arena.take<Plane>(2 * round.node_count)),
        needed_(arena.take<Plane>(2 * round.node_count)),
        allowed_(arena.take<Plane>(2 * round.node_count)),
        leaves_(arena.take<Leaf>(round.node_count)) {}

  // Chooses the leaves: the tests of searched variables, or with `is_abstract` all tests and all
  // comparisons. Returns how many there are.
  u64 begin(const Cone& cone, bool is_abstract) {
    leaf_count_ = 0;
    const auto add = [&](u32 node, bool is_first) {
      if (!is_first) leaves_[leaf_count_ - 1].is_last = false;
      leaves_[leaf_count_++] = {Plane{}, Plane{}, Plane{}, node, is_first, true};
    };
    u32 previous = kNoSlot;
    for (const u32 test : cone.tests) {
      const u32 variable = round_.nodes[test].first;
      if (is_abstract || round_.columns[variable].is_searched) add(test, variable != previous);
      previous = variable;
      forget(test);
    }
    test_count_ = leaf_count_;
    for (const u32 step : cone.steps) {
      const Operation operation = round_.nodes[step].operation;
      if (is_abstract && (operation == kPositive || operation == kNotNegative)) add(step, true);
      forget(step);
    }
    return leaf_count_;
  }

  // Starts some lanes again at their whole box.
  void restart(const Plane& lanes) {
    for (Leaf* leaf = leaves_; leaf < leaves_ + leaf_count_; ++leaf) {
      leaf->decided &= ~lanes, leaf->flipped &= ~lanes;
      widen_again(*leaf, lanes);
    }
  }

  // Applies what was decided or forced about a comparison, which has just been evaluated. Returns
  // the lanes in which it came out otherwise.
  Plane restrict_comparison(u32 node) const {
    may_[2 * node] &= allowed_[2 * node], may_[2 * node + 1] &= allowed_[2 * node + 1];
    return ~(may_[2 * node] | may_[2 * node + 1]);
  }

  // Narrows the boxes of some lanes, in which the goal is open, to what it needs. Returns the lanes
  // that this changed.
  Plane force(const Cone& cone, u32 goal, const Plane& lanes) {
    helps_[goal] = lanes.copy(), needed_[goal] = lanes.copy();
    for (const u32* step = cone.steps.end(); step-- != cone.steps.begin();) pass_back(*step);
    Plane changed{};
    for (const Leaf* leaf = leaves_; leaf < leaves_ + leaf_count_; ++leaf) {
      const u32 literal = 2 * leaf->node;
      const Plane open = may_[literal] & may_[literal + 1];
      const Plane holds = needed_[literal] & open, fails = needed_[literal + 1] & open;
      Plane* state = state_of(*leaf);
      state[0] &= ~fails, state[1] &= ~holds;
      changed |= holds | fails;
      needed_[literal] = Plane{}, needed_[literal + 1] = Plane{};
    }
    return changed;
  }

  // Has each of some lanes decide its first leaf that would help. Returns those that have none.
  Plane decide(Plane lanes) {
    for (Leaf* leaf = leaves_; leaf < leaves_ + leaf_count_; ++leaf) {
      const u32 literal = 2 * leaf->node;
      const Plane open = may_[literal] & may_[literal + 1];
      const Plane here = lanes & open & (helps_[literal] | helps_[literal + 1]);
      leaf->decided |= here;
      leaf->holds = choose(here, helps_[literal], leaf->holds);
      lanes &= ~here;
      helps_[literal] = Plane{}, helps_[literal + 1] = Plane{};
    }
    return lanes;
  }

  // Has each of some lanes flip its last decision that was not flipped yet, and drop those after
  // it. Returns the lanes that have none. It also applies every lane's decisions to its box.
  Plane backtrack(const Plane& lanes) {
    Plane looking = lanes.copy(), may_fail_above{};
    for (Leaf* leaf = leaves_ + leaf_count_; leaf-- != leaves_;) {
      const Plane here = looking & leaf->decided & ~leaf->flipped;
      looking &= ~here;
      leaf->decided &= ~looking;
      leaf->flipped = (leaf->flipped & ~looking) | here;
      leaf->holds ^= here;
      Plane* state = widen_again(*leaf, lanes);
      state[0] &= ~leaf->decided | leaf->holds;
      state[1] &= ~(leaf->decided & leaf->holds);
      // A value that passes a cut passes all lower ones.
      if (!leaf->is_last) state[1] &= may_fail_above;
      may_fail_above = state[1].copy();
    }
    return looking;
  }

  // Has a value that fails a cut fail all higher ones. Returns the lanes with an empty box.
  Plane close() {
    Plane empty{}, may_hold_below{};
    for (const Leaf *leaf = leaves_, *first = leaves_; leaf < leaves_ + leaf_count_; ++leaf) {
      Plane* state = state_of(*leaf);
      if (leaf->is_first) {
        first = leaf;
      } else {
        state[0] &= may_hold_below;
      }
      may_hold_below = state[0].copy();
      empty |= ~(state[0] | state[1]);
      if (leaf->is_last && leaf < leaves_ + test_count_) empty |= without_a_point(first, leaf);
    }
    return empty;
  }

 private:
  // What is asked of a test that is no leaf is never read, and so is not cleared between turns.
  void forget(u32 node) {
    for (const u32 literal : {2 * node, 2 * node + 1}) {
      helps_[literal] = Plane{}, needed_[literal] = Plane{};
    }
  }

  // Returns the two planes that keep how a leaf may still come out.
  KENFLOW_INLINE Plane* state_of(const Leaf& leaf) const {
    return (&leaf < leaves_ + test_count_ ? may_ : allowed_) + 2 * leaf.node;
  }

  KENFLOW_INLINE Plane* widen_again(const Leaf& leaf, const Plane& lanes) const {
    Plane* state = state_of(leaf);
    if (&leaf < leaves_ + test_count_) {
      state[0] = choose(lanes, lanes_.box[2 * leaf.node], state[0]);
      state[1] = choose(lanes, lanes_.box[2 * leaf.node + 1], state[1]);
    } else {
      state[0] |= lanes, state[1] |= lanes;
    }
    return state;
  }

  // Hands on to a step's operands what is asked of it.
  KENFLOW_INLINE void pass_back(u32 step) {
    const Node& node = round_.nodes[step];
    Plane *const helps = helps_, *const needed = needed_;
    const Plane* const may = may_;
    const u32 own = 2 * step;
    if (node.operation != kAll) return pass_back_through_numbers(node, own);
    const Plane open = may[own] & may[own + 1];
    const Plane helps_holding = helps[own] & open, helps_failing = helps[own + 1] & open;
    const Plane must_hold = needed[own] & open;
    Plane must_fail = needed[own + 1] & open;
    helps[own] = helps[own + 1] = needed[own] = needed[own + 1] = Plane{};
    const u32 *first = round_.operands + node.first, *end = first + node.second;
    // Most gates are wanted only one way round, and half of the work falls away.
    if (helps_holding.any()) {
      for (const u32* literal = first; literal < end; ++literal) {
        helps[*literal] |= helps_holding, needed[*literal] |= must_hold;
      }
    }
    if (helps_failing.any()) {
      // A conjunction that must fail forces an operand only if no other can fail.
      Plane some{};
      for (const u32* literal = first; literal < end; ++literal) {
        must_fail &= ~(some & may[*literal ^ 1]);
        some |= may[*literal ^ 1];
      }
      for (const u32* literal = first; literal < end; ++literal) {
        helps[*literal ^ 1] |= helps_failing, needed[*literal ^ 1] |= must_fail;
      }
    }
  }

  // Nothing is forced through a number. Its first plane says where a narrower one would help.
  void pass_back_through_numbers(const Node& node, u32 own) {
    if (node.operation < kConstant) {
      helps_[2 * node.first] |= (helps_[own] | helps_[own + 1]) & unsure(own);
      if (leaf_count_ == test_count_) helps_[own] = helps_[own + 1] = Plane{};
      return;
    }
    const Plane lanes = helps_[own].copy();
    helps_[own] = Plane{};
    if (node.operation == kValue) {
      const Variable& variable = round_.variables[node.first];
      for (u32 test = 0; test < variable.tests; ++test) {
        helps_[2 * (variable.first_test + test) + 1] |= lanes;
      }
    } else if (node.operation == kIndicator) {
      helps_[node.first] |= lanes;
    } else if (node.operation != kConstant) {
      helps_[2 * node.first] |= lanes;
      if (node.operation >= kAdd) helps_[2 * node.second] |= lanes;
    }
  }

  KENFLOW_INLINE Plane unsure(u32 literal) const { return may_[literal] & may_[literal + 1]; }

  // Returns the lanes in which a blank has been narrowed to classes that hold none of its points. A
  // point outside a row's own range is moved into the first or the last class of that.
  KENFLOW_INLINE Plane without_a_point(const Leaf* first, const Leaf* last) const {
    const u32 number = round_.nodes[first->node].first;
    const Variable& variable = round_.variables[number];
    if (!variable.has_gaps || !round_.columns[number].is_searched) return Plane{};
    Plane some{}, may_reach = ~Plane{}, is_lowest{};
    u32 points_below = 0;
    for (const Leaf* leaf = first; leaf <= last; ++leaf) {
      const u32 literal = 2 * leaf->node, rank = round_.nodes[leaf->node].second;
      const Plane has_point = everywhere(rank > points_below) | (is_lowest & everywhere(rank > 0)) |
                              (~lanes_.box[literal] & everywhere(rank < variable.points));
      some |= may_reach & may_[literal + 1] & has_point;
      points_below = rank, may_reach = may_[literal].copy(), is_lowest = ~lanes_.box[literal + 1];
    }
    some |= may_reach & (is_lowest | everywhere(variable.points > points_below));
    return lanes_.blanks(number) & ~some;
  }

  const Round& round_;
  const Lanes& lanes_;
  Plane* const may_;
  Plane *const helps_, *const needed_;  // for each literal; both are zero between turns
  Plane* const allowed_;                // for the literals of comparisons that are leaves
  Leaf* const leaves_;                  // tests, and then comparisons
  u64 leaf_count_ = 0, test_count_ = 0;
};
