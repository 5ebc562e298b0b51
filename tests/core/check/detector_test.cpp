#include "rig.h"

namespace foothill {
namespace {

using Kinds = std::vector<std::string_view>;

constexpr Stream kMain{0, 0};
constexpr Stream kSide{0, 1};

struct DetectorTest : testing::Test {
  DetectorTest() { machine.streams.checking = true; }
  void submit(Stream stream, Operand operand) { machine.submit(launch_of(machine, stream, {std::move(operand)})); }
  const Detector& detector() const { return machine.streams.detector; }

  Machine machine{settings_for_tests()};
};

TEST_F(DetectorTest, RepeatedRaceIsOneFindingWithACount) {
  const Block& block = machine.allocate({64, kMain});
  for (int round = 0; round < 5; ++round) {
    submit(kSide, whole(Use::write, block));
    submit(kMain, whole(Use::read, block));
    machine.synchronize_device(0, kNoSite);
  }
  EXPECT_EQ(kinds_found(machine), Kinds{"read-after-write"});
  EXPECT_EQ(race_count(machine), 5);
}

TEST_F(DetectorTest, RecycledBlockIsARaceAndItsFreeAWarning) {
  Block& old = machine.allocate({64, kMain});
  submit(kSide, whole(Use::read, old));
  machine.free(old, kNoSite);
  EXPECT_EQ(kinds_found(machine), Kinds{"missing-record-stream"});
  submit(kMain, whole(Use::write, machine.allocate({64, kMain})));
  EXPECT_EQ(kinds_found(machine), (Kinds{"missing-record-stream", "memory-reuse"}));
}

TEST_F(DetectorTest, RecordStreamProtectsItsOwnBlockAndOrdersNothingElse) {
  Block& recorded = machine.allocate({64, kMain});
  const Address address = recorded.start;
  const Block& other = machine.allocate({64, kMain});
  submit(kSide, whole(Use::write, other));
  submit(kSide, whole(Use::read, recorded));
  machine.memory.record_stream(recorded, kSide);
  machine.free(recorded, kNoSite);
  EXPECT_NE(machine.allocate({64, kMain}).start, address);

  machine.streams.timeline.stall(std::chrono::seconds(1));
  const Block& again = machine.allocate({64, kMain});
  EXPECT_EQ(again.start, address);
  submit(kMain, whole(Use::write, again));
  EXPECT_EQ(kinds_found(machine), Kinds{});
  submit(kMain, whole(Use::read, other));
  EXPECT_EQ(race_count(machine), 1);
}

TEST_F(DetectorTest, MemoryDoesNotGrowWithLaunches) {
  const Block& input = machine.allocate({64, kMain});
  for (int round = 0; round < 20'000; ++round) {
    const Stream stream{0, round % 4};
    Block& output = machine.allocate({64 + 512 * (round % 7), stream});
    machine.submit(launch_of(machine, stream, {whole(Use::read, input), whole(Use::write, output)}));
    machine.free(output, kNoSite);
  }
  EXPECT_LT(detector().size(), 64);
}

TEST_F(DetectorTest, LongIndexedAccessesAreCompactedWithoutLosingAny) {
  const Block& table = machine.allocate({1 << 16, kMain});
  const auto rows = [&](std::int64_t first) {
    std::vector<std::int64_t> picks(1000);
    for (std::int64_t row = 0; row < 1000; ++row) picks[row] = first + 8 * row;
    Operand made = operand(Use::write, table, {table.start, 4});
    made.picks = std::make_shared<std::vector<std::int64_t>>(picks);
    return made;
  };
  submit(kSide, rows(1 << 15));
  for (int round = 0; round < 1100; ++round) submit(kSide, rows(0));
  EXPECT_LT(detector().size(), 100'000);
  submit(kMain, rows(4));
  EXPECT_EQ(race_count(machine), 0);
  submit(kMain, operand(Use::read, table, {table.start + (1 << 15), 4}));
  EXPECT_EQ(race_count(machine), 1);
}

TEST_F(DetectorTest, ALaunchRacesOnlyWhereItReallyTouches) {
  const Block& given = machine.allocate({64, kMain});
  const Block& behind_no_argument = machine.allocate({64, kMain});
  const auto write = [&](Stream stream, Address start) {
    Launch launch = launch_of(machine, stream, {whole(Use::write, given)});
    machine.touch(launch, {start, 32}, nullptr, Use::write);
    machine.submit(launch);
  };
  write(kMain, given.start);
  write(kSide, given.start + 32);
  write(kSide, behind_no_argument.start);
  EXPECT_EQ(race_count(machine), 0);
  submit(kMain, whole(Use::read, behind_no_argument));
  EXPECT_EQ(kinds_found(machine), Kinds{"read-after-write"});
}

}  // namespace
}  // namespace foothill
