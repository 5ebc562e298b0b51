#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>
#include <vector>

namespace foothill::serving {

// The device's time for the parts of a step, in seconds.
struct StepCosts {
  using OfCount = std::function<double(int)>;
  using OfSpan = std::function<double(int sequences, int new_tokens, double cached_tokens)>;

  OfCount tokens;    // everything that depends on the number of tokens alone
  OfCount head;      // of so many sampled positions
  OfSpan attention;  // of sequences that are alike
  OfSpan draft;      // one pass of the draft head
  OfCount transfer;  // of a sequence of so many tokens, to another instance
  // The part of `tokens` that is spent in experts which all ranks share, if every rank has so many tokens.
  OfCount shared_experts = [](int) { return 0.0; };
  OfCount cache_bytes = [](int) { return 0.0; };  // no time: what a card has of a sequence of so many tokens
};

// Remembers costs, as the cost model takes longer than all the rest of a simulated step. Counts are exact. Cached
// lengths are interpolated between 32 points an octave. For one thread at a time.
class PriceTable {
 public:
  explicit PriceTable(StepCosts costs);

  double tokens(int count) { return exact(costs_.tokens, tokens_, count); }
  double head(int sampled) { return exact(costs_.head, head_, sampled); }
  double transfer(int tokens) { return exact(costs_.transfer, transfer_, tokens); }
  double cache_bytes(int tokens) const { return costs_.cache_bytes(tokens); }
  double shared_experts(int tokens) { return exact(costs_.shared_experts, shared_experts_, tokens); }
  double attention(int sequences, int new_tokens, double cached_tokens) {
    return interpolated(costs_.attention, attention_, sequences, new_tokens, cached_tokens);
  }
  double draft(int sequences, int new_tokens, double cached_tokens) {
    return interpolated(costs_.draft, draft_, sequences, new_tokens, cached_tokens);
  }

 private:
  using Memo = std::unordered_map<std::uint64_t, double>;

  // Small counts are looked up at every step, so they are kept by index.
  struct ByCount {
    std::vector<double> small;  // NaN where it is not known yet
    Memo large;
  };

  static double exact(const StepCosts::OfCount& cost, ByCount& memo, int count);
  static double interpolated(const StepCosts::OfSpan& cost, Memo& memo, int sequences, int new_tokens, double cached);

  StepCosts costs_;
  ByCount tokens_, head_, transfer_, shared_experts_;
  Memo attention_, draft_;
};

}  // namespace foothill::serving
