// The mechanisms of the vector kernels, convolutions and collectives. Measured times are those of cann-bench and
// aiconfigurator-npu, which docs/reference/accuracy.md credits.
#include <gtest/gtest.h>

#include "cost/model.h"
#include "ops/table.h"

namespace foothill {
namespace {

const Chip& chip(std::string_view name = "Ascend910B2") { return *std::ranges::find(chips(), name, &Chip::name); }

struct Tensor {
  std::string argument;  // none for a result
  Shape shape;
  DType dtype = DType::float16;
  std::int64_t run = 0;
};

// On a cleared L2.
Price price(const std::string& name, const std::vector<Tensor>& tensors,
            const std::vector<std::pair<std::string, double>>& attributes = {}) {
  Op op{.name = name, .row = &row_of(name)};
  Launch launch{.op = &op};
  const auto position = [&](const std::string& argument) {
    op.arguments.push_back(argument);
    return static_cast<int>(op.arguments.size()) - 1;
  };
  for (const Tensor& tensor : tensors) {
    Operand& operand = launch.operands.emplace_back();
    operand.position = tensor.argument.empty() ? kResult : position(tensor.argument);
    operand.use = tensor.argument.empty() ? Use::write : Use::read;
    operand.dtype = tensor.dtype;
    operand.shape = tensor.shape;
    operand.footprint = {0, tensor.shape.elements() * item_bytes(tensor.dtype)};
    operand.run = tensor.run;
  }
  for (const auto& [argument, value] : attributes) launch.attributes.push_back({position(argument), value});
  return CostModel(chip()).price(work_of(launch));
}

Price softmax(const Shape& shape, double dim, DType dtype = DType::float16) {
  return price("aten::_softmax", {{"self", shape, dtype}, {"", shape, dtype}}, {{"dim", dim}});
}

void expect_in_range(const Price& predicted, double measured_us) {
  EXPECT_LT(predicted.low * 1e6, measured_us);
  EXPECT_GT(predicted.high * 1e6, measured_us);
  EXPECT_LT(predicted.high, 4 * predicted.low);
  EXPECT_EQ(predicted.unbacked, 0);
}

TEST(Kernels, FewRowsLeaveCoresIdle) {
  EXPECT_GT(softmax({3, 1 << 18}, -1).seconds, 4 * softmax({3 << 6, 1 << 12}, -1).seconds);
  EXPECT_NEAR(softmax({3, 1 << 18}, -1).vector, softmax({48, 1 << 18}, -1).vector, 1e-12);
}

TEST(Kernels, AnInnerAxisIsSlow) {
  expect_in_range(softmax({8192, 8192}, 0), 1307);
  expect_in_range(softmax({8192, 8192}, 1, DType::float32), 423);
}

TEST(Kernels, IntegersAreSortedOnTheAiCpu) {
  const auto top_k = [](DType dtype) {
    return price("aten::topk", {{"self", {2048, 2048}, dtype}, {"", {2048, 100}, dtype}}, {{"k", 100}});
  };
  expect_in_range(top_k(DType::int8), 13833);
  EXPECT_LT(top_k(DType::float16).seconds, top_k(DType::int8).seconds / 30);
}

TEST(Kernels, AMaskIsNotAnIndexForEachElement) {
  const Shape all{4096, 4096};
  const Tensor mask{"indices", all, DType::boolean};
  const double filled = price("aten::index_put", {{"self", all}, mask, {"values", {}}, {"", all}}).seconds;
  EXPECT_LT(filled, 2 * price("aten::masked_fill", {{"self", all}, {"mask", all, DType::boolean}, {"", all}}).seconds);
}

TEST(Kernels, AConvolutionPaysForItsLayouts) {
  const auto convolution = [](double bare) {
    const Shape image{2, 64, 32, 32};
    return price("aten::convolution", {{"input", image}, {"weight", {64, 64, 3, 3}}, {"", image}}, {{"bare", bare}});
  };
  expect_in_range(convolution(0), 26.2);
  EXPECT_GT(convolution(0).seconds, 1.5 * convolution(1).seconds);
}

TEST(Kernels, AViewIsCopiedFirstExceptByAProduct) {
  const Shape square{1024, 1024};
  const auto seconds = [&](const std::string& op, const std::string& second, std::int64_t run) {
    return price(op, {{"self", square}, {second, square, DType::float16, run}, {"", square}}).seconds;
  };
  const double copy = price("aten::clone", {{"self", square, DType::float16, 1}, {"", square}}).seconds;
  EXPECT_NEAR(seconds("aten::add", "other", 1), seconds("aten::add", "other", 0) + copy, 1e-9);
  EXPECT_EQ(seconds("aten::mm", "mat2", 1), seconds("aten::mm", "mat2", 0));
}

TEST(Kernels, LongAttentionIsNoQuickerWithoutAMask) {
  const auto seconds = [](bool is_masked) {
    return CostModel(chip())
        .price(attention_work({1, 8, 8, 32768, 32768, is_masked}, 128, 128, 0, DType::float16))
        .seconds;
  };
  EXPECT_NEAR(seconds(false) / seconds(true), 1, 0.03);
}

TEST(Kernels, WhatWasNeverMeasuredSaysSo) {
  const Price fourier = price("aten::_fft_r2c", {{"self", {64, 4096}}, {"", {64, 2049}}});
  EXPECT_EQ(fourier.unbacked, fourier.seconds);
  const Price elsewhere = CostModel(chip("Ascend950PR_9579")).price(matmul_work({1, 64, 64, 64}, DType::float16));
  EXPECT_EQ(elsewhere.unbacked, elsewhere.seconds);
}

TEST(Kernels, AnA3CollectiveHasTwoRegimes) {
  const auto gather = [](double share) {
    return CostModel(chip("Ascend910_9382")).price(collective_work({Collective::all_gather, 4 * share, 4}));
  };
  expect_in_range(gather(8 << 10), 4.4);
  expect_in_range(gather(512 << 10), 31.2);
  expect_in_range(gather(1 << 20), 123.1);
  expect_in_range(gather(128 << 20), 1880.5);
}

TEST(Kernels, ATransferInsideAnotherKernelGoesAtTheLinksRate) {
  const CostModel costs(chip("Ascend910_9382"));
  const auto link = [&](double bytes) {
    return costs.price({.elements = 1, .traffic = {Collective::all_gather, bytes, 4}}).link;
  };
  EXPECT_NEAR(link(1 << 30) / link(4 << 20), 256, 1);
}

}  // namespace
}  // namespace foothill
