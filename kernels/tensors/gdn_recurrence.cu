// Updates the state H by the delta rule on a GPU. A block takes one value head and holds its H in
// registers, from the one read to the last draft: 64 floats a thread. Eight lanes share a group of
// columns and sum over its rows by shuffles, so the block meets only to stage up to four tokens in
// shared memory.
#include "../device/grid.h"
#include "gdn.h"

namespace kenflow {

constexpr u32 kHeadThreads = 256;
constexpr u32 kLanesAcross = 4;
constexpr u32 kLanesDown = kWarp / kLanesAcross;
// A lane has four neighbouring rows of each band, so its k and q come 16 bytes at a time, and the
// eight lanes together touch each bank once.
constexpr u32 kBandRows = 4 * kLanesDown;
constexpr u32 kStagedRows = 4;

template <u32 kCount>
struct alignas(4 * kCount) Pack {
  float at[kCount];
};

// A pending row or a draft, as a block needs it for the columns at hand.
template <u32 kBands, u32 kColumns>
struct StagedRow {
  Pack<4> k[kBands * kLanesDown], q[kBands * kLanesDown];
  Pack<kColumns> columns[kWarp];  // u of a pending row, v of a draft
  float g, beta;
  u16* output;
  float* kept;  // a draft's snapshot, or its row of the stash
};

// By one warp. The zeros past the end keep spare rows of H at zero, and out of every product.
template <u32 kWidth, u32 kCount>
KENFLOW_INLINE void stage(Pack<kWidth> (&to)[kCount], const float* from, u32 size) {
#pragma unroll
  for (u32 turn = 0; turn < kWidth * kCount / kWarp; ++turn) {
    const u32 at = turn * kWarp + threadIdx.x % kWarp;
    to[at / kWidth].at[at % kWidth] = at < size ? from[at] : 0;
  }
}

// A thread's part of H.
template <u32 kBands, u32 kColumns>
class Patch {
 public:
  using Row = StagedRow<kBands, kColumns>;
  using Line = Pack<kColumns>;
  static constexpr u32 kBlockColumns = kHeadThreads / kLanesDown * kColumns;

  KENFLOW_INLINE Patch(const Gdn& gdn, u32 first_column)
      : rows_(gdn.key_dim),
        stride_(gdn.value_dim),
        down_(threadIdx.x % kWarp / kLanesAcross),
        warp_column_(first_column + threadIdx.x / kWarp * kLanesAcross * kColumns),
        column_(warp_column_ + threadIdx.x % kLanesAcross * kColumns) {}

  KENFLOW_INLINE bool warp_has_columns() const { return warp_column_ < stride_; }

  KENFLOW_INLINE void read(const float* state) {
#pragma unroll
    for (u32 i = 0; i < 4 * kBands; ++i) {
      lines_[i] = Line{};
      if (holds(i)) lines_[i] = *reinterpret_cast<const Line*>(state + offset(i));
    }
  }

  // One address steps through the rows. Given an offset for each, the compiler would keep them all
  // from one snapshot to the next, and spill.
  KENFLOW_INLINE void write(float* state) const {
    float* to = state + offset(0);
#pragma unroll
    for (u32 i = 0; i < 4 * kBands; ++i) {
      if (holds(i)) *reinterpret_cast<Line*>(to) = lines_[i];
      to += (row(i + 1) - row(i)) * stride_;
    }
  }

  KENFLOW_INLINE Line columns_of(const Row& row) const {
    return row.columns[column_ % kBlockColumns / kColumns];
  }

  KENFLOW_INLINE void apply(const Row& row, const Line& u) {
    const float g = row.g;
#pragma unroll
    for (u32 band = 0; band < kBands; ++band) {
      const Pack<4> keys = row.k[band * kLanesDown + down_];
      for (u32 i = 0; i < 4; ++i) {
        Line& line = lines_[4 * band + i];
        for (u32 c = 0; c < kColumns; ++c) line.at[c] = fmaf(keys.at[i], u.at[c], g * line.at[c]);
      }
    }
  }

