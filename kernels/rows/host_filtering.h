// Decides the rows of a round, a chunk at a time. Each method takes only what those before it left:
// whole boxes, a few witnesses, a search of the fillings and ranges, and then many more witnesses.
// What is left then is set aside.

class Filter {
 public:
  // This only lays out the arena, so that it also serves to measure one.
  Filter(const Round& round, Arena& arena)
      : round_(round),
        all_lines_(round, arena),
        outputs_(round, arena),
        one_output_(round, arena),
        evaluator_(round, arena),
        lanes_(round, arena),
        questions_(round, arena),
        witnesses_(round, arena, evaluator_, lanes_, questions_, effort_),
        search_(round, arena, evaluator_, lanes_, questions_, effort_),
        splitting_(round, arena, evaluator_, lanes_, questions_, effort_),
        reader_(arena.take<CellReader>(1)),
        last_tile_(arena.take<Plane>(round.planes)),
        unsettled_(arena.take<u64>(round.chunk_tiles * kPlaneWords)),
        open_(arena.take<u64>(round.chunk_tiles * kPlaneWords)),
        ranged_(arena.take<u64>(round.chunk_tiles * kPlaneWords)) {}

  // Never inlined, so that no arithmetic moves past the caller's change of the rounding mode.
  __attribute__((noinline)) void run(u64 begin, u64 end) {
    all_lines_.find(round_.lines, round_.line_count);
    outputs_.find(round_.lines, round_.output_count);
    for (u64 first = begin; first < end; first += round_.chunk_tiles) {
      settle(first, lesser(end, first + round_.chunk_tiles));
    }
    atomic_add(&round_.membership->filtered, effort_.filtered);
    atomic_add(&round_.membership->lanes, effort_.filtered + effort_.lanes);
    atomic_add(&round_.membership->witnesses, effort_.witnesses);
  }

 private:
  // Searching a row takes several turns for each output, and a trial serves all outputs at once.
  static constexpr u64 kTrialsForAll = 4;
  static constexpr u64 kTrialsForRanges = 16;
  // A trial costs a ten-thousandth of what the general engine does, so many are worth it.
  static constexpr u64 kLastTrials = 256;

  void settle(u64 begin, u64 end) {
    questions_.first_word = begin * kPlaneWords;
    questions_.words = lesser(round_.words(), end * kPlaneWords) - questions_.first_word;
    for (u64 tile = begin; tile < end; ++tile) evaluate_boxes(tile, (tile - begin) * kPlaneWords);
    if (!mark(kByBoxes)) return;
    witnesses_.run(outputs_, open_, 0, kTrialsForAll);
    if (!mark(kByWitnesses) || !try_ranges(kTrialsForAll, kTrialsForRanges)) return;
    for (u64 output = 0; output < round_.output_count; ++output) search(output);
    if (!mark(kByFillings) || !try_ranges(kTrialsForRanges, kLastTrials)) return;
    memcpy(round_.marks(kSetAside) + questions_.first_word, open_, 8 * questions_.words);
  }

  // Runs some trials on the open rows that have a range. Says whether any rows are left.
  bool try_ranges(u64 begin, u64 end) {
    if (!keep_ranged(outputs_, open_)) return true;
    witnesses_.run(outputs_, ranged_, begin, end);
    return mark(kByWitnesses);
  }

