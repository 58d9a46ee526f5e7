// Reads the aspif text that clingo's grounder writes into a flat program. clingo knows no
// subjective atoms, so they went in disguised as ordinary ones, and are recovered here.
#include <algorithm>
#include <fstream>
#include <limits>
#include <map>
#include <stdexcept>

#include "extract.h"
#include "name_numbers.h"
#include "planner.h"

namespace kenflow {
namespace {

constexpr Atom kOwnKnowMarker = 1, kOwnMayMarker = 2;

enum Statement { kEnd, kRule, kProject = 3, kOutput, kExternal, kHeuristic = 7, kEdge };
enum ExternalValue { kFree = 0, kTrue = 1 };

[[noreturn]] void malformed(const std::string& what) {
  throw std::runtime_error("clingo's ground program could not be read: " + what);
}

Atom positive(Literal literal) {
  if (literal < 0) malformed("an atom is negative");
  return literal;
}

// Later steps add copies of atoms and rules, and still count them in 32 bits.
void require_countable(size_t count) {
  if (count >= 1 << 28) {
    throw std::runtime_error(
        "The ground program is too large: it has 2^28 atoms or rules. Solve fewer rows at once.");
  }
}

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  int32_t number() {
    while (at_ < text_.size() && (text_[at_] == ' ' || text_[at_] == '\n')) ++at_;
    const bool negative = at_ < text_.size() && text_[at_] == '-';
    const size_t start = at_ += negative;
    int64_t value = 0;
    for (; at_ < text_.size() && text_[at_] >= '0' && text_[at_] <= '9'; ++at_) {
      value = value * 10 + (text_[at_] - '0');
      if (value > std::numeric_limits<int32_t>::max()) malformed("a number passes 32 bits");
    }
    if (at_ == start) malformed("it stops short; is the temporary folder full?");
    return int32_t(negative ? -value : value);
  }

  std::string_view string() {
    const auto length = size_t(number());
    if (length >= text_.size() - at_) malformed("it stops short; is the temporary folder full?");
    at_ += 1 + length;
    return text_.substr(at_ - length, length);
  }

  void skip_line() { at_ = std::min(text_.find('\n', at_), text_.size()); }

 private:
  std::string_view text_;
  size_t at_ = 0;
};

// An integer too wide for clingo went in wrapped, and comes out as its digits.
std::string unwrap_wide_integers(std::string_view name) {
  std::string plain;
  for (size_t at = 0; at < name.size();) {
    if (name.substr(at, kWideInteger.size()) == kWideInteger) {
      const size_t digits = at + kWideInteger.size();
      const size_t quote = std::min(name.find('"', digits), name.size());
      plain += name.substr(digits, quote - digits);
      at = quote + 2;
    } else {
      const size_t end = name[at] == '"' ? string_end(name, at) : at + 1;
      plain += name.substr(at, end - at);
      at = end;
    }
  }
  return plain;
}

// Whether a name is that of a number that went in wrapped, as `#show X : p(X).` can give.
bool is_number(std::string_view name) {
  return name.substr(0, kWideInteger.size()) == kWideInteger ||
         name.substr(0, kExactValue.size()) == kExactValue;
}

struct Output {
  std::string_view name;
  size_t condition_start, condition_length;
};

struct Edge {
  int32_t from, to;
  Words condition;
};

// Collects the rules of clingo and of the join engine, and writes them as one program.
class Reader {
 public:
  Reader(Atom know_marker, Atom may_marker, Semantics semantics, const ColumnarPart& columnar)
      : know_marker_(columnar.last_atom + know_marker),
        may_marker_(columnar.last_atom + may_marker),
        semantics_(semantics),
        columnar_(columnar),
        last_atom_(columnar.last_atom) {}

  Grounding read(std::string_view text) {
    take_columnar_rules();
    if (!text.empty()) parse(Scanner(text));
    require_countable(
        std::max({size_t(last_atom_), rules_.size(), outputs_.size(), edges_.size()}));
    define_externals();
    forbid_cycles();
    Grounding grounding;
    name_outputs(grounding);
    recover_subjective_atoms();
    name_bridges(grounding);
    write_program(grounding);
    return grounding;
  }

  // What Extractor asks.
  Atom last_atom() const { return last_atom_; }
  bool subjective(Atom atom) const { return modal_[atom] != 0; }
  bool watched(Atom atom) const { return watched_[atom]; }
  int32_t modal(Atom atom) const { return modal_[atom]; }
  Role role(Atom atom) const { return roles_[atom]; }

 private:
  Atom fresh_atom() { return ++last_atom_; }

  // Once the tables by atom exist, they grow with it. An objective atom has no modal.
  Atom tabled_atom(int32_t modal = 0, Role role = kPlain) {
    modal_.push_back(modal), roles_.push_back(role);
    watched_.push_back(false), replacement_.push_back(0);
    return fresh_atom();
  }

