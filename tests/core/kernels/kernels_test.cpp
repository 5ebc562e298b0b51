// Every instruction set that this CPU has, and the stand-in for AVX-512, against plain loops in fp64.
// Buffers have their exact sizes, so that the sanitizers see any stray access.
#include "kernels/kernels.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <deque>

#include "rig.h"

namespace foothill {

namespace wide {
extern const Kernels kKernels;
}

namespace {

using Index = std::int64_t;

void serially(Index count, const std::function<void(Index)>& task) {
  for (Index index = count; index-- > 0;) task(index);
}

// Random sixteenths, which every type holds exactly; whole numbers for int8 and int4.
class Buffer {
 public:
  Buffer(Dice& dice, DType dtype, Index count)
      : dtype(dtype), bytes_(dtype == DType::int4 ? count / 2 : count * item_bytes(dtype)) {
    if (dtype == DType::int4) {
      for (char& byte : bytes_) byte = static_cast<char>(dice(256));
      return;
    }
    for (Index at = 0; at < count; ++at) {
      const float value = static_cast<float>(dice(33) - 16) / 16;
      const auto bits = std::bit_cast<std::uint32_t>(value);
      std::uint32_t stored = dtype == DType::int8 ? dice(256) : dtype == DType::bfloat16 ? bits >> 16U : bits;
      if (dtype == DType::float16)
        stored = value == 0 ? 0 : (bits >> 16U & 0x8000U) | ((bits & 0x7fffffffU) - 0x38000000U) >> 13U;
      std::memcpy(&bytes_[at * item_bytes(dtype)], &stored, item_bytes(dtype));
    }
  }

  double operator[](Index at) const {
    if (dtype == DType::int4) return static_cast<std::int8_t>(bytes_[at / 2] << (4 - at % 2 * 4)) >> 4;
    std::uint32_t bits = 0;
    std::memcpy(&bits, &bytes_[at * item_bytes(dtype)], std::min(4, item_bytes(dtype)));
    if (dtype == DType::int8) return static_cast<std::int8_t>(bits);
    if (dtype == DType::int32) return static_cast<std::int32_t>(bits);
    if (dtype != DType::float16) return std::bit_cast<float>(dtype == DType::bfloat16 ? bits << 16U : bits);
    const auto exponent = static_cast<int>(bits >> 10U & 31U);
    return std::ldexp((bits & 1023U) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25) *
           (bits >= 0x8000 ? -1 : 1);
  }

  void* data() { return bytes_.data(); }
  double tolerance() const {
    return dtype == DType::bfloat16 ? 8e-3 : dtype == DType::float16 ? 1e-3 : dtype == DType::float32 ? 1e-5 : 0;
  }

  DType dtype;

