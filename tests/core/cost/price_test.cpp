#include "cost/price.h"

#include "rig.h"

namespace foothill {
namespace {

Operand tensor(int position, Shape shape) {
  Operand made;
  made.position = position;
  made.use = position == kResult ? Use::write : Use::read;
  made.dtype = DType::bfloat16;
  made.shape = shape;
  made.footprint = {0, 2 * shape.elements()};
  return made;
}

Work work_for(const Op& op, std::vector<Operand> operands, std::vector<Attribute> attributes = {}) {
  return work_of({.op = &op, .operands = std::move(operands), .attributes = std::move(attributes)}, family_of(op));
}

TEST(Price, LargeMatmulIsBoundByTheCube) {
  const Shape square{4096, 4096};
  const Work work =
      work_for({0, "aten::mm", "", {"self", "mat2"}}, {tensor(0, square), tensor(1, square), tensor(kResult, square)});
  EXPECT_EQ(work.cube_flops, 2.0 * 4096 * 4096 * 4096);
  // A 910B2 has 24 cores at 1.8 GHz, each doing 8192 operations a cycle.
  EXPECT_NEAR(to_seconds(price(work, chips().at(1))), 5e-6 + work.cube_flops / (24 * 1.8e9 * 8192 * 0.7), 1e-12);
}

TEST(Price, ElementwiseIsBoundByMemory) {
  const Shape shape{1 << 24};
  const Work work = work_for({0, "aten::add.Tensor", "", {"self", "other"}},
                             {tensor(0, shape), tensor(1, shape), tensor(kResult, shape)});
  EXPECT_NEAR(to_seconds(price(work, chips().at(1))), 2e-6 + 6.0 * (1 << 24) / (1.6 * 0x1p40 * 0.6), 1e-12);
}

TEST(Price, RingAllReduceSendsTheBufferAlmostTwice) {
  const Work work = work_for({0, "hccl::all_reduce", "", {"output", "ranks"}}, {tensor(kResult, {1000})}, {{1, 4}});
  EXPECT_EQ(work.link_bytes, 2 * 2000 * 3 / 4);
  EXPECT_EQ(work.link_hops, 6);
}

}  // namespace
}  // namespace foothill
