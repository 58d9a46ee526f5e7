// Compiles a component into the lane program that kernels/chain/lane_program.h describes.
#include <cstring>

#include "../../../../kernels/chain/lane_program.h"
#include "guesses.h"

namespace kenflow {
namespace {

using Code = std::vector<u32>;

// Asking whether every lane is dead costs about as much as a few rules.
constexpr int64_t kOperationsBetweenPrunes = 64;

u32 bits_for(u64 values) {
  u32 bits = 0;
  while ((1ull << bits) < values) ++bits;
  return bits;
}

struct Conjunction {
  Code positive, negative;

  void add(u32 slot, bool holds) { (holds ? positive : negative).push_back(slot); }
};

// Gives each guess and atom a slot, and emits the rules as operations, a stratum at a time.
class LaneCompiler {
 public:
  LaneCompiler(const Program& program, int32_t most_candidate_bits)
      : program_(program), most_candidate_bits_(most_candidate_bits) {}

  LaneSummary compile(Code& code) {
    number_subjective_atoms();
    summary_.watched_count = program_.watched_count();
    summary_.obstacle = kTooLarge;
    if (summary_.literal_count > kMostLaneBits) return summary_;
    plan_ = plan_guesses(program_);
    if (plan_.obstacle) summary_.obstacle = plan_.obstacle;
    if (plan_.obstacle || !emit_guesses()) return summary_;
    emit_strata();
    if (operations_.size() >> 31) return summary_;  // a lane program's offsets have 32 bits
    summary_.obstacle = kNoObstacle;
    write(code);
    return summary_;
  }

 private:
  // One that only subjective constraints mention is never guessed: validation observes it.
  void number_subjective_atoms() {
    subjective_number_.assign(program_.last_atom() + 1, -1);
    for (const bool observed : {false, true}) {
      summary_.literal_count = int64_t(subjective_atoms_.size());
      for (const Rule& rule : program_) {
        if (program_.subjective_constraint(rule) != observed) continue;
        for (Literal literal : rule.body) {
          const Atom atom = std::abs(literal);
          if (!program_.subjective(atom) || subjective_number_[atom] >= 0) continue;
          subjective_number_[atom] = int32_t(subjective_atoms_.size());
          subjective_atoms_.push_back(atom);
        }
      }
    }
  }

  void emit(Operation operation, u32 target, const Conjunction& body) {
    operations_.insert(operations_.end(),
                       {operation, target, u32(body.positive.size()), u32(body.negative.size())});
    operations_.insert(operations_.end(), body.positive.begin(), body.positive.end());
    operations_.insert(operations_.end(), body.negative.begin(), body.negative.end());
    summary_.operations += int64_t(1 + body.positive.size() + body.negative.size());
  }

  // Gives each guess its bits: from the lane's number while they last, then from the tile's.
  bool emit_guesses() {
    slot_count_ = kFirstAssumptionSlot + u32(summary_.literal_count);
    guess_slot_.assign(plan_.last_atom + 1, 0);
    const auto candidate_bits =
        u32(std::min<int64_t>(summary_.literal_count, most_candidate_bits_));
    // A lane's number has no room for a radix, so powers of two go there first and waste nothing.
    std::stable_partition(plan_.guesses.begin(), plan_.guesses.end(), [](const Guess& guess) {
      return (guess.values() & (guess.values() - 1)) == 0;
    });
    u32 lane_bit = candidate_bits;
    for (const Guess& guess : plan_.guesses) {
      Code bits;
      while (bits.size() < bits_for(guess.values()) && lane_bit < kTileBits) {
        bits.push_back(kFirstLaneBitSlot + lane_bit++);
      }
      const u64 low_values = 1ull << bits.size();
      const u64 radix = (guess.values() + low_values - 1) / low_values;
      if ((tile_count_ *= radix) >> 31) return false;
      add_digit(u32(radix), bits);
      digit_values_.emplace_back(std::move(bits), low_values * radix);
    }
    guess_bits_ = lane_bit - candidate_bits;
    summary_.tile_words = ((1 << lane_bit) + 63) / 64;
    for (size_t index = 0; index < plan_.guesses.size(); ++index) {
      decode(plan_.guesses[index], digit_values_[index].first, digit_values_[index].second);
    }
    return true;
  }

