// Turns the row engine's decided bits, a line for each gate, into rows that are sorted by unit.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "program.h"

namespace kenflow {

// Has an entry for each gate that may hold in a unit.
struct Holding {
  std::vector<int64_t> units;
  std::vector<int32_t> members;  // positions among the lines that were asked for
  std::vector<uint8_t> known;
};

// Lists the set bits of some lines of `may_hold`, each of which has so many words.
//
// It is a counting sort of 512 units at a time, so each cache line of the bits is fetched once and
// the rows that are being written stay in the cache.
inline Holding list_holding(const uint64_t* may_hold, const uint64_t* may_fail, size_t words,
                            Span<int64_t> lines) {
  constexpr size_t block_words = 8;
  size_t rows = 0;
  for (const int64_t line : lines) {
    const uint64_t* const bits = may_hold + size_t(line) * words;
    for (size_t word = 0; word < words; ++word) rows += size_t(__builtin_popcountll(bits[word]));
  }
  Holding found{std::vector<int64_t>(rows), std::vector<int32_t>(rows), std::vector<uint8_t>(rows)};
  int64_t* const units = found.units.data();
  int32_t* const members = found.members.data();
  uint8_t* const known = found.known.data();
  size_t end = 0;
  std::array<size_t, 64 * block_words> next;
  for (size_t first = 0; first < words; first += block_words) {
    const size_t width = std::min(block_words, words - first);
    const auto for_each_bit = [&](const auto& visit) {
      for (size_t member = 0; member < lines.size(); ++member) {
        const size_t start = size_t(lines[member]) * words + first;
        for (size_t word = 0; word < width; ++word) {
          for (uint64_t bits = may_hold[start + word]; bits; bits &= bits - 1) {
            visit(member, start + word, 64 * word + size_t(__builtin_ctzll(bits)));
          }
        }
      }
    };
    next.fill(0);
    for_each_bit([&](size_t, size_t, size_t unit) { ++next[unit]; });
    for (size_t& place : next) place = std::exchange(end, end + place);
    for_each_bit([&](size_t member, size_t word, size_t unit) {
      const size_t row = next[unit]++;
      units[row] = int64_t(64 * first + unit);
      members[row] = int32_t(member);
      known[row] = ~may_fail[word] >> unit % 64 & 1;
    });
  }
  return found;
}

}  // namespace kenflow
