#include "advice/advice.h"

#include <sstream>

#include "ops/table.h"
#include "rig.h"

namespace foothill {
namespace {

constexpr Stream kMain{0, 0};
constexpr Stream kSide{0, 1};
constexpr Site kSites = 8;

// A program on a machine. Each site is a line of its own.
struct Rig {
  Rig() {
    for (Site site = 1; site < kSites; ++site) machine.catalog.add({kNoSite, "p.py", static_cast<int>(site)});
  }
  static Settings settings() {
    Settings made = settings_for_tests();
    made.trace_limit = 10'000;
    return made;
  }

  const Block& launch(const std::string& op, Stream stream, Site site, const Block& input) {
    const Block& output = machine.allocate({input.requested_bytes, stream});
    std::vector<Operand> operands{whole(Use::read, input), whole(Use::write, output)};
    for (Operand& each : operands) each.shape = {input.requested_bytes / 1024, 256};
    machine.submit({.op = &machine.catalog.define(op, "", {}), .stream = stream, .site = site, .operands = operands});
    return output;
  }
  Time elapsed() const { return machine.streams.timeline.progress().elapsed; }

  // From the journal as another process would read it.
  std::vector<Advice> advice() const {
    std::stringstream file;
    write(file, machine.streams.trace.journal());
    const Journal journal = read_journal(file);
    Program program{.journal = journal, .lines = {-1}, .known_safe = true};
    for (const Op& op : machine.catalog.ops()) program.op_names.push_back(op.name);
    for (Site site = 1; site < kSites; ++site) program.lines.push_back(static_cast<int>(site));
    program.price = [&](const Work& each) { return from_seconds(machine.settings.costs.price(each).seconds); };
    program.dispatch = [&](std::string_view op) {
      return from_seconds(host_seconds(machine.settings.costs.chip(), host_call_of(op)));
    };
    return advise(program);
  }
  Time gain_of(std::string_view kind) const {
    const std::vector<Advice> all = advice();
    const auto found = std::ranges::find(all, kind, &Advice::kind);
    return found == all.end() ? Time{} : found->gain;
  }

  Machine machine{settings()};
};

// `program` is told whether to take the advice.
void expect_true_gain(std::string_view kind, const std::function<void(Rig&, bool)>& program) {
  Rig before;
  Rig after;
  program(before, false);
  program(after, true);
  const double gain = to_seconds(before.elapsed() - after.elapsed());
  EXPECT_GT(gain, 0);
  EXPECT_NEAR(to_seconds(before.gain_of(kind)), gain, 0.1 * gain);
  EXPECT_EQ(after.gain_of(kind), Time{});
}

TEST(Advice, RemovingASyncGainsWhatWasPredicted) {
  expect_true_gain("sync-in-loop", [](Rig& rig, bool is_taken) {
    const Block& input = rig.machine.allocate({16 << 20, kMain});
    for (int round = 0; round < 40; ++round) {
      rig.launch("aten::add", kMain, 1, input);
      if (!is_taken) rig.machine.synchronize(kMain, 2);
    }
  });
}

TEST(Advice, FusingGainsWhatWasPredicted) {
  expect_true_gain("unfused", [](Rig& rig, bool is_taken) {
    const Block& input = rig.machine.allocate({64 << 20, kMain});
    for (int round = 0; round < 4; ++round) {
      if (is_taken) {
        rig.launch("aten::_softmax", kMain, 1, input);
        continue;
      }
      rig.launch("aten::div", kMain, 3, rig.launch("aten::sum", kMain, 2, rig.launch("aten::exp", kMain, 1, input)));
    }
  });
}

TEST(Advice, NoGainOfARandomProgramExceedsItsTime) {
  const std::array ops{"aten::add", "aten::exp", "aten::sum", "aten::div", "aten::silu", "aten::mul"};
  Dice dice(1);
  std::set<std::string_view> kinds;
  for (int program = 0; program < 100; ++program) {
    Rig rig;
    const Block* latest = &rig.machine.allocate({std::int64_t{1024} << dice(13), kMain});
    const std::uint64_t seed = dice(1 << 30);
    for (int round = dice(30); round >= 0; --round) {
      Dice body(seed);
      for (Site site = 1; site < kSites; ++site) {
        const Stream stream = body(3) == 0 ? kSide : kMain;
        const int what = body(8);
        if (what < std::ssize(ops)) latest = &rig.launch(ops[what], stream, site, *latest);
        if (what == 6) rig.machine.synchronize(stream, site);
        if (what == 7) rig.machine.wait(stream, rig.machine.record({0, 1 - stream.index}), site);
      }
    }
    for (const Advice& piece : rig.advice()) {
      kinds.insert(piece.kind);
      EXPECT_GT(piece.gain, Time{});
      EXPECT_LE(piece.gain, rig.elapsed());
    }
  }
  EXPECT_GE(kinds.size(), 3);
}

}  // namespace
}  // namespace foothill