  void add_digit(u32 radix, Code& bits) {
    if (radix == 1) return;
    const u32 count = bits_for(radix);
    if (!digits_.empty() && digits_.back().radix == 1u << digits_.back().bit_count &&
        radix == 1u << count) {
      digits_.back().radix *= radix;  // one division serves a run of binary digits
      digits_.back().bit_count += count;
    } else {
      digits_.push_back({radix, count, slot_count_});
    }
    for (u32 bit = 0; bit < count; ++bit) bits.push_back(slot_count_++);
  }

  // From a value in binary to a slot per atom. Lanes with a value past the last are dead.
  void decode(const Guess& guess, const Code& bits, u64 reachable_values) {
    if (guess.atoms.size() == 1) {
      guess_slot_[guess.atoms[0]] = bits[0];
      return;
    }
    for (u64 value = 0; value < reachable_values; ++value) {
      Conjunction match;
      for (size_t bit = 0; bit < bits.size(); ++bit) match.add(bits[bit], (value >> bit) & 1);
      if (value < guess.atoms.size()) {
        emit(kAssign, guess_slot_[guess.atoms[value]] = slot_count_++, match);
      } else if (value >= guess.values()) {
        emit(kAdd, kDeadSlot, match);
      }
    }
  }

  // On a stable lane the guess and the derived value agree, so a constraint may read either.
  bool reads_guess(const Rule& rule, Literal literal) const {
    return guess_slot_[std::abs(literal)] && (literal < 0 || rule.constraint());
  }

  u32 slot_of(const Rule& rule, Literal literal) const {
    return (reads_guess(rule, literal) ? guess_slot_ : value_slot_)[std::abs(literal)];
  }

  void emit_rule(Operation operation, const Rule& rule) {
    const u32 target = rule.constraint() ? kDeadSlot : value_slot_[rule.head[0]];
    if (!rule.weighted()) {
      Conjunction body;
      for (Literal literal : rule.body) body.add(slot_of(rule, literal), literal > 0);
      if (rule.choice()) body.add(guess_slot_[rule.head[0]], true);
      return emit(operation, target, body);
    }
    if (operation == kAssign) operations_.insert(operations_.end(), {kClear, target});
    operations_.insert(operations_.end(),
                       {kGrowByWeight, target, u32(rule.body.size()), u32(rule.bound)});
    for (size_t at = 0; at < rule.body.size(); ++at) {
      operations_.push_back(2 * slot_of(rule, rule.body[at]) + (rule.body[at] < 0));
      operations_.push_back(u32(std::min(rule.weight(at), rule.bound)));
    }
    summary_.operations += int64_t(rule.body.size()) * 4 * bits_for(rule.bound + 1ull);
  }

  void emit_strata() {
    const Words& stratum = plan_.stratum;
    const Graph atoms(stratum.size(), [&](const auto& add) {
      for (Atom atom = 1; atom <= plan_.last_atom; ++atom) {
        if (atom <= program_.atom_count() || atom > program_.last_atom()) add(stratum[atom], atom);
      }
    });
    const Graph rules = rules_by_stratum(plan_);
    // Each constraint runs as soon as its atoms are there, so that dead tiles stop early.
    const Graph constraints(stratum.size(), [&](const auto& add) {
      for (const Rule& rule : plan_.rules) {
        if (!rule.constraint()) continue;
        int32_t ready = 0;
        for (Literal literal : rule.body) {
          if (!reads_guess(rule, literal)) ready = std::max(ready, stratum[std::abs(literal)]);
        }
        add(ready, rule.index);
      }
    });

    value_slot_.assign(plan_.last_atom + 1, 0);
    for (int64_t index = 0; index < summary_.literal_count; ++index) {
      value_slot_[subjective_atoms_[index]] = kFirstAssumptionSlot + u32(index);
    }
    int64_t last_prune = 0;
    bool may_have_died = false;
    for (size_t level = 0; level < stratum.size(); ++level) {
      if (!atoms[level].empty()) may_have_died |= emit_stratum(atoms[level], rules[level]);
      for (int32_t index : constraints[level]) emit_rule(kAdd, plan_.rules[index]);
      may_have_died |= !constraints[level].empty();
      if (may_have_died && summary_.operations - last_prune >= kOperationsBetweenPrunes) {
        operations_.push_back(kPrune);
        last_prune = summary_.operations;
        may_have_died = false;
      }
    }
    operations_.push_back(kEnd);
  }

