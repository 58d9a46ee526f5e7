// Runs row_jet.h on the host. Included once for each instruction set.

// One row's gates and first derivatives, in a worker's scratch memory. Its lines are padded with
// zeros to whole vectors: one for each atom, then the residuals, then the value.
class JetRow {
 public:
  double gates[kMostAtoms];
  const u64 stride;

  KENFLOW_INLINE JetRow(const RowJet& jet, u64 worker)
      : stride((jet.width + kDoubleLanes - 1) / kDoubleLanes * kDoubleLanes),
        jet_(jet),
        lines_(jet.scratch + worker * jet.scratch_doubles) {}

  KENFLOW_INLINE double* line(u64 atom) const { return lines_ + atom * stride; }
  KENFLOW_INLINE double* residuals() const { return line(jet_.atoms); }
  KENFLOW_INLINE double* value() const { return line(jet_.atoms + 1); }

  KENFLOW_INLINE void differentiate(u64 row) {
    softmax(jet_.logits + row * jet_.atoms);
    const double* decoded = jet_.decoded + row * jet_.atoms * jet_.width;
    const double scale = jet_.inv_tau * root_weight(jet_, row);
    u64 column = 0;
    for (; column + 4 * kDoubleLanes <= jet_.width; column += 4 * kDoubleLanes) {
      differentiate_columns<4>(decoded, scale, column, kDoubleLanes);
    }
    for (; column < jet_.width; column += kDoubleLanes) {
      differentiate_columns<1>(decoded, scale, column, jet_.width - column);
    }
  }

 private:
  KENFLOW_INLINE void softmax(const double* logits) {
    double highest = logits[0], total = 0;
    for (u64 a = 1; a < jet_.atoms; ++a) highest = logits[a] > highest ? logits[a] : highest;
    for (u64 a = 0; a < jet_.atoms; ++a) {
      total += gates[a] = exp(jet_.inv_tau * (logits[a] - highest));
    }
    for (u64 a = 0; a < jet_.atoms; ++a) gates[a] /= total;
  }

  template <u64 kCount>
  KENFLOW_INLINE void differentiate_columns(const double* decoded, double scale, u64 column,
                                            u64 left) {
    const u64 atoms = jet_.atoms, width = jet_.width;
    Doubles sums[kCount] = {};
    for (u64 a = 0; a < atoms; ++a) {
      const double* from = decoded + a * width + column;
      for (u64 v = 0; v < kCount; ++v) {
        const Doubles atom = load_part<Doubles>(from + v * kDoubleLanes, left);
        sums[v] = multiply_add(splat<Doubles>(gates[a]), atom, sums[v]);
      }
    }
    for (u64 v = 0; v < kCount; ++v) store(value() + column + v * kDoubleLanes, sums[v]);
    for (u64 a = 0; a < atoms; ++a) {
      const double* from = decoded + a * width + column;
      double* to = line(a) + column;
      const double factor = scale * gates[a];
      for (u64 v = 0; v < kCount; ++v) {
        const Doubles atom = load_part<Doubles>(from + v * kDoubleLanes, left);
        store(to + v * kDoubleLanes, factor * (atom - sums[v]));
      }
    }
  }

  const RowJet jet_;
  double* const lines_;
};

// Streamed stores go past the cache, and so spare reading each line before it is overwritten.
// They must be aligned, and the processor joins the odd ends of neighbouring calls.
template <bool kStreamed>
KENFLOW_INLINE void write_mixed(double* to, Mixture mix, const double* a, const double* b,
                                u64 count) {
  u64 at = 0;
  if (kStreamed) {
    for (; at < count && !is_aligned(to + at); ++at) stream_word(to + at, mix(a[at], b[at]));
  }
  for (; at + kDoubleLanes <= count; at += kDoubleLanes) {
    const Doubles mixed = mix.of_a * load<Doubles>(a + at) + mix.of_b * load<Doubles>(b + at);
    kStreamed ? stream(to + at, mixed) : store(to + at, mixed);
  }
  for (; at < count; ++at) {
    kStreamed ? stream_word(to + at, mix(a[at], b[at])) : store(to + at, mix(a[at], b[at]));
  }
}

template <bool kStreamed>
void write_channels(const RowJet& jet, u64 worker, u64 begin, u64 end) {
  const u64 atoms = jet.atoms, width = jet.width;
  JetRow jet_row(jet, worker);
  for (u64 row = begin; row < end; ++row) {
    jet_row.differentiate(row);
    write_mixed<kStreamed>(jet.value + row * width, {1, 0}, jet_row.value(), jet_row.value(),
                           width);
    double* first = jet.first + row * atoms * width;
    for (u64 a = 0; a < atoms; ++a) {
      write_mixed<kStreamed>(first + a * width, {1, 0}, jet_row.line(a), jet_row.line(a), width);
    }
    double* second = jet.second + row * atoms * atoms * width;
    for (u64 a = 0; a < atoms; ++a) {
      prefetch(jet.decoded + (lesser(row + 1, end - 1) * atoms + a) * width, width);
      for (u64 b = 0; b < atoms; ++b, second += width) {
        write_mixed<kStreamed>(second, mixture(jet.inv_tau, jet_row.gates, a, b), jet_row.line(a),
                               jet_row.line(b), width);
      }
    }
  }
  finish_streams();
}

void jet_channels(const RowJet& jet, u64 worker, u64 begin, u64 end) {
  const bool streamed = jet.rows * jet.atoms * jet.atoms * jet.width * 8 >= kCacheBytes &&
                        jet.width >= 2 * kDoubleLanes;
  (streamed ? write_channels<true> : write_channels<false>)(jet, worker, begin, end);
}

