// Long stretches without a sync, where the detector has many accesses to choose from.
#include <functional>
#include <numeric>

#include "rig.h"

namespace foothill {
namespace {

constexpr std::int64_t kRows = 3;

// Launches on the columns of a matrix, or of several.
class Matrix {
 public:
  explicit Matrix(std::int64_t columns) : columns_(columns), block_(machine.allocate({8 * kRows * columns, {0, 0}})) {
    machine.streams.checking = true;
  }

  void slice(int stream, Use use, std::int64_t first, std::int64_t count, std::int64_t layer = 0) {
    machine.submit(launch_of(machine, {0, stream}, {view(use, layer * kRows * columns_ + first, count)}));
  }
  void index(int stream, Use use, std::vector<std::int64_t> columns) {
    Operand made = view(use, 0, 1);
    for (std::int64_t& column : columns) column *= 4;
    made.picks = std::make_shared<std::vector<std::int64_t>>(std::move(columns));
    machine.submit(launch_of(machine, {0, stream}, {made}));
  }
  void wait(int stream, int other) { machine.wait({0, stream}, Stream{0, other}); }

  Machine machine{settings_for_tests()};

 private:
  Operand view(Use use, std::int64_t first, std::int64_t count) const {
    return operand(use, block_, {block_.start + 4 * first, 4, std::array{kRows, count}, std::array{columns_, 1L}});
  }

  std::int64_t columns_;
  const Block& block_;
};

std::vector<std::int64_t> scattered(std::int64_t step, std::int64_t steps) {
  std::vector<std::int64_t> columns(20);
  for (std::int64_t at = 0; at < 20; ++at) columns[at] = (20 * step + at) * 7 % (20 * steps);
  return columns;
}

TEST(LongRun, TenTimesTheStepsTakeTenTimesTheLooks) {
  using Step = std::function<void(Matrix&, std::int64_t step, std::int64_t steps)>;
  const std::map<std::string, Step> loops{
      {"a growing view",
       [](Matrix& m, auto step, auto) {
         m.slice(0, Use::write, step, 1);
         m.slice(0, Use::read, 0, step + 1);
       }},
      {"a shrinking view",
       [](Matrix& m, auto step, auto steps) {
         m.slice(0, Use::write, step, 1);
         m.slice(0, Use::read, step, steps - step);
       }},
      {"two layers that another stream fills one step ahead",
       [](Matrix& m, auto step, auto) {
         m.wait(0, 1);
         for (const int layer : {0, 1}) {
           m.slice(1, Use::write, step + 1, 1, layer);
           m.slice(0, Use::read, 0, step + 1, layer);
         }
       }},
      {"indexed writes on two streams",
       [](Matrix& m, auto step, auto steps) { m.index(step % 2, Use::write, scattered(step, steps)); }},
      {"indexed reads on two streams",
       [](Matrix& m, auto step, auto steps) { m.index(step % 2, Use::read, scattered(step, steps)); }},
      {"indexed reads beside plain writes",
       [](Matrix& m, auto step, auto steps) {
         m.index(0, Use::read, scattered(step, steps));
         m.slice(1, Use::write, step, 1, 1);
       }},
  };
  for (const auto& loop : loops) {
    const auto looks = [&](std::int64_t steps) {
      Matrix matrix(20 * steps);
      for (std::int64_t step = 0; step < steps; ++step) loop.second(matrix, step, steps);
      EXPECT_EQ(race_count(matrix.machine), 0) << loop.first;
      return matrix.machine.streams.detector.looks();
    };
    EXPECT_LE(looks(12000), 13 * looks(1200) + 4000) << loop.first;
  }
}

// Each stream mostly keeps to its own columns, so that races are rare and each has to be found.
TEST(LongRun, AgreesWithAnOracleThatForgetsNothing) {
  constexpr int kStreams = 3;
  constexpr int kOwn = 400;
  using Counts = std::array<int, kStreams>;
  int raced = 0;
  for (int seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    Matrix matrix(2 * kStreams * kOwn);
    std::array<Counts, kStreams> clocks{};
    std::vector<std::array<Counts, 2>> latest(2 * kStreams * kOwn);  // by column: each stream's read and write
    for (int step = 0; step < 1500; ++step) {
      const int stream = dice(kStreams);
      const int other = dice(kStreams);
      if (dice(40 << seed % 4) == 0) {
        matrix.wait(stream, other);
        std::ranges::transform(clocks[stream], clocks[other], clocks[stream].begin(), std::ranges::max);
        continue;
      }
      const bool writes = dice(3) == 0;
      const Use use = writes ? Use::write : Use::read;
      const int form = dice(4);
      const bool trespasses = dice(25) == 0;
      std::vector<std::int64_t> columns(form == 0 ? 17 + dice(5) : form == 1 ? 1 + step / 4 : 1);
      const std::uint64_t known = race_count(matrix.machine);
      if (form == 0) {
        for (std::int64_t& column : columns) column = kStreams * (kOwn + dice(kOwn)) + stream;
        if (trespasses) columns[0] += other - stream;
        matrix.index(stream, use, columns);
      } else {
        const int first = form == 1 ? stream * kOwn : trespasses ? dice(latest.size()) : stream * kOwn + dice(kOwn);
        std::iota(columns.begin(), columns.end(), first);
        matrix.slice(stream, use, first, std::ssize(columns));
      }
      bool expected = false;
      const int tick = ++clocks[stream][stream];
      for (const std::int64_t column : columns) {
        auto& [read, written] = latest[column];
        for (int each = 0; each < kStreams; ++each)
          expected |= std::max(written[each], writes ? read[each] : 0) > clocks[stream][each];
        (writes ? written : read)[stream] = tick;
      }
      ASSERT_EQ(race_count(matrix.machine) > known, expected) << "seed " << seed << ", step " << step;
      raced += expected ? 1 : 0;
    }
  }
  EXPECT_GT(raced, 100);
  EXPECT_LT(raced, 3000);
}

}  // namespace
}  // namespace foothill
