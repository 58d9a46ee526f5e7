#include "terms.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>
#include <stdexcept>

#include "name_numbers.h"

namespace kenflow {
namespace {

using Text = std::string_view;

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_name(char c) { return is_lower(c | 0x20) || is_digit(c) || c == '_' || c == '\''; }

class FactReader {
 public:
  explicit FactReader(Text text) : text_(text) {}

  PlainFacts read() {
    while (next()) {
      if (!read_fact()) throw std::invalid_argument("This is no plain fact.");
      keep_fact();
    }
    return std::move(found_);
  }

 private:
  // The next character that is no space, or zero at the end.
  char next() {
    while (at_ < text_.size() && Text(" \t\r\n").find(text_[at_]) != Text::npos) ++at_;
    return at_ < text_.size() ? text_[at_] : 0;
  }

  bool take(char wanted) { return next() == wanted && ++at_; }

  Text word() {
    const size_t start = at_;
    at_ += text_[at_] == '-';
    while (at_ < text_.size() && is_in_name(text_[at_])) ++at_;
    return text_.substr(start, at_ - start);
  }

  static bool is_name(Text word) {
    const size_t first = word.find_first_not_of("_'");
    return first != Text::npos && is_lower(word[first]) && word != "not";
  }

  static bool is_integer(Text word, int64_t& value) {
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    const bool has_leading_zero = word.size() > 1 && word[word[0] == '-'] == '0';
    return error == std::errc() && end == word.data() + word.size() && !has_leading_zero;
  }

  bool read_fact() {
    arguments_.clear();
    predicate_ = word();
    if (predicate_.empty() || !is_name(predicate_.substr(predicate_[0] == '-'))) return false;
    if (take('(')) {
      do {
        if (next() == '"') {
          const size_t start = at_;
          at_ = std::min(string_end(text_, at_), text_.size());
          arguments_.push_back(text_.substr(start, at_ - start));
          continue;
        }
        int64_t value;
        if (!next()) return false;
        arguments_.push_back(word());
        if (!is_name(arguments_.back()) && !is_integer(arguments_.back(), value)) return false;
      } while (take(','));
      if (!take(')')) return false;
    }
    return take('.');
  }

  void keep_fact() {
    const auto [entry, added] =
        numbers_.try_emplace({predicate_, arguments_.size()}, numbers_.size());
    if (added) {
      found_.predicates.add(predicate_);
      found_.rows.push_back({int64_t(arguments_.size()), 0, {}, {}});
    }
    FactRows& rows = found_.rows[entry->second];
    ++rows.count;
    for (Text argument : arguments_) {
      const CellKind kind = argument[0] == '"' ? kString : is_name(argument) ? kConstant : kInteger;
      Strings& list = kind == kString ? found_.strings : found_.constants;
      int64_t cell = int64_t(list.offsets.size()) - 1;
      kind == kInteger ? void(is_integer(argument, cell)) : list.add_term(argument);
      rows.cells.push_back(cell), rows.kinds.push_back(kind);
    }
  }

  const Text text_;
  size_t at_ = 0;
  Text predicate_;
  std::vector<Text> arguments_;
  std::map<std::pair<Text, size_t>, size_t> numbers_;
  PlainFacts found_;
};

class Speller {
 public:
  Speller(const Symbols& symbols, Spelling spelling, std::vector<char>& text)
      : symbols_(symbols), spelling_(spelling), text_(text) {}

  void add(Text piece) { text_.insert(text_.end(), piece.begin(), piece.end()); }

  void add_value(int64_t value) {
    const uint64_t code = uint64_t(value) - uint64_t(symbols_.first_code), codes = 1ull << 32;
    const uint64_t constants = symbols_.constant_count;
    if (code >= codes) return add_integer(value);
    if (code >= codes - 2) return add(code == codes - 2 ? "#sup" : "#inf");
    if (code < constants) return add(symbols_.names[code]);
    const Text name = symbols_.names[code - constants];
    if (code < 2 * constants) return add("-"), add(name);
    if (spelling_ == kCells) return add(name);
    add("\"");
    for (char c : name) {
      if (c == '"' || c == '\\' || c == '\n') text_.push_back('\\');
      text_.push_back(c == '\n' ? 'n' : c);
    }
    add("\"");
  }

 private:
  void add_integer(int64_t value) {
    const bool wrapped = spelling_ == kFactsForClingo && value != int32_t(value);
    char digits[24];
    if (wrapped) add(kWideInteger);
    add({digits, size_t(std::to_chars(digits, digits + sizeof digits, value).ptr - digits)});
    if (wrapped) add("\")");
  }

  const Symbols& symbols_;
  const Spelling spelling_;
  std::vector<char>& text_;
};

}  // namespace

Dictionary make_dictionary(Texts texts, bool sorted) {
  NameNumbers numbers;
  Dictionary dictionary;
  dictionary.codes.reserve(texts.count);
  for (size_t at = 0; at < texts.count; ++at) dictionary.codes.push_back(numbers.number(texts[at]));
  const std::vector<Text>& names = numbers.names();
  Offsets order(names.size()), ranks(names.size());
  std::iota(order.begin(), order.end(), 0);
  if (sorted) {
    std::stable_sort(order.begin(), order.end(),
                     [&](int64_t a, int64_t b) { return names[a] < names[b]; });
    for (size_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = int64_t(rank);
    for (int64_t& code : dictionary.codes) code = ranks[code];
  }
  for (int64_t number : order) dictionary.distinct.add(names[number]);
  return dictionary;
}

PlainFacts read_plain_facts(Text text) { return FactReader(text).read(); }

Strings spell(const Symbols& symbols, Spelling spelling, Text predicate, const int64_t* cells,
              size_t rows, size_t arity) {
  Strings lines;
  Speller speller(symbols, spelling, lines.text);
  for (size_t row = 0; row < rows; ++row) {
    speller.add(predicate);
    for (size_t at = 0; at < arity; ++at) {
      if (spelling != kCells) speller.add(at ? "," : "(");
      speller.add_value(*cells++);
    }
    if (spelling != kCells && arity) speller.add(")");
    lines.add(spelling == kFactsForClingo ? ".\n" : "");
  }
  return lines;
}

}  // namespace kenflow