  // Returns whether it checks stability.
  bool emit_stratum(Span<Atom> atoms, Span<int32_t> rules) {
    if (rules.size() == 1 && plan_.rules[rules[0]].choice() && plan_.rules[rules[0]].body.empty()) {
      value_slot_[atoms[0]] = guess_slot_[atoms[0]];
      return false;
    }
    bool recursive = atoms.size() > 1;
    for (int32_t index : rules) {
      for (Literal literal : plan_.rules[index].body) recursive |= literal == atoms[0];
    }
    for (Atom atom : atoms) {
      value_slot_[atom] = slot_count_++;
      if (recursive || rules.empty()) {
        operations_.insert(operations_.end(), {kClear, value_slot_[atom]});
      }
    }
    if (recursive) operations_.push_back(kLoop);
    for (size_t at = 0; at < rules.size(); ++at) {
      emit_rule(recursive ? kGrow : at == 0 ? kAssign : kAdd, plan_.rules[rules[at]]);
    }
    if (recursive) operations_.push_back(kRepeat);

    bool checks = false;
    for (Atom atom : atoms) {
      if (!guess_slot_[atom]) continue;
      emit(kAdd, kDeadSlot, {{value_slot_[atom]}, {guess_slot_[atom]}});
      emit(kAdd, kDeadSlot, {{guess_slot_[atom]}, {value_slot_[atom]}});
      checks = true;
    }
    return checks;
  }

  void write(Code& code) {
    const size_t start = code.size();
    const auto here = [&] { return u32(code.size() - start); };
    LaneProgram header{};
    code.resize(start + sizeof header / sizeof(u32));
    header.slot_count = slot_count_;
    header.guess_bits = guess_bits_;
    header.tile_count = u32(tile_count_);
    header.digit_count = u32(digits_.size());
    header.digits_at = here();
    for (const Digit& digit : digits_) {
      code.insert(code.end(), {digit.radix, digit.bit_count, digit.first_slot});
    }
    header.operations_at = here();
    code.insert(code.end(), operations_.begin(), operations_.end());
    header.watched_count = u32(program_.watched_count());
    header.watched_at = here();
    code.insert(code.end(), value_slot_.begin() + 1,
                value_slot_.begin() + 1 + header.watched_count);
    header.subjective_at = here();
    for (Atom atom : subjective_atoms_) {
      code.push_back(2 * u32(program_.inner(atom) - 1) + (program_.modal(atom) < 0));
    }
    header.constraints_at = here();
    for (const Rule& rule : program_) {
      if (!program_.subjective_constraint(rule)) continue;
      ++header.constraint_count;
      code.push_back(u32(rule.body.size()));
      for (Literal literal : rule.body) {
        code.push_back(2 * u32(subjective_number_[std::abs(literal)]) + (literal < 0));
      }
    }
    std::memcpy(&code[start], &header, sizeof header);

    summary_.code_offset = int64_t(start);
    summary_.code_length = here();
    summary_.scratch_slots = slot_count_ + 2 * summary_.watched_count;
    summary_.tile_count = int64_t(tile_count_);
    summary_.operations += 2 * summary_.watched_count;
  }

  const Program& program_;
  const int32_t most_candidate_bits_;
  Guessing plan_;
  LaneSummary summary_;
  Words subjective_atoms_, subjective_number_;
  Code operations_, guess_slot_, value_slot_;
  std::vector<Digit> digits_;
  std::vector<std::pair<Code, u64>> digit_values_;  // per guess: its bits, and how far they count
  u32 slot_count_ = 0, guess_bits_ = 0;
  u64 tile_count_ = 1;
};

}  // namespace

LaneSummary compile_lanes(const Program& program, int32_t most_candidate_bits, Code& code) {
  return LaneCompiler(program, most_candidate_bits).compile(code);
}

}  // namespace kenflow