  // `word` is the tile's first within its chunk.
  void evaluate_boxes(u64 tile, u64 word) {
    const u64 rows = round_.tile_rows(tile), words = round_.tile_words(tile);
    const Plane* generated = reinterpret_cast<const Plane*>(round_.tile_planes(tile));
    if (words < kPlaneWords) {
      for (u64 plane = 0; plane < round_.planes; ++plane) {
        last_tile_[plane] = read_plane(round_.tile_planes(tile) + plane * words, rows);
      }
      generated = last_tile_;
    }
    expand(round_, all_lines_, generated, evaluator_.may);
    const auto value = [&](u32 variable, Intervals& out) {
      reader_->read_box(round_.variables[variable], round_.columns[variable], tile, rows, out);
    };
    evaluator_.run(all_lines_, value, [](u32) {});
    const Plane used = first_lanes(rows);
    for (u64 line = 0; line < round_.line_count; ++line) {
      const u32 literal = round_.lines[line];
      const Plane open = evaluator_.may[literal] & evaluator_.may[literal ^ 1] & used;
      for (u32 side = 0; side < 2; ++side) {
        u64* answers = round_.world_line(line, side) + tile * kPlaneWords;
        write_plane(answers, evaluator_.may[literal ^ side] & used, words);
        if (line < round_.output_count) {
          write_plane(questions_.rows(line, side) + word, open, kPlaneWords);
        }
      }
    }
    write_plane(unsettled_ + word, used, kPlaneWords);
    effort_.filtered += rows;
  }

  // Marks the rows whose last question a method has just answered. Says whether any are left.
  bool mark(Method method) {
    const bool has_open = questions_.find_open(open_);
    u64* marks = round_.marks(method) + questions_.first_word;
    for (u64 word = 0; word < questions_.words; ++word) {
      marks[word] |= unsettled_[word] & ~open_[word];
      unsettled_[word] = open_[word];
    }
    return has_open;
  }

  // Finds those among some rows that have a blank with points that the search cannot go through.
  bool keep_ranged(const Cone& cone, const u64* rows) {
    memset(ranged_, 0, 8 * questions_.words);
    u64 some = 0;
    for (const u32 variable : cone.variables) {
      const Column& column = round_.columns[variable];
      if (column.is_searched || !column.filled || !round_.variables[variable].points) continue;
      for (u64 word = 0; word < questions_.words; ++word) {
        const u64 tile = (questions_.first_word + word) / kPlaneWords;
        const u64* blanks = round_.tile_planes(tile) + column.first_plane * round_.tile_words(tile);
        some |= ranged_[word] |= rows[word] & blanks[word % kPlaneWords];
      }
    }
    return some;
  }

  void search(u64 output) {
    const auto is_asked = [&](u64 side) {
      return questions_.queue(questions_.rows(output, side)).has_rows();
    };
    if (!is_asked(0) && !is_asked(1)) return;
    Cone& cone = one_output_;
    cone.find(round_.lines + output, 1);
    bool has_ranges = false;
    for (const u32 variable : cone.variables) {
      has_ranges |= round_.columns[variable].filled && !round_.columns[variable].is_searched;
    }
    for (u64 side = 0; side < 2; ++side) {
      search_.run(cone, output, side, questions_.rows(output, side), Aim::kExact);
    }
    for (u64 side = 0; side < 2 && round_.is_faithful && (has_ranges || cone.numbers); ++side) {
      search_.run(cone, output, side, questions_.rows(output, side), Aim::kRefute);
    }
    for (u64 side = 0; side < 2; ++side) {
      if (keep_ranged(cone, questions_.rows(output, side))) {
        splitting_.run(cone, output, side, ranged_);
      }
    }
  }

  const Round& round_;
  Effort effort_;
  Cone all_lines_, outputs_, one_output_;
  Evaluator evaluator_;
  Lanes lanes_;
  Questions questions_;
  Witnesses witnesses_;
  Search search_;
  Splitting splitting_;
  CellReader* const reader_;
  Plane* const last_tile_;  // the planes of a short tile, at their full length
  // Rows of the chunk: those with no mark yet, those with a question, and what `keep_ranged` found.
  u64 *const unsettled_, *const open_, *const ranged_;
};

inline u64 scratch_bytes(const Round& round) {
  Arena arena;
  const Filter filter(round, arena);
  return arena.used();
}

inline void filter_tiles(const Round& round, u64 worker, u64 begin, u64 end) {
  Arena arena(round.scratch + worker * round.scratch_bytes);
  const int mode = fegetround();
  fesetround(FE_UPWARD);
  Filter(round, arena).run(begin, end);
  fesetround(mode);
}
