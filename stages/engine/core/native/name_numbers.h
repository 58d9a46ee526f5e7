// Numbers names in order of first sight. Open addressing: a node for each name, as in the standard
// map, took half the time of reading a large program.
#pragma once

#include <string_view>
#include <vector>

namespace kenflow {

class NameNumbers {
 public:
  size_t number(std::string_view name) {
    if (2 * names_.size() >= slots_.size()) grow();
    const size_t hash = std::hash<std::string_view>()(name);
    size_t at = hash & (slots_.size() - 1);
    for (; slots_[at].number != kVacant; at = (at + 1) & (slots_.size() - 1)) {
      if (slots_[at].hash == hash && names_[slots_[at].number] == name) return slots_[at].number;
    }
    slots_[at] = {hash, names_.size()};
    names_.push_back(name);
    return slots_[at].number;
  }

  const std::vector<std::string_view>& names() const { return names_; }

 private:
  static constexpr size_t kVacant = ~size_t(0);
  struct Slot {
    size_t hash = 0, number = kVacant;
  };

  void grow() {
    std::vector<Slot> slots(slots_.empty() ? 64 : 4 * slots_.size());
    for (const Slot& slot : slots_) {
      if (slot.number == kVacant) continue;
      size_t at = slot.hash & (slots.size() - 1);
      while (slots[at].number != kVacant) at = (at + 1) & (slots.size() - 1);
      slots[at] = slot;
    }
    slots_.swap(slots);
  }

  std::vector<Slot> slots_;
  std::vector<std::string_view> names_;
};

}  // namespace kenflow
