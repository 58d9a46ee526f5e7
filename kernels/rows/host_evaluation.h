// Evaluates a program, or the part of it that some gates read, over a box in each lane of a tile.

// A list of nodes, variables or planes, by their numbers.
struct Numbered {
  u32* first;
  u64 count = 0;

  KENFLOW_INLINE const u32* begin() const { return first; }
  KENFLOW_INLINE const u32* end() const { return first + count; }
  KENFLOW_INLINE void add(u32 number) { first[count++] = number; }
};

// The nodes that some literals read, in order. A variable's value brings all of its tests along.
class Cone {
 public:
  Numbered variables, tests, steps;
  u64 numbers = 0;  // how many of the steps are numbers

  Cone(const Round& round, Arena& arena)
      : variables{arena.take<u32>(round.variable_count)},
        tests{arena.take<u32>(round.node_count)},
        steps{arena.take<u32>(round.node_count)},
        round_(round),
        nodes_(arena.take<u64>(round.node_count / 64 + 1)),
        variables_(arena.take<u64>(round.variable_count / 64 + 1)) {}

  void find(const u32* literals, u64 count) {
    const u64 node_words = round_.node_count / 64 + 1;
    const u64 variable_words = round_.variable_count / 64 + 1;
    memset(nodes_, 0, 8 * node_words);
    memset(variables_, 0, 8 * variable_words);
    for (u64 at = 0; at < count; ++at) mark(nodes_, literals[at] / 2);
    for (u64 word = node_words; word--;) {
      for (u64 below = 64; const u64 bits = nodes_[word] & low_bits(below);) {
        below = 63 - __builtin_clzll(bits);
        mark_operands(round_.nodes[64 * word + below]);
      }
    }
    variables.count = tests.count = steps.count = numbers = 0;
    each_mark(variables_, variable_words, [&](u32 variable) { variables.add(variable); });
    each_mark(nodes_, node_words, [&](u32 node) {
      const Operation operation = round_.nodes[node].operation;
      if (operation != kTrue) (operation == kTest ? tests : steps).add(node);
      numbers += operation >= kConstant;
    });
  }

 private:
  static void mark(u64* marks, u64 number) { marks[number / 64] |= 1ull << number % 64; }

  template <class Visit>
  static void each_mark(const u64* marks, u64 words, const Visit& visit) {
    for (u64 word = 0; word < words; ++word) {
      for (u64 bits = marks[word]; bits; bits &= bits - 1) visit(64 * word + lowest_bit(bits));
    }
  }

  void mark_operands(const Node& node) {
    each_operand(round_, node, [&](u32 operand) { mark(nodes_, operand); });
    if (node.operation == kTest || node.operation == kValue) mark(variables_, node.first);
    if (node.operation != kValue) return;
    const Variable& variable = round_.variables[node.first];
    for (u32 test = 0; test < variable.tests; ++test) mark(nodes_, variable.first_test + test);
  }

  const Round& round_;
  u64 *nodes_, *variables_;
};

class Evaluator {
 public:
  Plane* const may;  // for each literal; the caller sets those of the tests

  Evaluator(const Round& round, Arena& arena)
      : may(arena.take<Plane>(2 * round.node_count)),
        round_(round),
        numbers_(arena.take<Intervals>(round.number_slots)) {}

  // `value(variable, out)` gives a variable's intervals. `compared(node)` is called after each
  // comparison of a number with zero, and may narrow its planes.
  template <class Value, class Compared>
  KENFLOW_INLINE void run(const Cone& cone, const Value& value, const Compared& compared) {
    Plane* const planes = may;
    const Node* const nodes = round_.nodes;
    const u32* const operands = round_.operands;
    planes[0] = ~Plane{}, planes[1] = Plane{};
    for (const u32 step : cone.steps) {
      const Node& node = nodes[step];
      if (node.operation == kAll) {
        const u32 *literal = operands + node.first, *end = literal + node.second;
        Plane holds = planes[literal[0]] & planes[literal[1]];
        Plane fails = planes[literal[0] ^ 1] | planes[literal[1] ^ 1];
        for (literal += 2; literal < end; ++literal) {
          holds &= planes[*literal], fails |= planes[*literal ^ 1];
        }
        planes[2 * step] = holds.copy(), planes[2 * step + 1] = fails.copy();
      } else if (node.operation < kConstant) {
        compare(node, planes + 2 * step);
        compared(step);
      } else if (node.operation == kValue) {
        value(node.first, numbers_[node.slot]);
      } else {
        compute(node, numbers_[node.slot]);
      }
    }
  }

 private:
  const Intervals& number(u32 node) const { return numbers_[round_.nodes[node].slot]; }

  // A double is above zero if it is at least the least one that is.
  void compare(const Node& node, Plane* planes) const {
    const bool is_strict = node.operation == kPositive;
    const Intervals& operand = number(node.first);
    planes[0] = lanes_at_least<Doubles>(operand.high, is_strict ? DBL_TRUE_MIN : 0.0);
    planes[1] = lanes_at_least<Doubles>(operand.below, is_strict ? 0.0 : DBL_TRUE_MIN);
  }

  __attribute__((noinline)) void compute(const Node& node, Intervals& out) const {
    switch (node.operation) {
      case kConstant:
        return fill(out, node.low, node.high);
      case kIndicator:
        return indicate(out, may[node.first], may[node.first ^ 1]);
      case kShift:
        return shift(out, number(node.first), node.low, node.high);
      case kScale:
        return scale(out, number(node.first), node.low);
      case kAbs:
        return absolute(out, number(node.first));
      case kSqrt:
        return square_root(out, number(node.first));
      case kLn:
      case kExp:
        return transcend(out, number(node.first), node.operation == kLn);
      case kAdd:
        return add(out, number(node.first), number(node.second));
      case kMultiply:
        return multiply(out, number(node.first), number(node.second));
      case kDivide:
        return divide(out, number(node.first), number(node.second));
      case kQuotient:
        return divide(out, number(node.first), number(node.second)), truncate(out);
      case kMin:
        return least(out, number(node.first), number(node.second));
      default:
        return greatest(out, number(node.first), number(node.second));
    }
  }

  const Round& round_;
  Intervals* const numbers_;
};