  void add_rule(Atom head, Span<Literal> body, int32_t flags = 0) {
    rules_.add({flags, 0, {&head, head ? 1u : 0u}, body});
  }

  Literal literal(Scanner& in) {
    const Literal literal = in.number();
    if (!literal) malformed("an atom is numbered 0");
    const int64_t atom = int64_t(columnar_.last_atom) + std::abs(literal);
    if (atom > std::numeric_limits<Atom>::max()) malformed("a number passes 32 bits");
    last_atom_ = std::max(last_atom_, Atom(atom));
    return Literal(literal > 0 ? atom : -atom);
  }

  void take_columnar_rules() {
    for (const int32_t* at = columnar_.rules.begin(); at < columnar_.rules.end();
         at += RuleList::length(at)) {
      const Rule rule = RuleList::read(at);
      head_.assign(rule.head.begin(), rule.head.end());
      body_.assign(rule.body.begin(), rule.body.end());
      weights_.assign(rule.weights, rule.weights + (rule.weighted() ? body_.size() : 0));
      keep_rule(rule.flags, rule.bound, kOwnKnowMarker, kOwnMayMarker);
    }
  }

  // clingo knows an uncertain atom of the join engine as an external, named by its number.
  void link(std::string_view name, size_t condition_start) {
    const Atom atom = Scanner(name.substr(kLink.size())).number();
    if (atom <= 0 || atom > columnar_.last_atom || conditions_.size() != condition_start + 1 ||
        conditions_.back() < 0) {
      malformed("a link is broken");
    }
    add_rule(conditions_.back(), Words{atom});
  }

  void append_literals(Scanner& in, Words& literals) {
    for (int32_t count = in.number(); count > 0; --count) literals.push_back(literal(in));
  }

  void append_atoms(Scanner& in, Words& atoms) {
    for (int32_t count = in.number(); count > 0; --count) atoms.push_back(positive(literal(in)));
  }

  void parse(Scanner in) {
    in.skip_line();
    for (int32_t statement; (statement = in.number()) != kEnd;) {
      if (statement == kRule) {
        parse_rule(in);
      } else if (statement == kOutput) {
        const std::string_view name = in.string();
        const size_t start = conditions_.size();
        append_literals(in, conditions_);
        if (name.substr(0, kHiddenPrefix.size()) != kHiddenPrefix || is_number(name)) {
          outputs_.push_back({name, start, conditions_.size() - start});
        } else if (name.substr(0, kLink.size()) == kLink) {
          link(name, start);
        } else {
          hidden_outputs_.push_back({name, start, conditions_.size() - start});
        }
      } else if (statement == kExternal) {
        const Atom atom = positive(literal(in));
        externals_[atom] = in.number();
      } else if (statement == kEdge) {
        Edge edge{in.number(), in.number(), {}};
        append_literals(in, edge.condition);
        edges_.push_back(std::move(edge));
      } else if (statement == kProject) {
        append_atoms(in, projected_);
      } else if (statement == kHeuristic) {
        in.skip_line();
      } else {
        malformed("statement " + std::to_string(statement) + " has no meaning here");
      }
    }
  }

  void parse_rule(Scanner& in) {
    head_.clear(), body_.clear(), weights_.clear();
    int32_t flags = in.number() ? kChoice : 0, bound = 0;
    append_atoms(in, head_);
    if (in.number()) {
      flags |= kWeighted;
      bound = in.number();
      for (int32_t count = in.number(); count > 0; --count) {
        body_.push_back(literal(in));
        weights_.push_back(in.number());
        if (weights_.back() < 0) malformed("a weight is negative");
      }
    } else {
      append_literals(in, body_);
    }
    keep_rule(flags, bound, know_marker_, may_marker_);
  }

  void keep_rule(int32_t flags, int32_t bound, Atom know_marker, Atom may_marker) {
    std::sort(head_.begin(), head_.end());
    head_.erase(std::unique(head_.begin(), head_.end()), head_.end());
    if (flags & kChoice && head_.empty()) return;
    const auto marker = std::find_if(body_.begin(), body_.end(), [=](Literal literal) {
      return literal == know_marker || literal == may_marker;
    });
    if (marker != body_.end() && head_.size() == 1) {
      // Without its marker, the rule defines what is inside the braces.
      bridges_.emplace_back(head_[0], *marker == know_marker ? 1 : -1);
      body_.erase(marker);
    }
    rules_.add({flags, bound, head_, body_, weights_.data()});
  }

  // For each atom, 1 + the index of its one rule; 0 if it has none and -1 if it has several.
  Words sole_rules() const {
    Words sole(last_atom_ + 1);
    for (const Rule& rule : rules_) {
      for (Atom atom : rule.head) sole[atom] = sole[atom] ? -1 : rule.index + 1;
    }
    return sole;
  }

