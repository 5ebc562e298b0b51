#include "rig.h"

namespace foothill {
namespace {

TEST(Footprint, OverlapAgreesWithEnumeration) {
  Dice dice(1);
  int overlapping = 0;
  for (int round = 0; round < 20'000; ++round) {
    const RandomView a(dice, 0);
    const RandomView b(dice, 0);
    const bool expected = share_any(a.words(), b.words());
    ASSERT_EQ(overlap(a.footprint(), b.footprint()), expected) << "round " << round;
    overlapping += expected ? 1 : 0;
  }
  EXPECT_GT(overlapping, 2'000);
  EXPECT_LT(overlapping, 18'000);
}

TEST(Footprint, CoversNeverClaimsTooMuch) {
  Dice dice(2);
  for (int round = 0; round < 20'000; ++round) {
    const RandomView outer(dice, 0);
    const RandomView inner(dice, 0);
    if (!covers(outer.footprint(), inner.footprint())) continue;
    const auto all = outer.words();
    const auto some = inner.words();
    ASSERT_TRUE(std::includes(all.begin(), all.end(), some.begin(), some.end())) << "round " << round;
  }
}

TEST(Footprint, TransposedMatrixIsOneRun) {
  const std::array<std::int64_t, 2> sizes{3, 4};
  const std::array<std::int64_t, 2> strides{1, 3};
  EXPECT_EQ(Footprint(64, 2, sizes, strides), Footprint(64, 24));
}

TEST(Footprint, InterleavedSlicesOfATrillionElementsAreApart) {
  const std::array<std::int64_t, 1> sizes{1'000'000'000'000};
  const std::array<std::int64_t, 1> strides{2};
  EXPECT_FALSE(overlap({0, 4, sizes, strides}, {4, 4, sizes, strides}));
  EXPECT_TRUE(overlap({0, 4, sizes, strides}, {8, 4, sizes, strides}));
}

TEST(Launch, TablesGoByBaseName) {
  EXPECT_EQ(base_name("aten::add_.Tensor"), "add");
  EXPECT_EQ(base_name("aten::__iand__.Scalar"), "__iand__");
  EXPECT_TRUE(listed("mm _foreach_*", "_foreach_add"));
  EXPECT_FALSE(listed("mm _foreach_*", "bmm"));
}

}  // namespace
}  // namespace foothill
