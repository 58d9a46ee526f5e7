// Runs a Gated DeltaNet layer's convolution on the host. Included once for each instruction set.

KENFLOW_INLINE Floats from_bf16(Halves bits) {
  return (Floats)(__builtin_convertvector(bits, Integers) << 16);
}

KENFLOW_INLINE Halves to_bf16(Floats values) {
  const Integers bits = (Integers)choose(values == values, values, splat<Floats>(NAN));
  return __builtin_convertvector((bits + 0x7fff + (bits >> 16 & 1)) >> 16, Halves);
}

// y / (1 + exp(-y)), with exp(x) = 2^n exp(r) and the series of exp(r) for |r| <= ln(2) / 2.
KENFLOW_INLINE Floats silu(Floats y) {
  const Floats limit = splat<Floats>(80.0f);
  const Floats x = choose(y > limit, -limit, choose(y < -limit, limit, -y));
  const Floats rounder = splat<Floats>(12582912.0f);  // 1.5 * 2^23 leaves n in the lowest bits
  const Floats shifted = multiply_add(x, splat<Floats>(1.44269504f), rounder);
  const Floats n = shifted - rounder;
  const Floats r = multiply_add(n, splat<Floats>(2.12194440e-4f),
                                multiply_add(n, splat<Floats>(-0.693359375f), x));
  Floats series = splat<Floats>(1.0f / 720);
  constexpr float kTerms[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
  for (float term : kTerms) series = multiply_add(series, r, splat<Floats>(term));
  const Floats power = (Floats)((Integers)series + ((Integers)shifted << 23));
  return choose(y < -limit, Floats{}, y / (1.0f + power));
}

// The last four inputs of up to a vector of channels.
struct Window {
  Floats taps[kTaps];
  u64 channel, count, conv_dim;

  KENFLOW_INLINE Window(const float* from, u64 channel, u64 count, u64 conv_dim)
      : channel(channel), count(count), conv_dim(conv_dim) {
    for (u64 tap = 0; tap < kTaps; ++tap) {
      taps[tap] = load_part<Floats>(from + tap * conv_dim + channel, count);
    }
  }
  KENFLOW_INLINE Halves shift_in(const u16* inputs, u64 row) {
    const Halves input = load_part<Halves>(inputs + row * conv_dim + channel, count);
    for (u64 tap = 1; tap < kTaps; ++tap) taps[tap - 1] = taps[tap];
    taps[kTaps - 1] = from_bf16(input);
    return input;
  }
  KENFLOW_INLINE void write(float* to) const {
    for (u64 tap = 0; tap < kTaps; ++tap) {
      store_part(to + tap * conv_dim + channel, taps[tap], count);
    }
  }
};

KENFLOW_INLINE float dot_product(const float* a, const float* b, u64 count) {
  Floats sums{};
  for (u64 at = 0; at < count; at += kFloatLanes) {
    sums = multiply_add(load_part<Floats>(a + at, count - at),
                        load_part<Floats>(b + at, count - at), sums);
  }
  return sum_lanes(sums);
}

KENFLOW_INLINE void normalise(float* values, u64 count) {
  const float scale = norm_scale(dot_product(values, values, count));
  for (u64 at = 0; at < count; at += kFloatLanes) {
    store_part(values + at, scale * load_part<Floats>(values + at, count - at), count - at);
  }
}

void convolve_heads(const Gdn& shared, u64, u64 begin, u64 end) {
  const Gdn gdn = shared;  // a copy that no store can alias
  const u64 conv_dim = gdn.conv_dim();
  for (u64 item = begin; item < end; ++item) {
    const ConvHead head(gdn, item);
    const Position& position = head.position;
    const u16* inputs = head.inputs(gdn);
    u16* kept = head.kept_inputs(gdn);
    for (u64 channel = head.begin; channel < head.end; channel += kFloatLanes) {
      const u64 count = head.end - channel;
      Window window(head.window(gdn), channel, count, conv_dim);
      for (u64 row = 0; row < position.pending; ++row) window.shift_in(head.stashed(gdn), row);
      window.write(head.staged(gdn));
      if (position.writes_back()) window.write(head.window(gdn));
      const Window weights(gdn.conv_weight, channel, count, conv_dim);
      for (u64 draft = 0; draft < position.drafts; ++draft) {
        store_part(kept + draft * conv_dim + channel, window.shift_in(inputs, draft), count);
        Floats sum{};
        for (u64 tap = 0; tap < kTaps; ++tap) {
          sum = multiply_add(window.taps[tap], weights.taps[tap], sum);
        }
        store_part(head.token(gdn, draft) + channel, silu(sum), count);
      }
    }
    for (u64 draft = 0; draft < position.drafts; ++draft) {
      head.is_value ? write_gates(gdn, head, draft)
                    : normalise(head.token(gdn, draft) + head.begin, gdn.key_dim);
    }
  }
}

void restore_windows(const Gdn& gdn, u64, u64 begin, u64 end) {
  for (u64 item = begin; item < end; ++item) {
    const ConvHead head(gdn, item);
    for (u64 channel = head.begin; channel < head.end; channel += kFloatLanes) {
      Window window(head.staged(gdn), channel, head.end - channel, gdn.conv_dim());
      for (u64 row = 0; row < gdn.accepted[head.position.index]; ++row) {
        window.shift_in(head.declined_inputs(gdn), row);
      }
      window.write(head.window(gdn));
    }
  }
}