  // As in clingo, an external atom that has rules is an ordinary one.
  void define_externals() {
    const Words sole = sole_rules();
    for (const auto& [atom, value] : externals_) {
      if (sole[atom] || (value != kFree && value != kTrue)) continue;
      add_rule(atom, {}, value == kFree ? kChoice : 0);
    }
  }

  // A graph is acyclic when every node can be peeled off after all that lead to it.
  void forbid_cycles() {
    std::map<int32_t, std::pair<Atom, Words>> nodes;
    for (const Edge& edge : edges_) {
      for (int32_t node : {edge.from, edge.to}) {
        if (!nodes.count(node)) nodes[node].first = fresh_atom();
      }
      const Atom present = fresh_atom(), cleared = fresh_atom();
      add_rule(present, edge.condition);
      add_rule(cleared, Words{-present});
      add_rule(cleared, Words{nodes[edge.from].first});
      nodes[edge.to].second.push_back(cleared);
    }
    for (const auto& [node, peeling] : nodes) {
      add_rule(peeling.first, peeling.second);
      add_rule(0, Words{-peeling.first});
    }
  }

  // Gives each shown term one atom. A term that is shown in several ways holds if any does.
  void name_outputs(Grounding& grounding) {
    std::vector<bool> bridged(last_atom_ + 1);
    for (const auto& bridge : bridges_) bridged[bridge.first] = true;
    NameNumbers positions;
    Words& atoms = grounding.shown_atoms;
    for (const Output& output : outputs_) {
      const Span<Literal> condition(conditions_.data() + output.condition_start,
                                    output.condition_length);
      Atom atom = condition.size() == 1 ? condition[0] : 0;
      if (!condition.empty() && (atom <= 0 || bridged[atom])) {
        add_rule(atom = fresh_atom(), condition);
      }
      const size_t position = positions.number(output.name);
      if (position == atoms.size()) {
        atoms.push_back(atom);
        if (output.name.find(kWideInteger) == std::string_view::npos) {
          grounding.shown_names.add(output.name);
        } else {
          grounding.shown_names.add(unwrap_wide_integers(output.name));
        }
      } else if (Atom& earlier = atoms[position]; earlier && atom) {
        const Atom either = fresh_atom();
        add_rule(either, Words{earlier});
        add_rule(either, Words{atom});
        earlier = either;
      } else {
        earlier = 0;
      }
    }
    watched_.resize(last_atom_ + 1);
    for (Atom atom : atoms) watched_[atom] = true;
    for (Atom atom : columnar_.watched) watched_[atom] = true;
  }

  // Fills `replacement_`: what stands, in a body, for each atom that only served the disguise.
  void recover_subjective_atoms() {
    const Words sole = sole_rules();
    replacement_.resize(last_atom_ + 1);
    modal_.resize(last_atom_ + 1);
    roles_.resize(last_atom_ + 1);
    inner_.resize(last_atom_ + 1);
    dropped_.resize(rules_.size());
    const auto sole_literal = [&](Atom atom) -> Literal {
      if (sole[atom] <= 0) return 0;
      const Rule rule = rules_[sole[atom] - 1];
      return rule.flags == 0 && rule.head.size() == 1 && rule.body.size() == 1 ? rule.body[0] : 0;
    };
    const Atom objective_count = last_atom_;
    std::vector<bool> compared(last_atom_ + 1);
    for (Atom atom : projected_) compared[atom] = semantics_ == kS16;
    // What stands for each bridge under `not not`, where that is no positive dependency.
    Words unfounding(last_atom_ + 1);
    for (const auto& [bridge, sign] : bridges_) {
      if (replacement_[bridge]) continue;
      Atom inner = bridge;
      if (sole_literal(bridge) > 0) {
        inner = sole_literal(bridge);
        dropped_[sole[bridge] - 1] = true;
      }
      watched_[inner_[bridge] = inner] = true;
      const Atom subjective = tabled_atom(sign * inner, compared[bridge] ? kCompared : kPlain);
      // This never applies, and keeps the atom in the program until its truth is settled.
      if (compared[bridge]) add_rule(0, Words{subjective, -subjective});
      Atom standing = unfounding[bridge] = subjective;
      if (semantics_ == kFaeel) standing = tabled_atom(sign * inner, kFounding);
      if (semantics_ == kK15 || semantics_ == kS16) {
        standing = tabled_atom();
        k15_readings_.push_back({standing, subjective});
        unfounding[bridge] = sign > 0 ? 0 : standing;
      }
      replacement_[bridge] = standing;
    }
    // clingo writes `not not s` through an atom of its own, which would hide a subjective
    // constraint and join the components that share it.
    std::vector<std::pair<Atom, Literal>> aliases;
    for (Atom atom = 1; atom <= objective_count; ++atom) {
      const Literal literal = watched_[atom] || replacement_[atom] ? 0 : sole_literal(atom);
      if (literal < 0 && unfounding[-literal]) aliases.emplace_back(atom, -unfounding[-literal]);
      // A founding atom stays out of aggregates.
      if (literal > 0 && replacement_[literal] && semantics_ != kFaeel) {
        aliases.emplace_back(atom, replacement_[literal]);
      }
    }
    for (const auto& [atom, literal] : aliases) {
      replacement_[atom] = literal;
      dropped_[sole[atom] - 1] = true;
    }
  }