 private:
  std::vector<char> bytes_;
};

constexpr std::array kFloats{DType::float32, DType::float16, DType::bfloat16};

struct KernelsTest : testing::TestWithParam<const Kernels*> {
  Dice dice{7};
};

TEST_P(KernelsTest, Matmul) {
  for (int round = 0; round < 60; ++round) {
    const DType dtype = round % 4 == 3 ? DType::int8 : kFloats[round % 4];
    const Index rows = 1 + dice(round % 3 == 0 ? 4 : 30);
    const Index depth = dice(round % 5 == 0 ? 600 : 40);
    const Index columns = 1 + dice(round % 7 == 0 ? 300 : 70);
    Buffer left(dice, dtype, rows * depth);
    Buffer right(dice, dtype, depth * columns);
    Buffer product(dice, dtype == DType::int8 ? DType::int32 : dtype, rows * columns);
    const auto [down, across] = dice(2) == 0 ? std::pair<Index, Index>(columns, 1) : std::pair<Index, Index>(1, depth);
    GetParam()->matmul({{left.data(), dtype, 0, depth},
                        {right.data(), dtype, 0, down, across},
                        {product.data(), product.dtype, 0, columns},
                        nullptr,
                        1,
                        rows,
                        depth,
                        columns},
                       serially);
    for (Index at = 0; at < rows * columns; ++at) {
      double expected = 0;
      for (Index k = 0; k < depth; ++k)
        expected += left[at / columns * depth + k] * right[k * down + at % columns * across];
      ASSERT_NEAR(product[at], expected, product.tolerance() * (1 + std::abs(expected))) << "round " << round;
    }
  }
}

TEST_P(KernelsTest, QuantisedMatmul) {
  for (int round = 0; round < 64; ++round) {
    const DType dtype = round % 2 == 0 ? DType::int8 : kFloats[dice(3)];
    const DType narrow = round % 4 < 2 ? DType::int8 : DType::int4;
    const bool integers = dtype == DType::int8;
    const bool exact = integers && narrow == DType::int8;
    const bool transposed = round % 8 < 4;
    const auto whole_bytes = [&](Index size, bool packed) {
      return narrow == DType::int4 && packed ? size + size % 2 : size;
    };
    Matmul p{.rows = 1 + dice(round % 3 == 0 ? 40 : 12),
             .depth = whole_bytes(dice(round % 5 == 0 ? 1300 : 150), transposed),
             .columns = whole_bytes(1 + dice(round % 7 == 0 ? 600 : 70), !transposed),
             .group = exact ? 0 : 32 * dice(4),
             .left_offset = integers ? -8 * static_cast<int>(dice(2)) : 0};
    const Index groups = p.group == 0 ? 1 : (p.depth + p.group - 1) / p.group;
    std::deque<Buffer> buffers;
    const auto make = [&](Matrices& matrix, DType type, Index rows, Index columns) -> Buffer& {
      Buffer& buffer = buffers.emplace_back(dice, type, rows * columns);
      matrix = {buffer.data(), type, 0, columns};
      return buffer;
    };
    const Buffer& left = make(p.left, dtype, p.rows, p.depth);
    const Buffer& right = make(p.right, narrow, p.depth, p.columns);
    if (transposed) p.right = {p.right.data, narrow, 0, 1, p.depth};
    const Buffer& product = make(p.product, DType::float32, p.rows, p.columns);
    const Buffer& scales = make(p.scales, kFloats[dice(3)], groups, p.columns);
    const Buffer* offsets = integers || dice(3) == 0 ? nullptr : &make(p.offsets, scales.dtype, groups, p.columns);
    std::vector<std::int32_t> integer_bias(p.columns);
    if (exact) std::ranges::generate(integer_bias, [&] { return dice(2000) - 1000; });
    if (exact) p.integer_bias = integer_bias.data();
    const auto floats = [&](Index count) {
      return static_cast<float*>(buffers.emplace_back(dice, DType::float32, count).data());
    };
    p.inner_bias = floats(p.columns);
    p.row_scales = floats(p.rows);
    p.bias = floats(p.columns);
    GetParam()->matmul(p, serially);

    for (Index at = 0; at < p.rows * p.columns; ++at) {
      const Index row = at / p.columns;
      const Index column = at % p.columns;
      double sum = p.inner_bias[column] + (exact ? integer_bias[column] * scales[column] : 0);
      for (Index k = 0; k < p.depth; ++k) {
        const Index factor = (p.group == 0 ? 0 : k / p.group) * p.columns + column;
        const double weight = right[k * p.right.row_stride + column * p.right.column_stride];
        sum += (left[row * p.depth + k] + p.left_offset) * (weight + (offsets != nullptr ? (*offsets)[factor] : 0)) *
               scales[factor];
      }
      const double expected = sum * p.row_scales[row] + p.bias[column];
      ASSERT_NEAR(product[at], expected, 4e-3 + 1e-6 * std::abs(expected)) << "round " << round;
    }
  }
}

TEST_P(KernelsTest, SumsOfTheLargestBytesAndNibblesDoNotOverflow) {
  constexpr Index kDepth = 256;
  for (const Index rows : {1, 20}) {
    std::vector<std::int8_t> left(rows * kDepth, 127);
    std::vector<std::uint8_t> right(kDepth, 0x88);
    std::vector<float> product(2 * rows);
    GetParam()->matmul({.left = {left.data(), DType::int8, 0, kDepth},
                        .right = {right.data(), DType::int4, 0, 2},
                        .product = {product.data(), DType::float32, 0, 2},
                        .rows = rows,
                        .depth = kDepth,
                        .columns = 2},
                       serially);
    EXPECT_EQ(product, std::vector<float>(2 * rows, 127 * -8 * kDepth));
  }
}

TEST_P(KernelsTest, AttentionAndItsGradients) {
  for (int round = 0; round < 45; ++round) {
    const DType dtype = kFloats[round % 3];
    Attention p{.heads = 2,
                .key_heads = 1 + dice(2),
                .key_size = 1 + dice(40),
                .value_size = 1 + dice(round % 7 == 0 ? 200 : 40),
                .scale = 0.5};
    const Index queries = 1 + dice(round % 2 == 0 ? 12 : 90);
    const Index keys = 1 + dice(round % 4 < 2 ? 30 : 230);
    const Sequence sequence{0, queries, 0, keys, dice(2) == 0 ? -1000 : -dice(20), dice(2) == 0 ? 1000 : dice(200) - 5};
    p.sequences = {&sequence, 1};
    std::deque<Buffer> buffers;
    const auto make = [&](Strided& tensor, DType type, Index heads, Index rows, Index size) -> Buffer& {
      Buffer& buffer = buffers.emplace_back(dice, type, heads * rows * size);
      tensor = {buffer.data(), type, 0, rows * size, size};
      return buffer;
    };
    AttentionGradients g;
    const Buffer& q = make(p.query, dtype, 2, queries, p.key_size);
    const Buffer& k = make(p.key, dtype, p.key_heads, keys, p.key_size);
    const Buffer& v = make(p.value, dtype, p.key_heads, keys, p.value_size);
    const Buffer& output = make(p.output, dtype, 2, queries, p.value_size);
    const Buffer& upstream = make(g.output, dtype, 2, queries, p.value_size);
    const std::array found{&make(g.query, dtype, 2, queries, p.key_size),
                           &make(g.key, dtype, p.key_heads, keys, p.key_size),
                           &make(g.value, dtype, p.key_heads, keys, p.value_size)};
    make(p.row_max, DType::float32, 2, queries, 1);
    make(p.row_sum, DType::float32, 2, queries, 1);
    const Buffer* bias = round % 5 == 0 ? &make(p.bias, dtype, 2, queries, keys) : nullptr;
    GetParam()->attention(p, serially);
    GetParam()->attention_backward(p, g, serially);

    std::array expected{std::vector<double>(2 * queries * p.key_size),
                        std::vector<double>(p.key_heads * keys * p.key_size),
                        std::vector<double>(p.key_heads * keys * p.value_size)};
    for (Index row = 0; row < 2 * queries; ++row) {
      const Index first = row / queries * p.key_heads / 2 * keys;
      std::vector<double> weights(keys);
      std::vector<double> slopes(keys);
      double total = 0;
      for (Index key = sequence.begin(row % queries); key < sequence.end(row % queries); ++key) {
        double score = bias != nullptr ? (*bias)[row * keys + key] : 0;
        for (Index d = 0; d < p.key_size; ++d)
          score += 0.5 * q[row * p.key_size + d] * k[(first + key) * p.key_size + d];
        total += weights[key] = std::exp(score);
      }
      double mean_slope = 0;
      for (Index d = 0; d < p.value_size; ++d) {
        double mixed = 0;
        for (Index key = 0; key < keys && total > 0; ++key) {
          mixed += weights[key] / total * v[(first + key) * p.value_size + d];
          slopes[key] += upstream[row * p.value_size + d] * v[(first + key) * p.value_size + d];
          expected[2][(first + key) * p.value_size + d] += weights[key] / total * upstream[row * p.value_size + d];
        }
        ASSERT_NEAR(output[row * p.value_size + d], mixed, output.tolerance()) << "round " << round;
        mean_slope += mixed * upstream[row * p.value_size + d];
      }
      for (Index key = 0; key < keys && total > 0; ++key) {
        for (Index d = 0; d < p.key_size; ++d) {
          const double to_score = 0.5 * weights[key] / total * (slopes[key] - mean_slope);
          expected[0][row * p.key_size + d] += to_score * k[(first + key) * p.key_size + d];
          expected[1][(first + key) * p.key_size + d] += to_score * q[row * p.key_size + d];
        }
      }
    }
    for (std::size_t which = 0; which < 3; ++which) {
      for (Index at = 0; at < std::ssize(expected[which]); ++at) {
        ASSERT_NEAR((*found[which])[at], expected[which][at],
                    4 * output.tolerance() * (1 + std::abs(expected[which][at])))
            << "round " << round << ", gradient " << which;
      }
    }
  }
}

TEST_P(KernelsTest, PagedAttentionWithSplitKeysAndAMask) {
  constexpr Index kBlocks = 5;
  constexpr std::array<std::int32_t, kBlocks> kTable{3, 0, 4, 1, 2};
  for (int round = 0; round < 45; ++round) {
    const DType dtype = kFloats[round % 3];
    const Index group = 1 + dice(round % 5 == 0 ? 50 : 20);
    Attention p{.heads = 2 * group,
                .key_heads = 2,
                .key_size = 1 + dice(140),
                .rest_size = round % 2 * (1 + dice(70)),
                .value_size = 1 + dice(140),
                .scale = 0.25,
                .block_table = kTable.data(),
                .block_size = 1 + dice(80)};
    if (round % 4 == 1) p.key_size = p.value_size = 32 + 32 * dice(3);  // as in real models
    const Sequence sequence{0, 1, 0, 1 + dice(kBlocks * p.block_size), -1000, 1000};
    p.sequences = {&sequence, 1};
    std::deque<Buffer> buffers;
    const auto make = [&](Strided& tensor, DType type, Index rows, Index heads, Index size) -> Buffer& {
      Buffer& buffer = buffers.emplace_back(dice, type, rows * heads * size);
      tensor = {buffer.data(), type, p.block_size * heads * size, size, heads * size};
      return buffer;
    };
    const Index rows = kBlocks * p.block_size;
    const Buffer& q = make(p.query, dtype, 1, p.heads, p.key_size);
    const Buffer& k = make(p.key, dtype, rows, 2, p.key_size);
    const Buffer& q_rest = make(p.query_rest, dtype, 1, p.heads, p.rest_size);
    const Buffer& k_rest = make(p.key_rest, dtype, rows, 2, p.rest_size);
    const Buffer& v = make(p.value, dtype, rows, 2, p.value_size);
    const Buffer& output = make(p.output, dtype, 1, p.heads, p.value_size);
    make(p.row_max, DType::float32, 1, p.heads, 1);
    make(p.row_sum, DType::float32, 1, p.heads, 1);
    std::vector<std::uint8_t> shown(sequence.keys, 1);
    if (round % 4 == 0) {
      for (Index key = 1; key < sequence.keys; ++key) shown[key] = dice(2);
      p.mask = {shown.data(), DType::uint8};
    }
    GetParam()->attention(p, serially);

    for (Index head = 0; head < p.heads; ++head) {
      std::vector<double> mixed(p.value_size);
      double total = 0;
      for (Index key = 0; key < sequence.keys; ++key) {
        const Index row = (kTable[key / p.block_size] * p.block_size + key % p.block_size) * 2 + head / group;
        double score = 0;
        for (Index d = 0; d < p.key_size; ++d) score += q[head * p.key_size + d] * k[row * p.key_size + d];
        for (Index d = 0; d < p.rest_size; ++d) score += q_rest[head * p.rest_size + d] * k_rest[row * p.rest_size + d];
        const double weight = shown[key] * std::exp(0.25 * score);
        total += weight;
        for (Index d = 0; d < p.value_size; ++d) mixed[d] += weight * v[row * p.value_size + d];
      }
      for (Index d = 0; d < p.value_size; ++d)
        ASSERT_NEAR(output[head * p.value_size + d], mixed[d] / total, output.tolerance()) << "round " << round;
    }
  }
}

TEST_P(KernelsTest, Rows) {
  for (int round = 0; round < 30; ++round) {
    const DType dtype = kFloats[round % 3];
    const Index size = 2 + 2 * dice(40);
    std::array<Buffer, 4> b{{{dice, dtype, size}, {dice, dtype, size}, {dice, dtype, size}, {dice, dtype, size}}};
    const auto rows = [&](int which) { return Rows{b[which].data(), dtype, size}; };
    const auto expect = [&](auto formula) {
      for (Index at = 0; at < size; ++at) ASSERT_NEAR(b[3][at], formula(at), 3 * b[3].tolerance()) << "round " << round;
    };
    double squares = 0;
    double peak = 0;
    for (Index at = 0; at < size; ++at) {
      squares += b[0][at] * b[0][at];
      peak = std::max(peak, std::abs(b[0][at]));
    }

    float result = 0;
    GetParam()->norm({.rows = 1, .size = size, .input = rows(0), .output = rows(3), .epsilon = 0.01F, .rstd = &result},
                     serially);
    expect([&](Index at) { return b[0][at] / std::sqrt(squares / static_cast<double>(size) + 0.01); });
    GetParam()->gated({1, size, Activation::silu, rows(0), rows(1), rows(3)}, serially);
    expect([&](Index at) { return b[0][at] / (1 + std::exp(-b[0][at])) * b[1][at]; });
    const Index zero = 0;
    GetParam()->rotary({1, size, rows(0), rows(1), rows(2), rows(3), &zero, &zero, true}, serially);
    expect([&](Index at) { return b[0][at] * b[1][at] + (at % 2 == 0 ? -b[0][at + 1] : b[0][at - 1]) * b[2][at]; });
    std::vector<std::int8_t> quantised(size);
    GetParam()->quantize({1, size, rows(0), quantised.data(), &result}, serially);
    for (Index at = 0; at < size; ++at) ASSERT_NEAR(quantised[at], 127 * b[0][at] / peak, 0.5001);
  }
}

std::vector<const Kernels*> all_kernels() {
  std::vector<const Kernels*> all(available_kernels().begin(), available_kernels().end());
  all.push_back(&wide::kKernels);
  return all;
}

INSTANTIATE_TEST_SUITE_P(Each, KernelsTest, testing::ValuesIn(all_kernels()),
                         [](const auto& each) { return std::string(each.param->name); });

}  // namespace
}  // namespace foothill
