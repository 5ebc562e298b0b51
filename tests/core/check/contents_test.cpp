#include <map>

#include "rig.h"

namespace foothill {
namespace {

TEST(Contents, IsExactForStridedViews) {
  Dice dice(1);
  for (int round = 0; round < 300; ++round) {
    Contents contents(true);
    std::map<Address, Content> oracle;
    for (int step = 0; step < 20; ++step) {
      const RandomView written(dice, 4096);
      const auto content = static_cast<Content>(dice(4));
      contents.set(written.footprint(), content);
      for (const Address word : written.words()) oracle[word] = content;

      const RandomView read(dice, 4096);
      Content worst = Content::known;
      for (const Address word : read.words()) worst = std::max(worst, oracle[word]);
      ASSERT_EQ(contents.content(read.footprint()), worst) << "round " << round << ", step " << step;
    }
  }
}

TEST(Contents, SkippedAndUnwrittenAreSeparateMarksThatOutlastASync) {
  Settings settings = settings_for_tests();
  settings.skips_values = true;
  Machine machine(settings);
  Block& block = machine.allocate({64, {0, 0}});
  const Footprint all(block.start, 64);
  const Footprint half(block.start, 32);
  machine.contents.set(all, Content::zeros);
  machine.submit(launch_of(machine, {0, 0}, {operand(Use::write, block, half)}));
  machine.synchronize_device(0, kNoSite);
  EXPECT_TRUE(machine.contents.is_written(half));
  EXPECT_FALSE(machine.contents.is_written(all));
  EXPECT_EQ(machine.contents.content(half), Content::zeros);

  machine.free(block, kNoSite);
  ASSERT_EQ(machine.allocate({64, {0, 0}}).start, all.start());
  EXPECT_FALSE(machine.contents.is_written(half));
  EXPECT_EQ(machine.contents.content(all), Content::known);
}

TEST(ByteMap, ColumnsTakeNoMoreRoomForBeingLong) {
  ByteMap map;
  const std::array<std::int64_t, 1> rows{1 << 30};
  const std::array<std::int64_t, 1> stride{8};
  const auto column = [&](std::int64_t index) { return Footprint(4096 + 4 * index, 4, rows, stride); };
  for (int index = 0; index < 8; index += 2) map.assign(column(index), 1);
  EXPECT_EQ(map.marks_on(column(2)), 0b10);
  EXPECT_EQ(map.marks_on(column(3)), 0b01);
  EXPECT_LT(map.size(), 100);
}

}  // namespace
}  // namespace foothill
