// Cuts a propagated program into components, and finds those that are equal after renaming.
#include "extract.h"
#include "graph.h"
#include "planner.h"

namespace kenflow {
namespace {

// The first atom that a rule mentions outside braces; 0 if there is none.
Atom objective_anchor(const Program& program, const Rule& rule) {
  if (!rule.head.empty()) return rule.head[0];
  for (Literal literal : rule.body) {
    if (!program.subjective(literal)) return std::abs(literal);
  }
  return 0;
}

template <class Visit>
void for_inner_atoms(const Program& program, const Rule& rule, const Visit& visit) {
  for (Literal literal : rule.body) {
    if (program.subjective(literal)) visit(program.inner(literal));
  }
}

DisjointSets objective_cells(const Program& program) {
  DisjointSets cells(program.atom_count() + 1);
  for (const Rule& rule : program) {
    const Atom anchor = objective_anchor(program, rule);
    for (Atom atom : rule.head) cells.join(anchor, atom);
    for (Literal literal : rule.body) {
      if (!program.subjective(literal)) cells.join(anchor, std::abs(literal));
    }
  }
  return cells;
}

// `part_of_rule` holds any number up to the atom count for each part, or -1 to leave a rule out.
Cut extract_parts(const Program& program, Words part_of_rule,
                  const std::vector<bool>& has_dependents) {
  Cut cut;
  Words component_of_part(program.atom_count() + 1, -1);
  for (int32_t& part : part_of_rule) {
    if (part < 0) continue;
    if (component_of_part[part] < 0) {
      component_of_part[part] = int32_t(cut.has_dependents.size());
      cut.has_dependents.push_back(has_dependents[part]);
    }
    part = component_of_part[part];
  }
  cut.component_of_rule = std::move(part_of_rule);
  const Graph rules(cut.has_dependents.size(), [&](const auto& add) {
    for (int32_t index = 0; index < program.rule_count(); ++index) {
      if (cut.component_of_rule[index] >= 0) add(cut.component_of_rule[index], index);
    }
  });

  Extractor<Program> extractor(program);
  DistinctRuns<int32_t> shapes{cut.shapes, cut.shape_offsets};
  Words words;
  for (size_t component = 0; component < rules.size(); ++component) {
    const Span<int32_t> own = rules[component];
    words.clear();
    extractor.extract(
        own.size(), [&](size_t index) { return program[own[index]]; }, words, cut.watched);
    cut.watched_offsets.push_back(int64_t(cut.watched.size()));
    cut.shape_of.push_back(shapes.number(words));
  }
  return cut;
}

}  // namespace

Cut cut_lowest_layer(const Program& program) {
  DisjointSets cells = objective_cells(program);
  const size_t nodes = program.atom_count() + 1;
  const Words cycle = strong_components(Graph(nodes, [&](const auto& add) {
    for (const Rule& rule : program) {
      const Atom anchor = objective_anchor(program, rule);
      if (!anchor) continue;
      for_inner_atoms(program, rule,
                      [&](Atom inner) { add(cells.find(anchor), cells.find(inner)); });
    }
  }));
  const auto part_of = [&](Atom atom) { return cycle[cells.find(atom)]; };

  // A subjective constraint belongs to the part that it is about. One about several parts waits
  // above them, so that it does not weld them together.
  Words part_of_rule(program.rule_count());
  std::vector<bool> depends(nodes), has_dependents(nodes);
  for (const Rule& rule : program) {
    const Atom anchor = objective_anchor(program, rule);
    const int32_t home = part_of(anchor ? anchor : program.inner(rule.body[0]));
    bool looks_outside = false;
    for_inner_atoms(program, rule, [&](Atom inner) {
      if (part_of(inner) != home) looks_outside = has_dependents[part_of(inner)] = true;
    });
    if (looks_outside) (anchor ? depends : has_dependents)[home] = true;
    part_of_rule[rule.index] = looks_outside ? -1 : home;
  }
  for (int32_t& part : part_of_rule) {
    if (part >= 0 && depends[part]) part = -1;
  }
  return extract_parts(program, std::move(part_of_rule), has_dependents);
}

Cut cut_independent_parts(const Program& program) {
  DisjointSets parts = objective_cells(program);
  Words part_of_rule(program.rule_count());
  for (const Rule& rule : program) {
    const Atom anchor = objective_anchor(program, rule);
    part_of_rule[rule.index] = anchor ? anchor : program.inner(rule.body[0]);
    for_inner_atoms(program, rule,
                    [&](Atom inner) { parts.join(part_of_rule[rule.index], inner); });
  }
  for (int32_t& part : part_of_rule) part = parts.find(part);
  return extract_parts(program, std::move(part_of_rule),
                       std::vector<bool>(program.atom_count() + 1));
}

}  // namespace kenflow
