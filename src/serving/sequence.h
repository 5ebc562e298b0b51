#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace foothill::serving {

// A request on one engine.
struct Sequence {
  int request = 0;
  int prompt = 0;
  int output = 0;  // it ends after so many tokens
  int generated = 0;
  int computed = 0;   // tokens whose keys and values are in the cache
  int room = 0;       // tokens that its blocks can hold
  int known = 0;      // of those computed or scheduled, the ones whose values the scheduler had seen
  int published = 0;  // leading blocks that the prefix cache knows of
  bool decoding = false;
  bool may_force_eviction = true;
  double queued_seconds = 0;
  double last_token_seconds = 0;

  std::span<const std::int64_t> prefix_ids;
  std::vector<int> blocks;          // one for every block_tokens, in order
  std::vector<int> bounded_blocks;  // of sliding windows and recurrent states

  int tokens() const { return prompt + generated; }
  bool has_ended() const { return generated == output; }
};

// SplitMix64's finaliser over a pair: the key of a cached block, or a draw that no order of events can change.
inline std::uint64_t mix(std::uint64_t first, std::uint64_t second) {
  const auto scramble = [](std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  };
  return scramble(scramble(first + 0x9e3779b97f4a7c15) + second);
}

}  // namespace foothill::serving
