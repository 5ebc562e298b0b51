#include "rig.h"

namespace foothill {
namespace {

Time us(int count) { return std::chrono::microseconds(count); }

TEST(Timeline, BusyTimeIsTheUnionOfAllKernels) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    Timeline timeline;
    std::set<std::int64_t> busy;
    for (int step = 0; step < 40; ++step) {
      const Stream stream{0, dice(3)};
      if (dice(4) == 0) timeline.wait(stream, timeline.ready({0, dice(3)}));
      if (dice(8) == 0) timeline.stall(timeline.ready(stream));
      timeline.dispatch(us(dice(10)));
      const Interval run = timeline.run(stream, us(1 + dice(20)));
      for (Time at = run.start; at < run.end; at += us(1)) busy.insert(at.count());
    }
    ASSERT_EQ(timeline.progress().device, us(static_cast<int>(busy.size()))) << "seed " << seed;
  }
}

TEST(Timeline, PollingEndsQuicklyAndExactlyOnTime) {
  Timeline timeline;
  const Time end = timeline.run({0, 0}, std::chrono::hours(1)).end;
  int polls = 0;
  while (!timeline.poll(end)) ++polls;
  EXPECT_LT(polls, 40);
  EXPECT_EQ(timeline.now(), end);
}

TEST(Timeline, ASyncCostsTheHostOnceForEachBatchOfWork) {
  Timeline timeline;
  timeline.dispatch(us(10));
  const Time end = timeline.run({0, 0}, us(100)).end;
  EXPECT_EQ(timeline.synchronize(end, Time{}).end, us(110));
  EXPECT_EQ(timeline.synchronize(end, us(50)).end, us(160));
  EXPECT_EQ(timeline.synchronize(end, us(50)).end, us(160));
  EXPECT_EQ(timeline.progress().host, us(60));
  EXPECT_EQ(timeline.progress().stalled, us(100));
}

TEST(Trace, IsCutShortWhileTotalsStayExact) {
  Machine machine(settings_for_tests());
  machine.submit(launch_of(machine, {0, 0}, {}));
  const auto first = machine.streams.timeline.progress().elapsed;
  for (int round = 1; round < 100; ++round) machine.submit(launch_of(machine, {0, 0}, {}));
  EXPECT_FALSE(machine.streams.trace.cut_short());
  for (int round = 0; round < 900; ++round) machine.submit(launch_of(machine, {0, 0}, {}));
  EXPECT_TRUE(machine.streams.trace.cut_short());
  EXPECT_EQ(machine.streams.trace.launches(), 100);
  EXPECT_EQ(machine.streams.timeline.progress().elapsed, first + us(20 * 999));
}

}  // namespace
}  // namespace foothill
