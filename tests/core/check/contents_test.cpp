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

TEST(Unwritten, IsExactForStridedViews) {
  Dice dice(2);
  for (int round = 0; round < 300; ++round) {
    Machine machine(settings_for_tests());
    Block& block = machine.allocate({4096, {0, 0}});
    machine.leave_unwritten(block);
    std::set<Address> written;
    for (int step = 0; step < 20; ++step) {
      const RandomView write(dice, block.start);
      machine.submit(launch_of(machine, {0, 0}, {operand(Use::write, block, write.footprint())}));
      written.merge(write.words());

      const RandomView read(dice, block.start);
      const std::set<Address> words = read.words();
      const Share share = std::ranges::includes(written, words) ? Share::none
                          : share_any(words, written)           ? Share::some
                                                                : Share::all;
      ASSERT_EQ(machine.unwritten.share_of(operand(Use::read, block, read.footprint())), share) << "round " << round;
    }
    machine.free(block, kNoSite);
    EXPECT_TRUE(machine.unwritten.empty());
  }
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