  // Writes a draft's output, and returns its u.
  template <bool kStashes>
  KENFLOW_INLINE Line answer(const Row& token) const {
    Line by_key{}, by_query{}, u;
    float overlap = 0;
#pragma unroll
    for (u32 band = 0; band < kBands; ++band) {
      const Pack<4> keys = token.k[band * kLanesDown + down_];
      const Pack<4> queries = token.q[band * kLanesDown + down_];
      for (u32 i = 0; i < 4; ++i) {
        overlap = fmaf(keys.at[i], queries.at[i], overlap);
        for (u32 c = 0; c < kColumns; ++c) {
          by_key.at[c] = fmaf(keys.at[i], lines_[4 * band + i].at[c], by_key.at[c]);
          by_query.at[c] = fmaf(queries.at[i], lines_[4 * band + i].at[c], by_query.at[c]);
        }
      }
    }
    overlap = warp_sum(overlap, kLanesAcross);
    const Line value = columns_of(token);
    const float scale = 1 / sqrtf(rows_);
#pragma unroll
    for (u32 c = 0; c < kColumns; ++c) {
      u.at[c] = token.beta * (value.at[c] - token.g * warp_sum(by_key.at[c], kLanesAcross));
      const float result = token.g * warp_sum(by_query.at[c], kLanesAcross) + overlap * u.at[c];
      if (down_ != 0 || column_ >= stride_) continue;
      token.output[column_ + c] = to_bf16(scale * result);
      if (kStashes) token.kept[column_ + c] = u.at[c];
    }
    return u;
  }

 private:
  KENFLOW_INLINE u32 row(u32 i) const { return i / 4 * kBandRows + down_ * 4 + i % 4; }
  KENFLOW_INLINE bool holds(u32 i) const { return row(i) < rows_ && column_ < stride_; }
  KENFLOW_INLINE u32 offset(u32 i) const { return row(i) * stride_ + column_; }

