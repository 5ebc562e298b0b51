#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "serving/sequence.h"

namespace foothill::serving {

struct CacheShape {
  int blocks = 0;
  int block_tokens = 128;
  // Entry n: the further blocks that a sequence of n blocks needs for windows and states. The last holds from there on.
  std::vector<int> bounded_blocks{0};
  bool prefix_cache = false;
  bool reuses_blanks_first = false;  // a freed block that is not full goes before any that a prompt could hit
  int blocks_recomputed = 0;         // at the end of a hit, since a draft head needs their hidden states

  int blocks_for(int tokens) const { return (tokens + block_tokens - 1) / block_tokens; }
  int bounded_for(int tokens) const;
  bool holds(int tokens) const { return blocks_for(tokens) + bounded_for(tokens) <= blocks; }
};

// Paged KV memory. A freed block keeps its contents until it is handed out again, least recently used first.
class KvCache {
 public:
  explicit KvCache(CacheShape shape, int prefix_unit_tokens = 1);

  // How much of a sequence without blocks is cached already. Its last token never is, as it must yield logits.
  int cached_tokens(const Sequence& sequence) const;

  // Gives a sequence without blocks its `cached` tokens and room for `tokens` in all, if there is room for that and
  // for `promised`. Otherwise it changes nothing.
  bool admit(Sequence& sequence, int cached, int tokens, int promised = 0);

  // Makes room for `tokens` in all, or changes nothing.
  bool grow(Sequence& sequence, int tokens) { return tokens <= sequence.room || extend(sequence, tokens); }

  // Offers the full blocks among the first `tokens` to later sequences.
  void publish(Sequence& sequence, int tokens);

  void release(Sequence& sequence);

  int free_blocks() const { return free_; }
  const CacheShape& shape() const { return shape_; }

 private:
  struct Block {
    int users = 0;
    int older = 0;
    int newer = 0;
    int twin = 0;  // the next block with the same key, which was computed again
    bool keyed = false;
    std::uint64_t key = 0;
  };

  std::uint64_t key_of(const Sequence& sequence, int index) const;
  bool extend(Sequence& sequence, int tokens);
  int take_free();
  void forget_key(int block);
  void use(int block);
  void drop(int block, bool is_blank);

  CacheShape shape_;
  int prefix_unit_tokens_;
  int free_;
  std::vector<Block> blocks_;  // made on first use; entry 0 closes the ring of freed ones
  std::vector<int> blanks_;    // freed, and outside that ring
  std::unordered_map<std::uint64_t, int> by_key_;
};

}  // namespace foothill::serving
