#include "timeline/residency.h"

#include <gtest/gtest.h>

namespace foothill {
namespace {

constexpr double kL2 = 1000;

Operand tensor(Use use, std::uint64_t id, Address start, std::int64_t bytes, std::int64_t offset = 0) {
  Operand made;
  made.use = use;
  made.allocation = {.id = id, .start = start};
  made.footprint = {start + offset, bytes};
  return made;
}

double missed_bytes(Residency& cache, const std::vector<Operand>& operands) {
  Work work;
  for (const Operand& operand : operands) work.memory_bytes += static_cast<double>(operand.footprint.bytes());
  cache.follow({.operands = operands}, kL2, work);
  return work.missed_share.value_or(-1) * work.memory_bytes;
}

double copy(Residency& cache, std::int64_t bytes) {
  return missed_bytes(cache, {tensor(Use::read, 1, 0, bytes), tensor(Use::write, 2, 1 << 20, bytes)});
}

TEST(Residency, ALoopThatFitsMissesOnlyOnce) {
  Residency cache;
  EXPECT_DOUBLE_EQ(copy(cache, 400), 400);
  EXPECT_DOUBLE_EQ(copy(cache, 400), 0);
}

TEST(Residency, ALoopThatDoesNotFitReadsAndWritesEverything) {
  Residency cache;
  EXPECT_LT(copy(cache, 600), 1200);  // some of its results wait in L2
  EXPECT_DOUBLE_EQ(copy(cache, 600), 1200);
  cache.rest();
  EXPECT_LT(copy(cache, 600), 1200);
}

TEST(Residency, OtherTensorsPushOneOut) {
  Residency cache;
  const auto read = [&](int id) { return missed_bytes(cache, {tensor(Use::read, id, Address{id} << 20, 300)}); };
  read(1);
  read(2);
  EXPECT_DOUBLE_EQ(read(1), 0);
  for (const int other : {3, 4, 5}) read(other);
  EXPECT_DOUBLE_EQ(read(1), 300);
}

TEST(Residency, NeitherAnotherSliceNorABlocksNextTensorIsThere) {
  Residency cache;
  missed_bytes(cache, {tensor(Use::read, 1, 0, 100)});
  EXPECT_DOUBLE_EQ(missed_bytes(cache, {tensor(Use::read, 1, 0, 100, 100)}), 100);
  EXPECT_DOUBLE_EQ(missed_bytes(cache, {tensor(Use::read, 2, 0, 100, 100)}), 100);
}

}  // namespace
}  // namespace foothill
