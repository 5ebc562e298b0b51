#include "serving/pool.h"

#include <algorithm>
#include <stdexcept>

namespace foothill::serving {

std::size_t first_decoding(const std::vector<Pool>& pools) {
  std::size_t first = pools.size() - 1;
  while (first > 0 && pools[first].joins) --first;
  return first;
}

double transfer_seconds(const Pool& from, const Pool& to, int tokens) {
  const auto [slower, faster] = std::minmax(from.link_bytes_per_second, to.link_bytes_per_second);
  const double rate = slower > 0 ? slower : faster;
  return from.transfer_share * (rate > 0 ? to.prices->cache_bytes(tokens) / rate : to.prices->transfer(tokens));
}

void check(const std::vector<Pool>& pools) {
  if (pools.empty() || pools.front().joins || std::ranges::count(pools, false, &Pool::joins) > 2) {
    throw std::invalid_argument("[simulate] there must be one pool or two, besides those that join them");
  }
  for (const Pool& pool : pools) {
    if (pool.decodes_alone && pools.size() > 1)
      throw std::invalid_argument("[simulate] a pool is alone, or one of two");
    const Rules& rules = pool.rules;
    if (!pool.prices || pool.cache.bounded_blocks.empty() ||
        std::min({pool.instances, pool.ranks, pool.cache.blocks, pool.cache.block_tokens, pool.admission.max_links,
                  rules.max_step_tokens, rules.max_running, rules.max_chunk_tokens, rules.max_prefill_batch,
                  rules.max_decode_batch, pool.overheads.stages}) < 1) {
      throw std::invalid_argument("[simulate] a pool needs prices, and limits of at least 1");
    }
  }
}

std::optional<Fate> admit(const std::vector<Pool>& pools, int& input_tokens, int& output_tokens) {
  for (const Pool& pool : pools) {
    const Admission& admission = pool.admission;
    const Rules& rules = pool.rules;
    const int longest_input = std::min(admission.max_input_tokens, rules.max_sequence_tokens - 1);
    if (admission.truncates_input) input_tokens = std::min(input_tokens, longest_input);
    if (input_tokens > longest_input || input_tokens < 1) return Fate::too_long;

    const bool decodes = &pool >= &pools[first_decoding(pools)];
    if (decodes) output_tokens = std::min(output_tokens, admission.max_output_tokens);
    if (decodes && admission.truncates_output) {
      output_tokens = std::min(output_tokens, rules.max_sequence_tokens - input_tokens);
    }
    const int tokens = input_tokens + (decodes ? output_tokens : 1);
    // Without chunks, a preempted sequence must be computed again in one step.
    const bool chunked = rules.chunked_prefill && !rules.phased;
    if (tokens > rules.max_sequence_tokens || (!chunked && tokens - 1 > rules.max_step_tokens)) return Fate::too_long;
    if (!pool.cache.holds(slots_for(tokens - 1 + rules.draft_tokens, rules))) return Fate::exceeds_kv_cache;
  }
  return std::nullopt;
}

}  // namespace foothill::serving
