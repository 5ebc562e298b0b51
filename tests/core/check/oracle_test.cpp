// The detector against a brute-force oracle, on random programs. The oracle has no clocks and
// forgets nothing: it keeps every launch's full set of ancestors and every word that it touches.
#include <bitset>
#include <cstdlib>
#include <optional>

#include "rig.h"

namespace foothill {
namespace {

constexpr int kSteps = 60;
constexpr std::int64_t kBufferBytes = 1200;

using Ancestors = std::bitset<kSteps>;

struct Touch {
  int launch;
  bool writes;
  std::set<Address> words;
};

class Program {
 public:
  explicit Program(std::uint64_t seed) : dice_(seed), machine_(settings_for_tests()) {
    machine_.streams.checking = true;
    for (Block*& buffer : buffers_) buffer = &machine_.allocate({kBufferBytes, kStreams[dice_(3)]});
  }

  // Returns how many launches raced.
  int run() {
    // Some programs wait seldom and some often, so that both verdicts are common.
    const int waits = 2 + dice_(20);
    const int steps = 10 + dice_(kSteps - 9);
    for (step_ = 0; step_ < steps && !testing::Test::HasFailure(); ++step_) {
      const int choice = dice_(10 + waits);
      const int stream = dice_(kStreams.size());
      if (choice < 9) {
        launch(stream);
      } else if (choice == 9) {
        recycle();
      } else {
        order(stream);
      }
    }
    return raced_;
  }

 private:
  static constexpr std::array<Stream, 4> kStreams{{{0, 0}, {0, 1}, {0, 2}, {1, 0}}};

  Ancestors before(int stream) const { return queued_[stream] | host_; }

  void launch(int stream) {
    std::vector<Operand> operands;
    std::vector<Touch> touches;
    for (int count = 1 + dice_(2); count > 0; --count) {
      const Block& block = *buffers_[dice_(buffers_.size())];
      const RandomView view(dice_, block.start);
      const bool writes = dice_(2) == 0;
      Operand& made = operands.emplace_back(operand(writes ? Use::write : Use::read, block, view.footprint()));
      Touch& touch = touches.emplace_back(Touch{step_, writes, view.words()});
      if (dice_(4) != 0) continue;
      // Both fewer and more picks than the shadow keeps as separate views.
      std::vector<std::int64_t> picks(1 + dice_(24));
      for (std::int64_t& pick : picks) pick = 40 * std::int64_t{dice_(4)} + (dice_(8) == 0 ? 4 : 0);
      made.picks = std::make_shared<std::vector<std::int64_t>>(picks);
      touch.words.clear();
      for (const std::int64_t pick : picks) {
        for (const Address word : view.words()) touch.words.insert(word + pick);
      }
    }

    bool expected = false;
    for (const Touch& now : touches) {
      for (const Touch& earlier : history_) {
        expected |=
            (now.writes || earlier.writes) && !before(stream)[earlier.launch] && share_any(now.words, earlier.words);
      }
    }
    const std::uint64_t known = race_count(machine_);
    machine_.submit(launch_of(machine_, kStreams[stream], operands));
    EXPECT_EQ(race_count(machine_) > known, expected) << "step " << step_;
    raced_ += expected ? 1 : 0;
    history_.insert(history_.end(), touches.begin(), touches.end());
    queued_[stream] = before(stream).set(step_);
  }

  // The new buffer often gets the old one's block. The oracle goes by address, and need not know.
  void recycle() {
    Block*& buffer = buffers_[dice_(buffers_.size())];
    const Stream owner = buffer->allocation.stream;
    machine_.free(*buffer, kNoSite);
    buffer = &machine_.allocate({kBufferBytes, owner});
  }

  void order(int stream) {
    auto& event = events_[dice_(events_.size())];
    const int other = dice_(kStreams.size());
    const int choice = dice_(16);
    if (choice < 4) {
      event = {machine_.record(kStreams[stream]), before(stream)};
    } else if (choice < 8 && event) {
      machine_.wait(kStreams[stream], event->first);
      queued_[stream] |= event->second;
    } else if (choice < 12) {
      machine_.wait(kStreams[stream], kStreams[other]);
      queued_[stream] |= before(other);
    } else if (choice == 12) {
      machine_.synchronize(kStreams[stream], kNoSite);
      host_ |= queued_[stream];
    } else if (choice == 13) {
      machine_.synchronize_device(kStreams[stream].device, kNoSite);
      for (std::size_t each = 0; each < kStreams.size(); ++each) {
        if (kStreams[each].device == kStreams[stream].device) host_ |= queued_[each];
      }
    } else if (event && machine_.query(event->first, kNoSite)) {
      host_ |= event->second;
    }
  }

  Dice dice_;
  Machine machine_;
  std::array<Block*, 3> buffers_{};
  std::array<std::optional<std::pair<Mark, Ancestors>>, 2> events_;
  std::array<Ancestors, kStreams.size()> queued_;
  Ancestors host_;
  std::vector<Touch> history_;
  int step_ = 0;
  int raced_ = 0;
};

TEST(Oracle, AgreesOnEveryLaunchOfRandomPrograms) {
  const char* wanted = std::getenv("FOOTHILL_PROGRAMS");
  const std::uint64_t programs = wanted != nullptr ? std::stoull(wanted) : 500;
  std::uint64_t clean = 0;
  for (std::uint64_t seed = 0; seed < programs; ++seed) {
    clean += Program(seed).run() == 0 ? 1 : 0;
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
  }
  EXPECT_GT(clean, programs / 50);
  EXPECT_LT(clean, programs - programs / 50);
}

}  // namespace
}  // namespace foothill
