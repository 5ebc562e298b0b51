#include <sys/mman.h>

#include <cstring>

#include "rig.h"

namespace foothill {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

void churn(const HeapSettings& heap_settings) {
  Settings settings = settings_for_tests();
  settings.heap = heap_settings;
  Machine machine(settings);
  const MemoryStats& stats = machine.memory.heap(0).stats;
  Dice dice(3);
  std::map<Address, Block*> live;
  std::int64_t bytes = 0;
  for (int step = 0; step < 3000; ++step) {
    if (live.size() > 40 || (!live.empty() && dice(3) == 0)) {
      const auto victim = std::next(live.begin(), dice(live.size()));
      bytes -= victim->second->bytes;
      machine.free(*victim->second, kNoSite);
      live.erase(victim);
    } else {
      Block& block = machine.allocate({1 + dice(std::size_t{1} << dice(27)), {0, dice(2)}});
      const auto next = live.lower_bound(block.start);
      ASSERT_TRUE(next == live.end() || block.start + block.bytes <= next->first);
      ASSERT_TRUE(next == live.begin() || std::prev(next)->first + std::prev(next)->second->bytes <= block.start);
      live[block.start] = &block;
      bytes += block.bytes;
    }
    if (dice(100) == 0) machine.memory.empty_cache();
    ASSERT_EQ(stats[MemoryStats::allocated_bytes], bytes);
    ASSERT_GE(stats[MemoryStats::reserved_bytes], bytes);
  }
  for (const auto& [start, block] : live) machine.free(*block, kNoSite);
  machine.memory.empty_cache();
  EXPECT_EQ(stats[MemoryStats::reserved_bytes], 0);
  EXPECT_EQ(stats[MemoryStats::inactive_split_bytes], 0);
  EXPECT_TRUE(machine.memory.heap(0).segments().empty());
}

TEST(Heap, BlocksNeverOverlapAndAllMemoryComesBack) { churn({}); }
TEST(Heap, LikewiseWithExpandableSegments) { churn({.expandable_segments = true}); }
TEST(Heap, LikewiseWithASplitLimit) { churn({.max_split_bytes = 24 * kMiB}); }
TEST(Heap, LikewiseWithoutCaching) { churn({.caching = false}); }

std::int64_t resident_bytes(const Heap& heap) {
  std::int64_t pages = 0;
  for (const auto& [start, segment] : heap.segments()) {
    std::vector<unsigned char> resident(std::min(segment.mapping->bytes(), 1024 * kMiB) / page_bytes());
    EXPECT_EQ(mincore(pointer_to(start), resident.size() * page_bytes(), resident.data()), 0);
    pages += std::ranges::count(resident, 1);
  }
  return pages * page_bytes();
}

TEST(Heap, FreedBlocksGoBackToTheHostAndLiveOnesKeepTheirValues) {
  Machine machine(settings_for_tests());
  std::vector<Block*> kept;
  for (std::int64_t size = 3 * kMiB + 7; size < 40 * kMiB; size += 2 * kMiB) {
    Block& freed = machine.allocate({size, {0, 0}});
    std::memset(pointer_to(freed.start), 1, size);
    kept.push_back(&machine.allocate({kMiB + 1, {0, 0}}));
    std::memset(pointer_to(kept.back()->start), 2, kept.back()->bytes);
    machine.free(freed, kNoSite);
  }
  EXPECT_GT(machine.memory.heap(0).stats[MemoryStats::reserved_bytes], 350 * kMiB);
  EXPECT_LT(resident_bytes(machine.memory.heap(0)), 170 * kMiB);
  for (const Block* block : kept)
    EXPECT_EQ(std::count(pointer_to(block->start), pointer_to(block->start + block->bytes), 2), block->bytes);
}

TEST(Heap, WhatAGraphHasFreedStays) {
  Machine machine(settings_for_tests());
  Block& block = machine.allocate({200 * kMiB, {0, 1}, machine.memory.new_pool()});
  char& first = *pointer_to(block.start);
  first = 3;
  machine.free(block, kNoSite);
  EXPECT_EQ(first, 3);
}

TEST(Heap, BorrowedBlockLeavesNoTrace) {
  Machine machine(settings_for_tests());
  machine.memory.give_back(*machine.memory.borrow({64 * kMiB, {0, 0}}, true));
  EXPECT_EQ(machine.memory.heap(0).stats.highest_reserved_bytes, 0);
  EXPECT_TRUE(machine.memory.heap(0).segments().empty());
}

TEST(Heap, EmptiesItsCacheBeforeItFails) {
  Machine machine(settings_for_tests());
  machine.memory.heap(0).limit_bytes = 100 * kMiB;
  machine.free(machine.allocate({60 * kMiB, {0, 0}}), kNoSite);
  machine.allocate({60 * kMiB, {0, 1}});
  EXPECT_EQ(machine.memory.heap(0).stats.retries, 1);
  EXPECT_THROW(machine.allocate({60 * kMiB, {0, 1}}), OutOfMemory);
}

}  // namespace
}  // namespace foothill
