#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "cost/links.h"
#include "cost/measurements.h"
#include "cost/model.h"
#include "ops/table.h"

namespace foothill {
namespace {

// A 910B2 has 24 cores at 1.8 GHz, each doing 8192 operations a cycle.
constexpr double kPeak = 24 * 1.8e9 * 8192;

Chip chip(bool flat = false) {
  Chip made = chips().at(1);
  made.flat = flat;
  return made;
}

Operand tensor(int position, Shape shape) {
  Operand made;
  made.position = position;
  made.use = position == kResult ? Use::write : Use::read;
  made.dtype = DType::bfloat16;
  made.shape = shape;
  made.footprint = {0, 2 * shape.elements()};
  return made;
}

Work work_for(const Op& op, std::vector<Operand> operands, Traffic traffic = {}) {
  return work_of({.op = &op, .operands = std::move(operands), .traffic = std::move(traffic)});
}

Work linear(double rows, double depth = 4096, double columns = 4096) {
  return matmul_work({1, rows, depth, columns}, DType::bfloat16);
}

TEST(Price, AFlatChipIsAPlainRoofline) {
  const CostModel costs(chip(true));
  const Op mm{0, "aten::mm", "", {"self", "mat2"}, &row_of("aten::mm")};
  const Shape square{4096, 4096};
  const Work product = work_for(mm, {tensor(0, square), tensor(1, square), tensor(kResult, square)});
  EXPECT_NEAR(costs.price(product).seconds, 5e-6 + 2.0 * 4096 * 4096 * 4096 / (kPeak * 0.7), 1e-12);

  const Op add{0, "aten::add.Tensor", "", {"self", "other"}, &row_of("aten::add")};
  const Shape row{1 << 24};
  const Work sum = work_for(add, {tensor(0, row), tensor(1, row), tensor(kResult, row)});
  EXPECT_NEAR(costs.price(sum).seconds, 2e-6 + 6.0 * (1 << 24) / (1.6 * 0x1p40 * 0.6), 1e-12);
}

TEST(Price, NoMatmulBeatsTheHardware) {
  const CostModel costs(chip());
  std::mt19937 random(1);
  const auto size = [&] { return std::ceil(std::exp2(std::uniform_real_distribution<>(0, 15)(random))); };
  for (int round = 0; round < 2000; ++round) {
    const Work work = linear(size(), size(), size());
    const double seconds = costs.price(work).seconds;
    ASSERT_GT(seconds, work.cube_flops / kPeak);
    ASSERT_GT(seconds, work.cold_bytes / chip().memory_bytes_per_second);
  }
}

TEST(Price, OneRowIsBoundByMemoryAndManyByTheCube) {
  EXPECT_EQ(CostModel(chip()).price(linear(1)).bound(), "memory");
  EXPECT_EQ(CostModel(chip()).price(linear(8192)).bound(), "cube");
}

TEST(Price, AFewTokensTouchFewExperts) {
  const auto touched = [](double tokens) {
    return expert_mlp_work({tokens, 256, 8, 256}, 7168, 2048, DType::int8, 8).product.count;
  };
  EXPECT_DOUBLE_EQ(touched(1), 8);
  EXPECT_NEAR(touched(1000), 256, 1e-6);
}

TEST(Links, RingAllReduceSendsTheBufferAlmostTwice) {
  const Transfer found = transfer({Collective::all_reduce, 4e9, 4}, {1e9, 1e-3});
  EXPECT_EQ(found.algorithm, "ring");
  EXPECT_DOUBLE_EQ(found.seconds, 6 * (1 + 1e-3));
}

TEST(Links, LeavingTheServerCostsMore) {
  const auto seconds = [](int ranks) { return link_seconds({Collective::all_to_all, 1e8, ranks}, chip()); };
  EXPECT_GT(seconds(16), 3 * seconds(8));
}

TEST(Measurements, ExactThenNearThenFar) {
  const CostModel analytic(chip());
  const auto plain = [&](double rows) { return analytic.price(linear(rows)).seconds; };
  const std::vector<Measurement> timed{{linear(64), 2 * plain(64)}, {linear(256), 2 * plain(256)}};
  const CostModel costs =
      analytic.calibrated(std::make_shared<Measurements>(timed, analytic.chip(), analytic.constants(), true));
  for (const auto& [rows, source, ratio] :
       {std::tuple{64., Source::measured, 2.}, {128., Source::corrected, 2.}, {65536., Source::analytic, 1.}}) {
    EXPECT_EQ(costs.price(linear(rows)).source(), source);
    EXPECT_NEAR(costs.price(linear(rows)).seconds / plain(rows), ratio, source == Source::corrected ? 0.02 : 1e-9);
  }
}

TEST(Neighbours, AgreeWithAFullScan) {
  std::mt19937 random(2);
  const auto point = [&] {
    Point made{};
    for (double& coordinate : made) coordinate = std::uniform_real_distribution<>(0, 4)(random);
    return made;
  };
  std::vector<Point> points(300);
  std::ranges::generate(points, point);
  const Neighbours tree(points);
  for (int round = 0; round < 50; ++round) {
    const Point centre = point();
    std::vector<double> expected;
    for (const Point& other : points) {
      double squared = 0;
      for (std::size_t axis = 0; axis < other.size(); ++axis) squared += std::pow(other[axis] - centre[axis], 2);
      if (squared <= 4) expected.push_back(squared);
    }
    std::ranges::sort(expected);
    const std::vector<Neighbour> found = tree.nearest(centre, 5, 2);
    ASSERT_EQ(found.size(), std::min<std::size_t>(5, expected.size()));
    for (std::size_t rank = 0; rank < found.size(); ++rank)
      EXPECT_DOUBLE_EQ(found[rank].squared_distance, expected[rank]);
  }
}

TEST(Price, AnyLaunchMayCarryTrafficAndPaysForTheLinksBetweenItsMembers) {
  const Op mm{0, "aten::mm", "", {"self", "mat2"}, &row_of("aten::mm")};
  const Shape square{1024, 1024};
  const auto seconds = [&](const std::vector<int>& members) {
    const Traffic traffic{Collective::all_reduce, 1e8, static_cast<int>(members.size()), 1,
                          std::make_shared<std::vector<int>>(members)};
    return CostModel(chip())
        .price(work_for(mm, {tensor(0, square), tensor(1, square), tensor(kResult, square)}, traffic))
        .seconds;
  };
  EXPECT_GT(seconds({0, 1, 2, 3}), 2 * seconds({}));
  EXPECT_EQ(seconds({0, 1, 2, 3}), seconds({9, 11, 13, 15}));
  EXPECT_GT(seconds({0, 8, 16, 24}), 2 * seconds({0, 1, 2, 3}));
}

}  // namespace
}  // namespace foothill