  const u32 rows_, stride_, down_, warp_column_, column_;
  Line lines_[4 * kBands];
};

// Each of the first warps stages one row.
template <class OwnPatch, class Row>
KENFLOW_INLINE void fold(const Gdn& gdn, u32 item, u32 column, OwnPatch& patch, Row* staged) {
  const u32 pending = StateHead(gdn, item).position.pending, warp = threadIdx.x / kWarp;
  for (u32 first = 0; first < pending; first += kStagedRows) {
    const u32 count = lesser(kStagedRows, pending - first);
    __syncthreads();
    if (warp < count) {
      const Update update = StateHead(gdn, item).pending(first + warp);
      stage(staged[warp].k, update.k, gdn.key_dim);
      stage(staged[warp].columns, update.u + column, gdn.value_dim - column);
      staged[warp].g = update.g;
    }
    __syncthreads();
#pragma unroll 1
    for (u32 i = 0; i < count; ++i) patch.apply(staged[i], patch.columns_of(staged[i]));
  }
  const StateHead head(gdn, item);
  if (head.position.writes_back()) patch.write(head.state);
}

template <bool kSnapshots, class OwnPatch, class Row>
KENFLOW_INLINE void run_drafts(const Gdn& gdn, u32 item, u32 column, OwnPatch& patch, Row* staged) {
  const u32 drafts = gdn.call->drafts, warp = threadIdx.x / kWarp;
  for (u32 first = 0; first < drafts; first += kStagedRows) {
    const u32 count = lesser(kStagedRows, drafts - first);
    __syncthreads();
    if (warp < count) {
      const StateHead head(gdn, item);
      const Token token = head.token(first + warp);
      Row& row = staged[warp];
      stage(row.k, token.k, gdn.key_dim);
      stage(row.q, token.q, gdn.key_dim);
      stage(row.columns, token.v + column, gdn.value_dim - column);
      row.g = token.g;
      row.beta = token.beta;
      row.output = head.output(first + warp);
      row.kept = kSnapshots ? head.snapshot(first + warp) : head.draft_row(first + warp);
    }
    __syncthreads();
#pragma unroll 1
    for (u32 i = 0; i < count && patch.warp_has_columns(); ++i) {
      const auto u = patch.template answer<!kSnapshots>(staged[i]);
      if (kSnapshots || first + i + 1 < drafts) patch.apply(staged[i], u);
      if (kSnapshots) patch.write(staged[i].kept);
    }
  }
}

// Each step finds the head's addresses anew. Keeping them would take registers that H needs.
template <bool kSnapshots, u32 kBands, u32 kColumns>
KENFLOW_INLINE void verify_heads(const Gdn& gdn) {
  using OwnPatch = Patch<kBands, kColumns>;
  __shared__ typename OwnPatch::Row staged[kStagedRows];
  for (u32 item = blockIdx.x; item < gdn.call->batch * gdn.value_heads; item += gridDim.x) {
    const u32 columns = StateHead(gdn, item).has_work() ? gdn.value_dim : 0;
    for (u32 column = 0; column < columns; column += OwnPatch::kBlockColumns) {
      OwnPatch patch(gdn, column);
      patch.read(StateHead(gdn, item).state);
      if (!kSnapshots) fold(gdn, item, column, patch, staged);
      run_drafts<kSnapshots>(gdn, item, column, patch, staged);
    }
    // Only now: these may replace pending rows, and the drafts' barriers lie after the last read.
    const StateHead head(gdn, item);
    const u32 draft = threadIdx.x / kWarp;
    if (!kSnapshots && draft < head.position.drafts) {
      const Token token = head.token(draft);
      float* row = head.draft_row(draft) + gdn.value_dim;
      for (u32 at = threadIdx.x % kWarp; at <= gdn.key_dim; at += kWarp) {
        row[at] = at == 0 ? token.g : token.k[at - 1];
      }
    }
    if (threadIdx.x == 0) head.report();
  }
}

template <class Piece>
KENFLOW_INLINE void copy_as(float* to, const float* from, u64 floats) {
#pragma unroll 4
  for (u64 at = threadIdx.x; at < floats * sizeof(float) / sizeof(Piece); at += kHeadThreads) {
    reinterpret_cast<Piece*>(to)[at] = reinterpret_cast<const Piece*>(from)[at];
  }
}

}  // namespace kenflow

// For key_dim up to 128, and value_dim a multiple of 4. Two blocks fit a multiprocessor, so one
// loads while the other computes.
extern "C" __global__ void __launch_bounds__(256, 2) gdn_carry(const kenflow::Gdn gdn) {
  kenflow::verify_heads<false, 4, 4>(gdn);
}

extern "C" __global__ void __launch_bounds__(256, 2) gdn_snapshot(const kenflow::Gdn gdn) {
  kenflow::verify_heads<true, 4, 4>(gdn);
}

extern "C" __global__ void __launch_bounds__(256) gdn_snapshot_any_shape(const kenflow::Gdn gdn) {
  kenflow::verify_heads<true, kenflow::kMostKeyDim / kenflow::kBandRows, 1>(gdn);
}

extern "C" __global__ void gdn_restore_states(const kenflow::Gdn gdn) {
  using namespace kenflow;
  for (u64 item = blockIdx.x; item < gdn.call->batch * gdn.value_heads; item += gridDim.x) {
    const StateHead head(gdn, item);
    const float* snapshot = head.snapshot(gdn.accepted[head.position.index] - 1);
    if (gdn.head_floats() % 4 == 0) {
      copy_as<Pack<4>>(head.state, snapshot, gdn.head_floats());
    } else {
      copy_as<float>(head.state, snapshot, gdn.head_floats());
    }
    if (threadIdx.x == 0) head.report_restored();
  }
}

extern "C" __global__ void gdn_commit(const kenflow::Gdn gdn) {
  using namespace kenflow;
  for (u64 position = thread_index(); position < gdn.call->batch; position += thread_count()) {
    commit_position(gdn, position);
  }
}
