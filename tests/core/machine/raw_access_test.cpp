// Real loads and stores on protected pages, by whatever instructions this machine's compiler and C library choose.
#include "machine/raw_access.h"

#include <atomic>
#include <cstring>
#include <numeric>
#include <thread>

#include "rig.h"

// ThreadSanitizer forbids what a handler of faults must do.
#ifndef __SANITIZE_THREAD__

namespace foothill {
namespace {

constexpr Stream kMain{0, 0};
constexpr std::int64_t kBytes = 3 << 16;

struct RawAccess : testing::Test {
  RawAccess() : start(machine->pinned.allocate(kBytes, kNoSite)) {
    machine.observe(false, true);
    watch_raw_accesses(machine, [] { return kNoSite; });
  }
  ~RawAccess() override { on_fault(nullptr); }

  void copy(bool downloads, std::int64_t offset, std::int64_t bytes) {
    const auto locked = machine.lock();
    Operand host;
    host.use = downloads ? Use::write : Use::read;
    host.place = Place::pinned;
    host.footprint = {start + offset, bytes};
    host.allocation = locked->pinned.find(start).value_or(Allocation{});
    locked->submit(launch_of(*locked, kMain, {host}));
  }

  // Of the races that have been found while `touch` ran.
  template <typename Touch>
  std::vector<std::string_view> kinds_from(Touch touch) {
    const auto counts = [&] {
      std::map<std::string_view, std::uint64_t> found;
      const auto locked = machine.lock();
      for (const Finding& finding : locked->findings.all()) found[finding.rule->id] += finding.count;
      return found;
    };
    auto before = counts();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    touch();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    std::vector<std::string_view> kinds;
    for (const auto& [kind, count] : counts()) {
      if (count > before[kind]) kinds.push_back(kind);
    }
    return kinds;
  }

  SharedMachine machine{settings_for_tests()};
  Address start;
};

using Kinds = std::vector<std::string_view>;

TEST_F(RawAccess, RacesExactlyWhereItMeetsACopyAndIsKnownForAReadOrAWrite) {
  Dice dice(1);
  std::vector<char> expected(kBytes);
  std::vector<char> read(kBytes);
  constexpr std::array<std::int64_t, 8> kSizes{1, 4, 8, 15, 40, 100, 300, 2000};
  for (int round = 0; round < 400; ++round) {
    const std::int64_t copied = (1 << 16) - 100 + dice(200);
    const std::int64_t copied_bytes = dice(4) == 0 ? 1 << 14 : kSizes[dice(kSizes.size())];
    const std::int64_t at = copied + dice(2) * copied_bytes + dice(120) - 80;
    const std::int64_t bytes = kSizes[dice(kSizes.size())];
    const bool downloads = dice(3) != 0;
    const int way = dice(4);
    const bool writes = way >= 2;
    const int value = dice(2) * round;

    copy(downloads, copied, copied_bytes);
    char* data = pointer_to(start + at);
    const Kinds kinds = kinds_from([&] {
      if (way == 0) std::memcpy(read.data(), data, bytes);
      if (way == 1) std::copy_n(static_cast<volatile char*>(data), bytes, read.data());
      if (way == 2) std::memset(data, value, bytes);
      if (way == 3) std::memcpy(data, read.data(), bytes);
    });
    machine->synchronize(kMain, kNoSite);

    const bool races = (writes || downloads) && at < copied + copied_bytes && copied < at + bytes;
    const char* kind = !writes ? "read-after-write" : downloads ? "write-after-write" : "write-after-read";
    ASSERT_EQ(kinds, races ? Kinds{kind} : Kinds{}) << "round " << round << ", way " << way;
    if (way == 2) std::memset(&expected[at], value, bytes);
    if (way == 3) std::memcpy(&expected[at], read.data(), bytes);
    ASSERT_EQ(std::memcmp(writes ? data : read.data(), &expected[at], bytes), 0);
  }
  EXPECT_FALSE(machine->pinned.has_lapsed());
}

TEST_F(RawAccess, ANeighbourOnThePageLeavesTheCopyWatched) {
  copy(true, 1 << 14, 1 << 14);
  auto* words = reinterpret_cast<volatile std::int32_t*>(pointer_to(start + (1 << 14)));
  const auto neighbours = [&] {
    std::array<std::thread, 2> threads;
    for (int index = 0; index < 2; ++index) {
      threads[index] = std::thread([=] {
        for (int count = 0; count < 200; ++count) words[index - 2] = words[index - 2] + 1;
      });
    }
    for (std::thread& thread : threads) thread.join();
  };
  EXPECT_EQ(kinds_from(neighbours), Kinds{});
  EXPECT_EQ(words[-1] + words[-2], 400);
  EXPECT_EQ(kinds_from([&] { words[100] = 1; }), Kinds{"write-after-write"});
}

// On Arm this may be a loop of an exclusive load and store, which would never end if each were a step.
TEST_F(RawAccess, AnAtomicOperationEnds) {
  copy(false, 64, 4);
  std::atomic_ref counter(*reinterpret_cast<std::int32_t*>(pointer_to(start + 64)));
  EXPECT_EQ(kinds_from([&] { counter += 2; }), Kinds{"write-after-read"});
  EXPECT_EQ(counter, 2);
}

}  // namespace
}  // namespace foothill

#endif
