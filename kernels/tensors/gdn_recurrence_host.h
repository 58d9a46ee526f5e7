// Updates the state H by the delta rule on the host. Included once for each instruction set.
//
// The columns of H do not depend on each other. So a strip of them is taken through all pending
// rows and all drafts while it sits in the first-level cache, and meanwhile the next head is
// fetched. The carry and snapshot kernels differ only in what they write. A snapshot lies strip
// after strip, so that it is written in one stream.

constexpr u64 kStripVectors = kVectorBytes == 16 ? 4 : 2;
constexpr u64 kStripFloats = kStripVectors * kFloatLanes;
constexpr u64 kRowsAtOnce = kVectorBytes == 16 ? 2 : 4;

// One row of a strip.
struct Line {
  Floats part[kStripVectors];
};

KENFLOW_INLINE void apply(Line& line, float g, float k, const Line& u) {
  for (u64 v = 0; v < kStripVectors; ++v) {
    line.part[v] = multiply_add(splat<Floats>(k), u.part[v], g * line.part[v]);
  }
}

// H'k and H'q.
struct Products {
  Line key{}, query{};

  KENFLOW_INLINE void add(const Line& line, float k, float q) {
    for (u64 v = 0; v < kStripVectors; ++v) {
      key.part[v] = multiply_add(splat<Floats>(k), line.part[v], key.part[v]);
      query.part[v] = multiply_add(splat<Floats>(q), line.part[v], query.part[v]);
    }
  }
};

// Takes a few columns of H through the pending rows and the drafts. `kWhole` is false for a head's
// last, narrower strip, and for heads whose rows are not aligned.
template <bool kSnapshots, bool kWhole>
class Strip {
 public:
  KENFLOW_INLINE Strip(const Gdn& gdn, const StateHead& head, u64 column, Line* work)
      : head_(head),
        rows_(gdn.key_dim),
        stride_(gdn.value_dim),
        column_(column),
        width_(lesser(kStripFloats, gdn.value_dim - column)),
        work_(work) {}

  KENFLOW_INLINE void run(const Update* pending, const float* overlaps,
                          Lookahead<float>& lookahead) {
    const u64 drafts = head_.position.drafts;
    if (drafts == 0) {
      fold<false>(pending, {}, lookahead);
      return;
    }
    Token token = head_.token(0);
    Products products = fold<true>(pending, token, lookahead);
    for (u64 draft = 0;; ++draft) {
      const float overlap =
          draft < kMostCarriedDrafts ? overlaps[draft] : dot_product(token.k, token.q, rows_);
      const Line u = answer(draft, token, overlap, products);
      float* snapshot = kSnapshots ? head_.snapshot(draft) + column_ * rows_ : nullptr;
      if (draft + 1 == drafts) {
        if (kSnapshots) advance<false>(token, u, token, snapshot, lookahead);
        return;
      }
      const Token next = head_.token(draft + 1);
      products = advance<true>(token, u, next, snapshot, lookahead);
      token = next;
    }
  }

 private:
  KENFLOW_INLINE Line read(const float* from) const {
    Line line{};
    if (!kWhole) memcpy(&line, from, width_ * sizeof(float));
    for (u64 v = 0; kWhole && v < kStripVectors; ++v) {
      line.part[v] = load<Floats>(from + v * kFloatLanes);
    }
    return line;
  }

  template <bool kStreamed = false>
  KENFLOW_INLINE void write(float* to, Line line) const {
    if (!kWhole) memcpy(to, &line, width_ * sizeof(float));
    for (u64 v = 0; kWhole && v < kStripVectors; ++v) {
      kStreamed ? stream(to + v * kFloatLanes, line.part[v])
                : store(to + v * kFloatLanes, line.part[v]);
    }
  }

  // The one read of H: takes it through the pending rows, into the working copy.
  template <bool kVerifies>
  KENFLOW_INLINE Products fold(const Update* pending, const Token& token,
                               Lookahead<float>& lookahead) {
    Products products;
    u64 row = 0;
    for (; row + kRowsAtOnce <= rows_; row += kRowsAtOnce) {
      lookahead.advance();
      fold_rows<kVerifies, kRowsAtOnce>(row, pending, token, products);
    }
    for (; row < rows_; ++row) fold_rows<kVerifies, 1>(row, pending, token, products);
    return products;
  }

  template <bool kVerifies, u64 kCount>
  KENFLOW_INLINE void fold_rows(u64 row, const Update* pending, const Token& token,
                                Products& products) {
    float* state = head_.state + row * stride_ + column_;
    Line lines[kCount];
    for (u64 i = 0; i < kCount; ++i) lines[i] = read(state + i * stride_);
    for (u64 update = 0; !kSnapshots && update < head_.position.pending; ++update) {
      const Line u = read(pending[update].u + column_);
      for (u64 i = 0; i < kCount; ++i) {
        apply(lines[i], pending[update].g, pending[update].k[row + i], u);
      }
    }
    if (!kSnapshots && head_.position.writes_back()) {
      for (u64 i = 0; i < kCount; ++i) write(state + i * stride_, lines[i]);
    }
    for (u64 i = 0; kVerifies && i < kCount; ++i) {
      keep(row + i, lines[i]);
      products.add(lines[i], token.k[row + i], token.q[row + i]);
    }
  }

  KENFLOW_INLINE void keep(u64 row, const Line& line) {
    for (u64 v = 0; v < kStripVectors; ++v) work_[row].part[v] = line.part[v];
  }