  Literal replaced(Literal literal) const {
    const Literal replacement = replacement_[std::abs(literal)];
    if (!replacement) return literal;
    // A founding atom comes right after its plain twin.
    if (literal < 0 && replacement > 0 && roles_[replacement] == kFounding) return 1 - replacement;
    return literal > 0 ? replacement : -replacement;
  }

  // k15 reads K a as `a, K a`, and M a as `not not a` or M a. An atom of ours stands for each.
  void define_k15_readings(const std::vector<bool>& used) {
    for (const auto& [reading, subjective] : k15_readings_) {
      if (!used[reading]) continue;
      const Atom inner = std::abs(modal_[subjective]);
      if (modal_[subjective] > 0) {
        add_rule(reading, Words{inner, subjective});
        continue;
      }
      const Atom absent = tabled_atom();
      add_rule(absent, Words{-inner});
      add_rule(reading, Words{-absent});
      add_rule(reading, Words{subjective});
    }
  }

  void name_bridges(Grounding& grounding) const {
    std::vector<bool> occurs(last_atom_ + 1);
    for (const Rule& rule : rules_) {
      for (Literal literal : rule.body) occurs[std::abs(literal)] = true;
    }
    for (const Output& output : hidden_outputs_) {
      const Atom bridge = output.condition_length ? conditions_[output.condition_start] : 0;
      if (bridge && (bridge < 0 || !occurs[bridge] || !inner_[bridge])) continue;
      grounding.bridge_names.add(output.name);
      grounding.bridge_atoms.push_back(inner_[bridge]);
    }
  }

  void write_program(Grounding& grounding) {
    Words kept, origins;
    std::vector<bool> used(last_atom_ + 1);
    for (size_t index = 0; index < dropped_.size(); ++index) {
      if (dropped_[index]) continue;
      kept.push_back(int32_t(index));
      for (Literal literal : rules_[index].body) used[std::abs(replaced(literal))] = true;
    }
    define_k15_readings(used);
    for (size_t index = dropped_.size(); index < rules_.size(); ++index) {
      kept.push_back(int32_t(index));
    }
    const auto rule_at = [&](size_t index) {
      Rule rule = rules_[kept[index]];
      if (size_t(kept[index]) >= dropped_.size()) return rule;  // written without disguise
      body_.clear();
      for (Literal literal : rule.body) body_.push_back(replaced(literal));
      rule.body = body_;
      return rule;
    };
    Extractor<Reader>(*this).extract(kept.size(), rule_at, grounding.program, origins);
    Words renamed(last_atom_ + 1, -1);
    renamed[0] = 0;
    for (size_t index = 0; index < origins.size(); ++index) renamed[origins[index]] = index + 1;
    for (Atom& atom : grounding.shown_atoms) atom = renamed[atom];
    for (Atom& atom : grounding.bridge_atoms) atom = renamed[atom];
    grounding.renamed.assign(renamed.begin(), renamed.begin() + columnar_.last_atom + 1);
  }

  const Atom know_marker_, may_marker_;
  const Semantics semantics_;
  const ColumnarPart& columnar_;
  Atom last_atom_;
  RuleList rules_;
  std::vector<Output> outputs_, hidden_outputs_;
  Words conditions_;
  std::map<Atom, int32_t> externals_;
  std::vector<Edge> edges_;
  std::vector<std::pair<Atom, int32_t>> bridges_;
  std::vector<bool> watched_, dropped_;
  Words modal_, replacement_, inner_, projected_;
  std::vector<Role> roles_;
  std::vector<std::pair<Atom, Atom>> k15_readings_;
  Words head_, body_, weights_;
};

}  // namespace

Grounding read_aspif(const char* path, Atom know_marker, Atom may_marker, Semantics semantics,
                     const ColumnarPart& columnar) {
  Reader reader(know_marker, may_marker, semantics, columnar);
  if (!*path) return reader.read({});
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) malformed("its file is missing");
  std::string text(size_t(file.tellg()), '\0');
  if (!file.seekg(0).read(text.data(), std::streamsize(text.size()))) malformed("a read failed");
  if (text.empty()) malformed("it is empty; is the temporary folder full?");
  return reader.read(text);
}

}  // namespace kenflow
