#include "serving/step_time.h"

#include <algorithm>
#include <cstdint>
#include <iterator>

namespace foothill::serving {
namespace {

// A batch in sums. Decoding sequences share one attention kernel, which is priced at their mean length.
struct Contents {
  int decodes = 0;
  int decode_tokens = 0;
  std::int64_t decode_cached = 0;
  int prefill_tokens = 0;
  int prompts_ending = 0;
  double prefill_attention_seconds = 0;
};

// Of one of a pipeline's batches. The decodes are dealt out among those, and prompts fill one after another.
Contents sum_up(const Batch& batch, int stage, int stages, int most_tokens, PriceTable& prices) {
  int turn = stage;  // decodes to pass over before the next of this batch
  int decodes = 0;
  int decode_tokens = 0;
  std::int64_t decode_cached = 0;
  for (const auto& [sequence, tokens] : batch.entries) {
    if (!sequence->decoding || turn-- > 0) continue;
    turn = stages - 1;
    ++decodes;
    decode_tokens += tokens;
    decode_cached += sequence->computed;
  }
  Contents sum{decodes, decode_tokens, decode_cached};
  if (decodes == std::ssize(batch.entries)) return sum;
  int skipped = stage * most_tokens;
  for (const auto& [sequence, tokens] : batch.entries) {
    if (sequence->decoding) continue;
    const int before = std::min(skipped, tokens);
    const int own = std::min(tokens - before, most_tokens - sum.prefill_tokens);
    skipped -= before;
    if (own == 0) continue;
    sum.prefill_tokens += own;
    sum.prompts_ending += sequence->computed + before + own == sequence->tokens() ? 1 : 0;
    sum.prefill_attention_seconds += prices.attention(1, own, sequence->computed + before);
  }
  return sum;
}

// What the step would cost without its prompts is scaled as decode, and the rest as prefill.
double device_seconds(const Contents& sum, int padded_tokens, int mean_tokens, int draft_tokens,
                      const Overheads& overheads, PriceTable& prices) {
  const double all_tokens = prices.tokens(padded_tokens);
  const double decode_tokens = sum.prefill_tokens == 0 ? all_tokens : prices.tokens(std::max(sum.decode_tokens, 1));
  const int sampled = sum.decode_tokens + sum.prompts_ending;
  double decode = decode_tokens + (sampled > 0 && overheads.samples ? prices.head(sampled) : 0);
  double prefill = all_tokens - decode_tokens;
  if (mean_tokens > 0 && sum.prefill_tokens > 0 &&
      !overheads.pads_ranks) {  // one rank's prompt is spread over the experts of all
    prefill += prices.shared_experts(mean_tokens) - prices.shared_experts(padded_tokens);
  }
  double decode_attention = 0;
  if (sum.decodes > 0) {
    const int each = (sum.decode_tokens + sum.decodes - 1) / sum.decodes;
    const double cached = static_cast<double>(sum.decode_cached) / sum.decodes;
    decode_attention = prices.attention(sum.decodes, each, cached);
    // The first pass of the draft head reads every verified position, and the others one.
    if (draft_tokens > 0) decode += prices.draft(sum.decodes, each, cached);
    if (draft_tokens > 1 && !overheads.drafts_at_once)
      decode += (draft_tokens - 1) * prices.draft(sum.decodes, 1, cached);
  }
  if (draft_tokens > 0 && sum.prefill_tokens > 0) prefill += prices.draft(1, sum.prefill_tokens, 0);
  return overheads.device_gap_seconds + overheads.decode_scale * decode +
         overheads.decode_attention_scale * decode_attention + overheads.prefill_scale * prefill +
         overheads.prefill_attention_scale * sum.prefill_attention_seconds;
}

StepTime time_batch(const Batch& batch, const Contents& sum, int mean_tokens, int draft_tokens,
                    const Overheads& overheads, PriceTable& prices) {
  const bool has_prompts = sum.prefill_tokens > 0;
  const int tokens = sum.decode_tokens + sum.prefill_tokens;

  const auto& graph = has_prompts ? overheads.mixed_graph_seconds : overheads.decode_graph_seconds;
  const auto size = std::ranges::lower_bound(overheads.graph_sizes, tokens);
  const bool replayed = graph && size != overheads.graph_sizes.end();
  const double issue = replayed ? *graph : overheads.eager_seconds;
  const double device = device_seconds(sum, replayed ? *size : tokens, mean_tokens, draft_tokens, overheads, prices) +
                        overheads.swap_seconds_per_block * batch.swapped_blocks;
  const double between = overheads.step_seconds + (has_prompts ? overheads.prefill_step_seconds : 0) +
                         overheads.sequence_seconds * static_cast<double>(batch.entries.size()) / overheads.stages;
  const double encoding = overheads.prefill_scale * overheads.encoder_seconds * sum.prompts_ending;
  const double hidden = overheads.overlapped ? between : 0;
  const double pass = side_by_side(issue + hidden, device, overheads.exposed_share) + (between - hidden);
  return {
      .seconds = encoding + pass + overheads.added_seconds,
      .device_seconds = encoding + device,
      .host_seconds = issue + between + overheads.added_seconds,
      .tokens = tokens,
      .prefill_tokens = sum.prefill_tokens,
      .above_graphs = graph && !replayed && !has_prompts,
  };
}

}  // namespace

double side_by_side(double host, double device, double exposed_share) {
  const auto [shorter, longer] = std::minmax(host, device);
  return shorter > 0 ? longer + exposed_share * shorter * shorter / longer : longer;
}

StepTime time_step(const Batch& batch, int mean_tokens, const Rules& rules, const Overheads& overheads,
                   PriceTable& prices) {
  const int stages = overheads.stages;
  StepTime slowest;
  int tokens = 0;
  int prefill_tokens = 0;
  int with_prompts = 0;
  for (int stage = 0; stage < stages; ++stage) {
    const Contents sum = sum_up(batch, stage, stages, (rules.max_step_tokens - 1) / stages + 1, prices);
    if (sum.decode_tokens + sum.prefill_tokens == 0) break;
    const int mean = (mean_tokens + stages - 1) / stages;
    const StepTime time = time_batch(batch, sum, mean, rules.draft_tokens, overheads, prices);
    if (time.seconds >= slowest.seconds) slowest = time;
    tokens += time.tokens;
    prefill_tokens += time.prefill_tokens;
    with_prompts += time.prefill_tokens > 0 ? 1 : 0;
  }
  slowest.tokens = tokens;
  slowest.prefill_tokens = prefill_tokens;
  // Where no prompt follows, the last batch's wait for the first stage is not made up by later ones.
  if (with_prompts > 1 && batch.shortage != Shortage::tokens) {
    const double drain = 1 + static_cast<double>(with_prompts - 1) / stages;
    slowest.seconds *= drain;
    slowest.device_seconds *= drain;
    slowest.host_seconds *= drain;
  }
  return slowest;
}

}  // namespace foothill::serving
