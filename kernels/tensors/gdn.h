// Holds what the host and a GPU share to verify draft tokens through a Gated DeltaNet layer.
//
// A token's output is taken as g H'q + (k'q) u from the state before it. So one pass over H serves
// both products, and the carry kernel never applies its last draft. Every kernel of a path does
// the same operations in the same order on an element, which is what makes them bit-equal.
#pragma once

#include "../device/portable.h"

namespace kenflow {

[[maybe_unused]] constexpr u64 kTaps = 4;
[[maybe_unused]] constexpr u64 kMostCarriedDrafts = 4;
[[maybe_unused]] constexpr u64 kMostKeyDim = 512;
[[maybe_unused]] constexpr u64 kMostCapacity = 64;

enum Flag : u32 { kDeclined, kPending, kWrittenBack };
// In the order of MODES in gdn_buffers.py. A flush is an eager verify of no drafts, and its commit.
enum Mode : u64 { kLazy, kEager, kSnapshot };

// What changes from one verify to the next. It lies in device memory, so one graph serves them all.
struct GdnCall {
  const u16* x;
  const u16* a;
  const u16* b;
  u16* output;
  u64 batch;
  u64 drafts;
  u64 mode;
};

struct GdnCounts {
  u64 engaged;
  u64 declined;
  u64 committed_rows;
  u64 folded_rows;
  u64 replayed_rows;
  u64 write_backs;
  u64 state_bytes_moved;
};

// The one argument of every Gated DeltaNet kernel: a layer's buffers and sizes.
struct Gdn {
  const GdnCall* call;
  float* state;              // [slot][value head][key_dim][value_dim]
  float* window;             // [slot][tap][channel], the oldest first
  const float* conv_weight;  // [tap][channel]
  const float* a_log;
  const float* dt_bias;
  u32* flag;
  float* stash;  // [slot][row][value head][u, g, k]
  u32* pend;
  const u32* slot_tab;
  u16* conv_stash;    // [slot][row][channel]
  float* conv_tab;    // [position][tap][channel]
  float* tokens;      // [position][draft][q, k, v, g, beta]
  float* snapshots;   // [position][value head][draft][H, in an order of the path's own]
  u16* draft_inputs;  // [position][draft][channel], where declined
  const u32* accepted;
  GdnCounts* counts;
  u64 key_heads;
  u64 value_heads;
  u64 key_dim;
  u64 value_dim;
  u64 capacity;
  u64 workers;

