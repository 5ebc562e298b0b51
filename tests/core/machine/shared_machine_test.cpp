#include <atomic>
#include <thread>

#include "machine/record.h"
#include "rig.h"

namespace foothill {
namespace {

TEST(SharedMachine, ThreadsRaceOnlyWhereTheyShareBytes) {
  constexpr int kThreads = 4;
  constexpr int kRounds = 500;
  SharedMachine machine(settings_for_tests());
  machine.observe(true, true);
  std::atomic<int> races{0};
  machine.listen([&](const Notice& notice) { races += notice.race ? 1 : 0; });
  const Block& shared = machine->allocate({4 * kThreads, {0, 0}});
  const auto submit = [&](Stream stream, const Operand& operand) {
    const auto locked = machine.lock();
    locked->submit(launch_of(*locked, stream, {operand}));
  };

  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      const Stream stream = machine->pooled_stream(0, kNoSite);
      for (int round = 0; round < kRounds; ++round) {
        Block& own = machine->allocate({256, stream});
        submit(stream, whole(Use::write, own));
        if (round % 50 == 0) machine->synchronize(stream, kNoSite);
        submit(stream, operand(Use::write, shared, {shared.start + std::int64_t{4} * index, 4}));
        machine->free(own, kNoSite);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(races, 0);
  EXPECT_EQ(machine->streams.timeline.progress().launches, 2 * kThreads * kRounds);
  submit({0, 0}, whole(Use::read, shared));
  EXPECT_EQ(races, kThreads);
  EXPECT_NE(record_of(*machine.lock(), true).find("\"kind\":\"read-after-write\""), std::string::npos);
}

TEST(SharedMachine, OnlyTheBytesOfACopyInFlightAreBusy) {
  SharedMachine machine(settings_for_tests());
  machine.observe(true, true);
  const Address start = machine->pinned.allocate(64, kNoSite);
  Operand source;
  source.place = Place::pinned;
  source.footprint = {start + 8, 16};
  source.allocation = machine->pinned.find(start).value_or(Allocation{});
  const Launch upload = launch_of(*machine.lock(), {0, 1}, {source});

  machine->submit(upload);
  EXPECT_FALSE(machine->pinned.is_busy({start, 8}, true));
  EXPECT_FALSE(machine->pinned.is_busy({start, 64}, false));
  EXPECT_TRUE(machine->pinned.is_busy({start, 9}, true));
  machine->synchronize(Stream{0, 2}, kNoSite);
  EXPECT_TRUE(machine.has_copies_in_flight());
  machine->synchronize_device(0, kNoSite);
  EXPECT_FALSE(machine.has_copies_in_flight());

  machine->submit(upload);
  machine->pinned.touch({start + 23, 4}, true, kNoSite);
  EXPECT_EQ(race_count(*machine.lock()), 1);
  EXPECT_FALSE(machine->pinned.has_lapsed());
  machine->submit(upload);
  machine->pinned.unwatch({start, 1});
  EXPECT_TRUE(machine->pinned.has_lapsed());
}

}  // namespace
}  // namespace foothill