  // Applies one draft to the working copy, and multiplies the result with the next.
  template <bool kHasNext>
  KENFLOW_INLINE Products advance(const Token& token, const Line& u, const Token& next,
                                  float* snapshot, Lookahead<float>& lookahead) {
    Products products;
    const auto end_of_groups = rows_ / kRowsAtOnce * kRowsAtOnce;
    for (u64 row = 0; row < end_of_groups; row += kRowsAtOnce) {
      lookahead.advance();
      for (u64 i = 0; i < kRowsAtOnce; ++i) {
        advance_row<kHasNext>(row + i, token, u, next, snapshot, products);
      }
    }
    for (u64 row = end_of_groups; row < rows_; ++row) {
      advance_row<kHasNext>(row, token, u, next, snapshot, products);
    }
    return products;
  }

  template <bool kHasNext>
  KENFLOW_INLINE void advance_row(u64 row, const Token& token, const Line& u, const Token& next,
                                  float* snapshot, Products& products) {
    Line line;
    for (u64 v = 0; v < kStripVectors; ++v) line.part[v] = work_[row].part[v];
    apply(line, token.g, token.k[row], u);
    if (kSnapshots) write<true>(snapshot + row * (kWhole ? kStripFloats : width_), line);
    if (!kHasNext) return;
    keep(row, line);
    products.add(line, next.k[row], next.q[row]);
  }

  // Writes a draft's output, and returns its u.
  KENFLOW_INLINE Line answer(u64 draft, const Token& token, float overlap,
                             const Products& products) const {
    const float scale = 1 / sqrtf(rows_);
    const Line value = read(token.v + column_);
    u16* output = head_.output(draft) + column_;
    Line u;
    for (u64 v = 0; v < kStripVectors; ++v) {
      u.part[v] = token.beta * (value.part[v] - token.g * products.key.part[v]);
      const Floats result = scale * (token.g * products.query.part[v] + overlap * u.part[v]);
      if (kWhole || v * kFloatLanes < width_) {
        store_part(output + v * kFloatLanes, to_bf16(result),
                   kWhole ? kFloatLanes : width_ - v * kFloatLanes);
      }
    }
    if (!kSnapshots) write(head_.draft_row(draft) + column_, u);
    return u;
  }

  const StateHead head_;
  const u64 rows_, stride_, column_, width_;
  Line* const work_;
};

template <bool kSnapshots>
void verify_heads(const Gdn& shared, u64, u64 begin, u64 end) {
  const Gdn gdn = shared;  // a copy that no store can alias
  Line work[kMostKeyDim];
  Update pending[kMostCapacity];
  const bool aligned = !kSnapshots || gdn.value_dim % kFloatLanes == 0;
  for (u64 item = begin; item < end; ++item) {
    const StateHead head(gdn, item);
    const u64 drafts = head.position.drafts;
    for (u64 row = 0; row < head.position.pending; ++row) pending[row] = head.pending(row);
    float overlaps[kMostCarriedDrafts];
    for (u64 draft = 0; draft < lesser(drafts, kMostCarriedDrafts); ++draft) {
      overlaps[draft] = dot_product(head.token(draft).k, head.token(draft).q, gdn.key_dim);
    }
    const float* next = item + 1 < end ? StateHead(gdn, item + 1).state : nullptr;
    const u64 passes = drafts < 2 ? 1 : drafts < 4 ? 2 : 4;
    Lookahead<float> lookahead{next, next ? next + gdn.head_floats() : next,
                               kRowsAtOnce * kStripFloats / passes};
    for (u64 column = 0; head.has_work() && column < gdn.value_dim; column += kStripFloats) {
      if (aligned && column + kStripFloats <= gdn.value_dim) {
        Strip<kSnapshots, true>(gdn, head, column, work).run(pending, overlaps, lookahead);
      } else {
        Strip<kSnapshots, false>(gdn, head, column, work).run(pending, overlaps, lookahead);
      }
    }
    // Only now: these may replace the pending rows that every strip has read.
    for (u64 draft = 0; !kSnapshots && draft < drafts; ++draft) {
      const Token token = head.token(draft);
      float* row = head.draft_row(draft) + gdn.value_dim;
      row[0] = token.g;
      memcpy(row + 1, token.k, gdn.key_dim * sizeof(float));
    }
    head.report();
  }
  finish_streams();
}

void restore_states(const Gdn& gdn, u64, u64 begin, u64 end) {
  for (u64 item = begin; item < end; ++item) {
    const StateHead head(gdn, item);
    const float* snapshot = head.snapshot(gdn.accepted[head.position.index] - 1);
    const u64 rows = gdn.key_dim, stride = gdn.value_dim;
    const u64 whole = stride % kFloatLanes ? 0 : stride / kStripFloats * kStripFloats;
    for (u64 row = 0; row < rows; ++row) {
      float* to = head.state + row * stride;
      for (u64 column = 0; column < whole; column += kStripFloats) {
        const float* from = snapshot + column * rows + row * kStripFloats;
        for (u64 at = 0; at < kStripFloats; at += kFloatLanes) {
          stream(to + column + at, load<Floats>(from + at));
        }
      }
      for (u64 column = whole; column < stride; column += kStripFloats) {
        const u64 width = lesser(kStripFloats, stride - column);
        memcpy(to + column, snapshot + column * rows + row * width, width * sizeof(float));
      }
    }
    head.report_restored();
  }
  finish_streams();
}

void commit_positions(const Gdn& gdn, u64, u64 begin, u64 end) {
  for (u64 position = begin; position < end; ++position) commit_position(gdn, position);
}