  KENFLOW_INLINE u64 conv_dim() const { return 2 * key_heads * key_dim + value_heads * value_dim; }
  KENFLOW_INLINE u64 token_floats() const { return conv_dim() + 2 * value_heads; }
  KENFLOW_INLINE u64 head_floats() const { return key_dim * value_dim; }
  KENFLOW_INLINE u64 conv_heads() const { return 2 * key_heads + value_heads; }
};

KENFLOW_INLINE float from_bf16(u16 bits) { return float_of(u32(bits) << 16); }

// To the nearest, ties to even.
KENFLOW_INLINE u16 to_bf16(float value) {
  const u32 bits = bits_of(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// One sequence of the batch, and what this verify does with its pending rows.
struct Position {
  u32 index, slot, pending, drafts;
  Flag flag;

  KENFLOW_INLINE Position(const Gdn& gdn, u64 position)
      : index(position),
        slot(gdn.slot_tab[position]),
        pending(gdn.pend[slot]),
        drafts(gdn.call->drafts),
        flag(gdn.call->mode == kSnapshot                                        ? kDeclined
             : gdn.call->mode == kEager || u64(pending) + drafts > gdn.capacity ? kWrittenBack
                                                                                : kPending) {}

  KENFLOW_INLINE bool writes_back() const { return flag == kWrittenBack && pending > 0; }
  KENFLOW_INLINE u64 first_stash_row() const { return flag == kWrittenBack ? 0 : pending; }
};

// The channels of one q, k or v head, which the convolution takes together.
struct ConvHead {
  Position position;
  u64 number, begin, end;
  bool is_value;

  KENFLOW_INLINE ConvHead(const Gdn& gdn, u64 item)
      : position(gdn, item / gdn.conv_heads()), number(item % gdn.conv_heads()) {
    const u64 keys = lesser(number, 2 * gdn.key_heads);
    is_value = keys == 2 * gdn.key_heads;
    begin = keys * gdn.key_dim + (number - keys) * gdn.value_dim;
    end = begin + (is_value ? gdn.value_dim : gdn.key_dim);
  }

  KENFLOW_INLINE float* window(const Gdn& gdn) const {
    return gdn.window + position.slot * kTaps * gdn.conv_dim();
  }
  KENFLOW_INLINE float* staged(const Gdn& gdn) const {
    return gdn.conv_tab + position.index * kTaps * gdn.conv_dim();
  }
  KENFLOW_INLINE u16* stashed(const Gdn& gdn) const {
    return gdn.conv_stash + position.slot * gdn.capacity * gdn.conv_dim();
  }
  KENFLOW_INLINE const u16* inputs(const Gdn& gdn) const {
    return gdn.call->x + position.index * position.drafts * gdn.conv_dim();
  }
  KENFLOW_INLINE u16* declined_inputs(const Gdn& gdn) const {
    return gdn.draft_inputs + position.index * position.drafts * gdn.conv_dim();
  }
  // Where this verify leaves the drafts' raw inputs, to wait for their verdict.
  KENFLOW_INLINE u16* kept_inputs(const Gdn& gdn) const {
    return position.flag == kDeclined ? declined_inputs(gdn)
                                      : stashed(gdn) + position.first_stash_row() * gdn.conv_dim();
  }
  KENFLOW_INLINE float* token(const Gdn& gdn, u64 draft) const {
    return gdn.tokens + (position.index * position.drafts + draft) * gdn.token_floats();
  }
};

KENFLOW_INLINE float norm_scale(float squares) { return 1 / sqrtf(squares + 1e-6f); }

KENFLOW_INLINE void write_gates(const Gdn& gdn, const ConvHead& head, u64 draft) {
  const u64 value_head = head.number - 2 * gdn.key_heads;
  const u64 at =
      (head.position.index * head.position.drafts + draft) * gdn.value_heads + value_head;
  const float step = from_bf16(gdn.call->a[at]) + gdn.dt_bias[value_head];
  const float softplus = fmaxf(step, 0) + log1pf(expf(-fabsf(step)));
  float* gates = head.token(gdn, draft) + gdn.conv_dim() + value_head;
  gates[0] = fminf(fmaxf(expf(-expf(gdn.a_log[value_head]) * softplus), 1e-6f), 1 - 1e-6f);
  gates[gdn.value_heads] = 1 / (1 + expf(-from_bf16(gdn.call->b[at])));
}

// H <- g H + k u'
struct Update {
  const float* u;
  float g;
  const float* k;
};

struct Token {
  const float *q, *k, *v;
  float g, beta;
};

// One value head of one sequence.
class StateHead {
 public:
  const Position position;
  const u32 number;
  float* const state;

  KENFLOW_INLINE StateHead(const Gdn& gdn, u32 item)
      : position(gdn, item / u32(gdn.value_heads)),
        number(item % u32(gdn.value_heads)),
        state(gdn.state + (position.slot * gdn.value_heads + number) * gdn.head_floats()),
        gdn_(gdn),
        key_offset_(number / (u32(gdn.value_heads) / u32(gdn.key_heads)) * gdn.key_dim) {}

  KENFLOW_INLINE float* stash_row(u64 row) const {
    return gdn_.stash + ((position.slot * gdn_.capacity + row) * gdn_.value_heads + number) *
                            (gdn_.value_dim + 1 + gdn_.key_dim);
  }
  KENFLOW_INLINE float* draft_row(u64 draft) const {
    return stash_row(position.first_stash_row() + draft);
  }
  KENFLOW_INLINE Update pending(u64 row) const {
    const float* u = stash_row(row);
    return {u, u[gdn_.value_dim], u + gdn_.value_dim + 1};
  }
  KENFLOW_INLINE Token token(u64 draft) const {
    const float* row =
        gdn_.tokens + (position.index * position.drafts + draft) * gdn_.token_floats();
    const u64 keys = gdn_.key_heads * gdn_.key_dim;
    const float* gates = row + gdn_.conv_dim() + number;
    return {row + key_offset_, row + keys + key_offset_, row + 2 * keys + number * gdn_.value_dim,
            gates[0], gates[gdn_.value_heads]};
  }
  KENFLOW_INLINE float* snapshot(u64 draft) const {
    return gdn_.snapshots +
           ((position.index * gdn_.value_heads + number) * position.drafts + draft) *
               gdn_.head_floats();
  }
  KENFLOW_INLINE u16* output(u64 draft) const {
    return gdn_.call->output +
           ((position.index * position.drafts + draft) * gdn_.value_heads + number) *
               gdn_.value_dim;
  }
  // A flush leaves a sequence alone that has nothing pending.
  KENFLOW_INLINE bool has_work() const { return position.drafts + position.pending > 0; }

  // Called once for each head, when its work is done. The first head speaks for the sequence.
  KENFLOW_INLINE void report() const {
    GdnCounts& counts = *gdn_.counts;
    const bool declined = position.flag == kDeclined;
    count_copies(has_work() + (declined ? position.drafts : position.writes_back()));
    if (number != 0) return;
    gdn_.flag[position.index] = position.flag;
    if (position.drafts > 0) atomic_add(declined ? &counts.declined : &counts.engaged, 1);
    atomic_add(position.writes_back() ? &counts.folded_rows : &counts.replayed_rows,
               position.pending);
    atomic_add(&counts.write_backs, position.writes_back());
  }
  KENFLOW_INLINE void report_restored() const {
    count_copies(2);
    if (number == 0) atomic_add(&gdn_.counts->folded_rows, gdn_.accepted[position.index]);
  }

 private:
  KENFLOW_INLINE void count_copies(u64 copies) const {
    atomic_add(&gdn_.counts->state_bytes_moved, copies * gdn_.head_floats() * sizeof(float));
  }

  const Gdn& gdn_;
  const u32 key_offset_;
};

KENFLOW_INLINE void commit_position(const Gdn& gdn, u64 position) {
  const u32 accepted = gdn.call->drafts ? gdn.accepted[position] : 0;
  u32& pend = gdn.pend[gdn.slot_tab[position]];
  if (gdn.flag[position] == kPending) pend += accepted;
  if (gdn.flag[position] == kWrittenBack) pend = accepted;
  atomic_add(&gdn.counts->committed_rows, accepted);
}

}  // namespace kenflow
