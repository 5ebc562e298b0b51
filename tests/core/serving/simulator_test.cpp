// Random servers under random loads, for the sanitizers. tests/serving has the rules themselves.
#include "serving/simulator.h"

#include <gtest/gtest.h>

#include <random>
#include <stdexcept>

namespace foothill::serving {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}
  int operator()(int lowest, int highest) { return std::uniform_int_distribution(lowest, highest)(engine_); }

 private:
  std::mt19937 engine_;
};

Pool random_pool(Dice& roll) {
  const auto by_count = [](int count) { return 1 + count / 64.0; };
  const auto by_span = [](int sequences, int tokens, double cached) { return sequences * tokens * cached / 1e4; };
  return {
      .instances = roll(1, 2),
      .ranks = roll(1, 3),
      .rules = {.phased = roll(0, 1) == 1,
                .max_step_tokens = roll(8, 90),
                .max_running = roll(1, 12),
                .max_sequence_tokens = roll(30, 80),
                .draft_tokens = roll(0, 2),
                .max_decode_batch = roll(1, 8),
                .stage_policy = static_cast<StagePolicy>(roll(0, 2)),
                .queue_delay_seconds = roll(0, 2) / 2.0,
                .first_token_wait_seconds = roll(1, 50) / 2.0,
                .max_swaps_per_step = roll(0, 2),
                .host_blocks = roll(0, 30)},
      .cache = {.blocks = roll(5, 40), .block_tokens = roll(1, 8), .prefix_cache = roll(0, 1) == 1},
      .admission = {.max_links = roll(2, 40)},
      .overheads = {.decode_graph_seconds = 0.5, .graph_sizes = {1, 2, 4}, .overlapped = roll(0, 1) == 1},
      .prices = std::make_shared<PriceTable>(StepCosts{by_count, by_count, by_span, by_span, by_count}),
      .acceptance = {0.8, 0.4},
  };
}

Workload random_workload(Dice& roll) {
  Workload workload{.prefix_starts = {0}, .prefix_unit_tokens = 8, .concurrency = roll(1, 60)};
  for (int request = 0, now = 0; request < 60; ++request) {
    workload.arrival_seconds.push_back(now += roll(0, 1) * roll(0, 6));
    workload.input_tokens.push_back(roll(1, 40));
    workload.output_tokens.push_back(roll(1, 20));
    workload.prefix_ids.insert(workload.prefix_ids.end(), roll(0, 4), roll(0, 2));
    workload.prefix_starts.push_back(std::ssize(workload.prefix_ids));
  }
  return workload;
}

TEST(Serving, EveryRequestEndsAndEveryBlockComesBack) {
  std::int64_t preemptions = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    SCOPED_TRACE(seed);
    Dice roll(seed);
    std::vector<Pool> pools{random_pool(roll)};
    if (seed % 3 == 0) pools.push_back(random_pool(roll));
    if (seed % 5 == 0)
      pools.insert(pools.begin() + roll(1, static_cast<int>(pools.size())), random_pool(roll))->joins = true;
    const Outcome outcome = simulate(random_workload(roll), pools);
    for (const Fate fate : outcome.fates) ASSERT_GE(fate, Fate::completed);
    for (const Totals& totals : outcome.pools) {
      ASSERT_EQ(totals.blocks_in_use, 0);
      preemptions += totals.preemptions;
    }
  }
  EXPECT_GT(preemptions, 1000);
}

TEST(Serving, RefusesWhatItCannotRun) {
  Dice roll(0);
  Workload workload = random_workload(roll);
  EXPECT_THROW(simulate(workload, {Pool{}}), std::invalid_argument);
  workload.arrival_seconds.front() = 1e6;
  EXPECT_THROW(simulate(workload, {random_pool(roll)}), std::invalid_argument);
}

TEST(Serving, TellsItsProgressAndCanBeStopped) {
  Dice roll(5);
  const Workload workload{std::vector<double>(20000), std::vector<int>(20000, 4), std::vector<int>(20000, 4)};
  const std::vector<Pool> pools{random_pool(roll)};
  std::vector<double> shares;
  simulate(workload, pools, false, [&](double share) { shares.push_back(share); });
  ASSERT_GT(shares.size(), 1);
  EXPECT_TRUE(std::ranges::is_sorted(shares) && shares.front() < shares.back() && shares.back() <= 1);
  EXPECT_THROW(simulate(workload, pools, false, [](double) { throw std::range_error("stop"); }), std::range_error);
}

}  // namespace
}  // namespace foothill::serving
