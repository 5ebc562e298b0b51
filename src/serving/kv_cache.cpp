#include "serving/kv_cache.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace foothill::serving {

int CacheShape::bounded_for(int tokens) const {
  return bounded_blocks[std::min<std::size_t>(blocks_for(tokens), bounded_blocks.size() - 1)];
}

KvCache::KvCache(CacheShape shape, int prefix_unit_tokens)
    : shape_(std::move(shape)), prefix_unit_tokens_(prefix_unit_tokens), free_(shape_.blocks), blocks_(1) {}

std::uint64_t KvCache::key_of(const Sequence& sequence, int index) const {
  const int end = (index + 1) * shape_.block_tokens;
  const int unit = (end - 1) / prefix_unit_tokens_;
  const bool shared = end <= sequence.prompt && unit < std::ssize(sequence.prefix_ids);
  return shared ? mix(sequence.prefix_ids[unit], 2 * std::int64_t{index})
                : mix(sequence.request, 2 * std::int64_t{index} + 1);
}

int KvCache::cached_tokens(const Sequence& sequence) const {
  if (by_key_.empty()) return 0;
  const int most = (sequence.tokens() - 1) / shape_.block_tokens;
  int found = 0;
  while (found < most && by_key_.contains(key_of(sequence, found))) ++found;
  return std::max(0, found - shape_.blocks_recomputed) * shape_.block_tokens;
}

bool KvCache::admit(Sequence& sequence, int cached, int tokens, int promised) {
  const int hits = cached / shape_.block_tokens;
  const int most = std::max(tokens, promised);
  int needed = shape_.blocks_for(most) + shape_.bounded_for(most);
  for (int index = 0; index < hits; ++index) {
    sequence.blocks.push_back(by_key_.at(key_of(sequence, index)));
    if (blocks_[sequence.blocks.back()].users > 0) --needed;
  }
  if (needed > free_) {
    sequence.blocks.clear();
    return false;
  }
  for (const int block : sequence.blocks) use(block);
  sequence.published = hits;
  sequence.computed = cached;
  return extend(sequence, tokens);
}

bool KvCache::extend(Sequence& sequence, int tokens) {
  const int growing = shape_.blocks_for(tokens);
  const int bounded = shape_.bounded_for(tokens);
  if (growing - std::ssize(sequence.blocks) + bounded - std::ssize(sequence.bounded_blocks) > free_) return false;
  while (std::ssize(sequence.blocks) < growing) sequence.blocks.push_back(take_free());
  while (std::ssize(sequence.bounded_blocks) < bounded) sequence.bounded_blocks.push_back(take_free());
  sequence.room = growing * shape_.block_tokens;
  return true;
}

void KvCache::publish(Sequence& sequence, int tokens) {
  if (!shape_.prefix_cache) return;
  for (; sequence.published < tokens / shape_.block_tokens; ++sequence.published) {
    const int block = sequence.blocks[sequence.published];
    blocks_[block].key = key_of(sequence, sequence.published);
    blocks_[block].keyed = true;
    int* last = &by_key_[blocks_[block].key];
    while (*last != 0) last = &blocks_[*last].twin;
    *last = block;
  }
}

void KvCache::release(Sequence& sequence) {
  for (const int block : sequence.bounded_blocks) drop(block, true);
  // Tails go before heads, which more prompts share.
  const int full = std::max(sequence.published, sequence.known / shape_.block_tokens);
  for (auto index = std::ssize(sequence.blocks); index-- > 0;) drop(sequence.blocks[index], index >= full);
  sequence.blocks.clear();
  sequence.bounded_blocks.clear();
  sequence.room = 0;
  sequence.published = 0;
}

int KvCache::take_free() {
  if (!blanks_.empty()) {
    const int blank = blanks_.back();
    blanks_.pop_back();
    blocks_[blank].users = 1;
    --free_;
    return blank;
  }
  // A block that was never used is older than any freed one, which matters only if those hold something.
  const int oldest = blocks_[0].newer;
  if (std::ssize(blocks_) <= shape_.blocks && (oldest == 0 || shape_.prefix_cache)) {
    blocks_.push_back({.users = 1});
    --free_;
    return static_cast<int>(blocks_.size()) - 1;
  }
  if (std::exchange(blocks_[oldest].keyed, false)) forget_key(oldest);
  use(oldest);
  return oldest;
}

void KvCache::forget_key(int block) {
  const auto first = by_key_.find(blocks_[block].key);
  int* link = &first->second;
  while (*link != block) link = &blocks_[*link].twin;
  *link = std::exchange(blocks_[block].twin, 0);
  if (first->second == 0) by_key_.erase(first);
}

void KvCache::use(int block) {
  Block& used = blocks_[block];
  if (used.users++ > 0) return;
  blocks_[used.older].newer = used.newer;
  blocks_[used.newer].older = used.older;
  --free_;
}

void KvCache::drop(int block, bool is_blank) {
  Block& dropped = blocks_[block];
  if (--dropped.users > 0) return;
  ++free_;
  if (is_blank && shape_.reuses_blanks_first) return blanks_.push_back(block);
  dropped.older = blocks_[0].older;
  dropped.newer = 0;
  blocks_[dropped.older].newer = block;
  blocks_[0].older = block;
}

}  // namespace foothill::serving