using FourDoubles = double __attribute__((vector_size(32)));

// The sums of the lanes of four vectors, which share their shuffles.
KENFLOW_INLINE FourDoubles sum_each(const Doubles (&vectors)[4]) {
  FourDoubles sums{};
  if (kDoubleLanes == 2) {
    for (u64 v = 0; v < 4; ++v) sums[v] = vectors[v][0] + vectors[v][1];
    return sums;
  }
  FourDoubles parts[4];
  for (u64 v = 0; v < 4; ++v) {
    FourDoubles halves[2] = {};
    memcpy(halves, &vectors[v], sizeof(Doubles));
    parts[v] = kDoubleLanes == 4 ? halves[0] : halves[0] + halves[1];
  }
  const auto& [a, b, c, d] = parts;
  const FourDoubles ab = FourDoubles{a[0], b[0], a[2], b[2]} + FourDoubles{a[1], b[1], a[3], b[3]};
  const FourDoubles cd = FourDoubles{c[0], d[0], c[2], d[2]} + FourDoubles{c[1], d[1], c[3], d[3]};
  return FourDoubles{ab[0], ab[1], cd[0], cd[1]} + FourDoubles{ab[2], ab[3], cd[2], cd[3]};
}

// The products of kTall lines from `a` with four from `b`. Lines past `last` repeat it.
template <u64 kTall>
KENFLOW_INLINE void multiply_lines(const JetRow& jet_row, u64 a, u64 b, u64 last,
                                   double (&products)[kTall][4]) {
  const double *tall[kTall], *wide[4];
  for (u64 i = 0; i < kTall; ++i) tall[i] = jet_row.line(lesser(a + i, last));
  for (u64 j = 0; j < 4; ++j) wide[j] = jet_row.line(lesser(b + j, last));
  Doubles sums[kTall][4] = {};
  for (u64 at = 0; at < jet_row.stride; at += kDoubleLanes) {
    for (u64 j = 0; j < 4; ++j) {
      const Doubles right = in_register(load<Doubles>(wide[j] + at));
      for (u64 i = 0; i < kTall; ++i) {
        sums[i][j] = multiply_add(load<Doubles>(tall[i] + at), right, sums[i][j]);
      }
    }
  }
  for (u64 i = 0; i < kTall; ++i) {
    store(products[i], sum_each(sums[i]));
  }
}

KENFLOW_INLINE void write_gram(const JetRow& jet_row, u64 atoms, double* gram,
                               Lookahead<double> lookahead) {
  for (u64 a = 0; a < atoms; a += 2) {
    for (u64 b = 0; b <= a; b += 4) {
      lookahead.advance();
      double products[2][4];
      multiply_lines(jet_row, a, b, atoms - 1, products);
      for (u64 i = 0; i < 2; ++i) {
        for (u64 j = 0; j < 4; ++j) {
          const u64 x = lesser(a + i, atoms - 1), y = lesser(b + j, atoms - 1);
          gram[x * atoms + y] = gram[y * atoms + x] = products[i][j];
        }
      }
    }
  }
}

KENFLOW_INLINE void write_residual_terms(const RowJet& jet, const JetRow& jet_row, u64 row) {
  const u64 atoms = jet.atoms, width = jet.width;
  const double* given = (jet.residuals ? jet.residuals : jet.targets) + row * width;
  const double scale = root_weight(jet, row);
  for (u64 at = 0; at < width; at += kDoubleLanes) {
    Doubles residuals = load_part<Doubles>(given + at, width - at);
    if (jet.targets) residuals = scale * (load<Doubles>(jet_row.value() + at) - residuals);
    store(jet_row.residuals() + at, residuals);
  }
  double* gradient = jet.gradient + row * atoms;
  for (u64 b = 0; b < atoms; b += 4) {
    double products[1][4];
    multiply_lines(jet_row, atoms, b, atoms, products);
    for (u64 j = 0; j < lesser(4, atoms - b); ++j) gradient[b + j] = products[0][j];
  }
  double* curvature = jet.curvature + row * atoms * atoms;
  for (u64 a = 0; a < atoms; ++a) {
    for (u64 b = 0; b <= a; ++b) {
      curvature[a * atoms + b] = curvature[b * atoms + a] =
          mixture(jet.inv_tau, jet_row.gates, a, b)(gradient[a], gradient[b]);
    }
  }
}

void jet_gauss_newton(const RowJet& jet, u64 worker, u64 begin, u64 end) {
  const u64 atoms = jet.atoms, width = jet.width;
  JetRow jet_row(jet, worker);
  u64 blocks = 0;
  for (u64 a = 0; a < atoms; a += 2) blocks += a / 4 + 1;
  const u64 step = (atoms * width + 8 * blocks - 1) / (8 * blocks) * 8;
  for (u64 row = begin; row < end; ++row) {
    if (jet.gradient) prefetch((jet.residuals ? jet.residuals : jet.targets) + row * width, width);
    prefetch(jet.gram + row * atoms * atoms, atoms * atoms);
    jet_row.differentiate(row);
    if (jet.gradient) prefetch(jet.curvature + row * atoms * atoms, atoms * atoms);
    memcpy(jet.value + row * width, jet_row.value(), width * sizeof(double));
    const double* next = jet.decoded + (row + 1) * atoms * width;
    write_gram(jet_row, atoms, jet.gram + row * atoms * atoms,
               {next, row + 1 < end ? next + atoms * width : next, step});
    if (jet.gradient) write_residual_terms(jet, jet_row, row);
  }
}
