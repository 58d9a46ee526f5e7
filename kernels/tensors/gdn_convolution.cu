// Runs a Gated DeltaNet layer's convolution on a GPU. A warp takes one q, k or v head of one
// sequence, a channel to a lane.
#include "../device/grid.h"
#include "gdn.h"

namespace kenflow {

// The last four inputs of one channel.
struct Window {
  float taps[kTaps];
  u64 channel, conv_dim;

  KENFLOW_INLINE Window(const float* from, u64 channel, u64 conv_dim)
      : channel(channel), conv_dim(conv_dim) {
    for (u32 tap = 0; tap < kTaps; ++tap) taps[tap] = from[tap * conv_dim + channel];
  }
  KENFLOW_INLINE u16 shift_in(const u16* inputs, u64 row) {
    const u16 input = inputs[row * conv_dim + channel];
    for (u32 tap = 1; tap < kTaps; ++tap) taps[tap - 1] = taps[tap];
    taps[kTaps - 1] = from_bf16(input);
    return input;
  }
  KENFLOW_INLINE void write(float* to) const {
    for (u32 tap = 0; tap < kTaps; ++tap) to[tap * conv_dim + channel] = taps[tap];
  }
};

KENFLOW_INLINE void convolve(const Gdn& gdn, const ConvHead& head, u64 channel) {
  Window window(head.window(gdn), channel, gdn.conv_dim());
  const Window weights(gdn.conv_weight, channel, gdn.conv_dim());
  for (u64 row = 0; row < head.position.pending; ++row) window.shift_in(head.stashed(gdn), row);
  window.write(head.staged(gdn));
  if (head.position.writes_back()) window.write(head.window(gdn));
  const u16* inputs = head.inputs(gdn);
  for (u64 draft = 0; draft < head.position.drafts; ++draft) {
    head.kept_inputs(gdn)[draft * gdn.conv_dim() + channel] = window.shift_in(inputs, draft);
    float y = 0;
    for (u32 tap = 0; tap < kTaps; ++tap) y = fmaf(window.taps[tap], weights.taps[tap], y);
    head.token(gdn, draft)[channel] = y / (1 + expf(-y));
  }
}

// Each lane reads back only what it wrote itself.
KENFLOW_INLINE void normalise(float* token, u64 first, u64 end) {
  float squares = 0;
  for (u64 at = first; at < end; at += kWarp) squares = fmaf(token[at], token[at], squares);
  const float scale = norm_scale(warp_sum(squares));
  for (u64 at = first; at < end; at += kWarp) token[at] *= scale;
}

}  // namespace kenflow

extern "C" __global__ void gdn_convolve(const kenflow::Gdn gdn) {
  using namespace kenflow;
  const u64 lane = threadIdx.x % kWarp, items = gdn.call->batch * gdn.conv_heads();
  for (u64 item = thread_index() / kWarp; item < items; item += thread_count() / kWarp) {
    const ConvHead head(gdn, item);
    const u64 first = head.begin + lane, drafts = head.position.drafts;
    for (u64 channel = first; channel < head.end; channel += kWarp) convolve(gdn, head, channel);
    if (head.is_value) {
      for (u64 draft = lane; draft < drafts; draft += kWarp) write_gates(gdn, head, draft);
    } else {
      for (u64 draft = 0; draft < drafts; ++draft)
        normalise(head.token(gdn, draft), first, head.end);
    }
  }
}

extern "C" __global__ void gdn_restore_windows(const kenflow::Gdn gdn) {
  using namespace kenflow;
  const u64 lane = threadIdx.x % kWarp, items = gdn.call->batch * gdn.conv_heads();
  for (u64 item = thread_index() / kWarp; item < items; item += thread_count() / kWarp) {
    const ConvHead head(gdn, item);
    for (u64 channel = head.begin + lane; channel < head.end; channel += kWarp) {
      Window window(head.staged(gdn), channel, gdn.conv_dim());
      for (u64 row = 0; row < gdn.accepted[head.position.index]; ++row) {
        window.shift_in(head.declined_inputs(gdn), row);
      }
      window.write(head.window(gdn));
    }
  }
}
