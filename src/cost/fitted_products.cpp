// Products and convolutions.
#include <cmath>
#include <cstdint>

#include "cost/fitted.h"

namespace foothill {
namespace {

constexpr double kOtherCubeEfficiency = 0.6;  // an assumption: the measurements hold no such kernel

// In msinsight's training step, the gradients of a layer's four weights take 1.22 to 1.45 times its forward products.
constexpr double kTransposedLeft = 1.25;

constexpr double kHf32Speed = 2;  // assumed: half-way between float32 and float16

constexpr double kRowTile = 128;  // the usual height of a tile
constexpr double kColumnTile = 256;
constexpr double kWideMatrix = 1024;      // columns
constexpr double kBankStride = 32 << 10;  // bytes

}  // namespace

// Of one product. Groups differ in size by chance, so for them it is the mean of a step that is smoothed.
double Fitted::row_tiles(double height) const {
  const double rows = work_.product.rows;
  if (work_.kind == Kind::matmul) return std::ceil(rows / height);
  const double edge = std::max(1.0, std::round(rows / height));
  return edge + std::erfc((edge * height + 0.5 - rows) / std::sqrt(2 * std::max(1.0, rows))) / 2;
}

// The best tiling: results are cut into padded tiles, which go over the cores in waves. A small tile waits for L2.
double Fitted::tiled(double efficiency) const {
  const Product& p = work_.product;
  const double depth = std::ceil(p.depth / fractal()) * fractal();
  const double per_result = 2 * depth * cores() / (cube_peak() * efficiency);
  const double per_edge = cycles(depth * item_bytes(work_.dtype) * bank_conflicts() / c_.matmul_feed_bytes_per_cycle);
  // For less than a fractal of rows, the library has narrow tiles only for narrow matrices.
  const bool wide = work_.kind == Kind::matmul && p.weight_bits >= 16 && p.rows < fractal() && p.columns >= kWideMatrix;
  double best = INFINITY;
  for (const double rows : {16., 32., 64., 128., 256.}) {
    const double down = row_tiles(rows);
    for (const double columns : {32., 64., 128., 256.}) {
      if (4 * rows * columns > static_cast<double>(chip_.generation->buffers.l0_product) || (wide && columns < 256))
        continue;
      const double waves = std::ceil(p.count * down * std::ceil(p.columns / columns) / cores());
      best = std::min(best, waves * std::max(rows * columns * per_result, (rows + columns) * per_edge));
    }
    if (rows >= 2 * p.rows) break;
  }
  // A few long products are split along their depth instead, as one would leave most cores idle.
  const double fractals = p.count * std::ceil(p.rows / fractal()) * std::ceil(p.columns / fractal());
  return fractals < fractal() ? std::min(best, fractals * 2 * fractal() * per_edge / cores()) : best;
}

struct Fitted::ProductFigures {
  double startup_us;
  double efficiency;
  double bandwidth;
  double exposed;
  double reread;
};

// An expert's matrix is stored by rows, so a tile's pieces lie further apart the wider it is.
double Fitted::wide_rows() const {
  const double stride = std::min(1.0, work_.product.columns * item_bytes(work_.dtype) / kBankStride);
  return 1 + c_.grouped_stride * stride * stride;
}

Fitted::ProductFigures Fitted::product_figures() const {
  const bool narrow = item_bytes(work_.dtype) == 1;
  if (work_.kind == Kind::grouped_matmul) {
    return narrow ? ProductFigures{c_.grouped_int8_startup_us, c_.grouped_int8_efficiency, c_.grouped_int8_bandwidth,
                                   c_.grouped_exposed, c_.grouped_int8_reread}
                  : ProductFigures{c_.grouped_startup_us, c_.grouped_efficiency, c_.grouped_bandwidth / wide_rows(),
                                   c_.grouped_exposed, c_.grouped_reread};
  }
  return narrow ? ProductFigures{c_.int8_startup_us, c_.int8_efficiency, c_.int8_bandwidth, c_.int8_exposed, 0}
                : ProductFigures{c_.matmul_startup_us, c_.matmul_efficiency, c_.matmul_bandwidth, c_.matmul_exposed,
                                 c_.matmul_reread};
}

// Rows that lie a large power of two apart fall on the same banks. Quantised weights are stored in blocks instead.
double Fitted::bank_conflicts() const {
  if (work_.product.weight_bits < 16 || work_.product.rows < fractal()) return 1;
  const auto stride = static_cast<std::int64_t>(work_.product.depth) * item_bytes(work_.dtype);
  const double alignment = std::min(1.0, static_cast<double>(stride & -stride) / kBankStride);
  return 1 + c_.matmul_conflict * alignment * alignment;
}

// Tiles share their rows and columns through L2 only while those of one wave fit there. Over a depth such as a
// vocabulary they do not, and each tile fetches its own.
double Fitted::refetched_bytes() const {
  const Product& p = work_.product;
  const double line = p.depth * item_bytes(work_.dtype);
  const double side = std::sqrt(cores() * kRowTile * kColumnTile);
  const double wave = line * (std::min(p.rows, side) + std::min(p.columns, side));
  const double again = p.rows * (std::ceil(p.columns / kColumnTile) - 1) + p.columns * (row_tiles(kRowTile) - 1);
  return p.count * line * again * std::max(0.0, 1 - static_cast<double>(chip_.l2_bytes) / std::max(1.0, wave));
}

Price Fitted::matmul() const {
  const Product& p = work_.product;
  const ProductFigures figures = product_figures();
  // Cores that start on the same weights at once each fetch them; later tiles find them in L2.
  const double reads = 1 + figures.reread * (std::min(row_tiles(kRowTile), c_.reread_tiles) - 1);
  const int bits = 8 * item_bytes(work_.dtype);
  const double ramp_us = bits == 8 ? c_.int8_ramp_us : c_.matmul_ramp_us;
  Price price{
      .startup = (figures.startup_us + ramp_us * std::min(1.0, p.rows / kRowTile)) * kMicro,
      .cube = tiled(figures.efficiency * (p.is_hf32 ? kHf32Speed : 1)) * (p.is_left_transposed ? kTransposedLeft : 1),
      .memory = memory(figures.bandwidth, 1, reads) +
                refetched_bytes() / (chip_.memory_bytes_per_second * figures.bandwidth)};
  // The vector cores scale int32 results, and widen weights that are narrower than the arithmetic.
  if (bits == 8) price.vector = cycles(p.count * p.rows * p.columns * c_.dequantise_cycles / chip_.vector_cores);
  if (p.weight_bits < bits && bits == 8) price.vector += 2 * p.count * p.depth * p.columns / chip_.vector_fp16_ops;
  if (p.weight_bits < bits && bits > 8) {
    const double each = c_.widen_cycles + c_.widen_rows_cycles * std::min(1.0, 2 * p.rows / kRowTile);
    price.vector = cycles(p.count * p.depth * p.columns * each / chip_.vector_cores);
    price.startup += c_.widen_startup_us * kMicro + cycles(p.depth * c_.widen_depth_cycles);
  }
  // Waiting for weights stalls the cube more than its own results and inputs do, which are buffered twice.
  const double cold_share = cold_misses() / std::max(1.0, work_.memory_bytes);
  const double exposed = figures.exposed * cold_share + c_.warm_exposed * (1 - cold_share);
  price.seconds =
      price.startup + overlapped(overlapped(price.cube, price.vector, c_.dequantise_exposed), price.memory, exposed);
  return price;
}

// A product of unfolded windows by filters. With few filters, the unfolding is what takes the time.
Price Fitted::convolution() const {
  const Product& p = work_.product;
  const double unfolded = p.count * p.rows * p.depth;
  const double rate = item_bytes(work_.dtype) > 2 ? cube_peak(DType::float16) * c_.convolution_fp32_efficiency
                                                  : cube_peak() * c_.convolution_efficiency;
  const double feed = cycles(unfolded * item_bytes(work_.dtype) * std::ceil(p.columns / kColumnTile) /
                             (c_.convolution_feed_bytes_per_cycle * cores()));
  Price price{
      .startup = (c_.convolution_startup_us + c_.convolution_backward_us * work_.gradients) * kMicro,
      .cube = std::max(
          2 * unfolded * p.columns / (rate * (work_.gradients > 0 ? c_.convolution_backward_efficiency : 1)), feed),
      .memory = memory(c_.matmul_bandwidth)};
  price.seconds = price.startup + overlapped(price.cube, price.memory, c_.warm_exposed);
  return price;
}

Price Fitted::other_cube() const {
  Price price{.startup = c_.matmul_startup_us * kMicro,
              .cube = work_.cube_flops / (cube_peak() * kOtherCubeEfficiency),
              .vector = vector_arithmetic(chip_.vector_cores),
              .memory = memory(c_.matmul_bandwidth)};
  price.seconds = price.startup + overlapped(std::max(price.cube, price.vector), price.memory, c_.matmul_exposed);
  return price;
}

}  // namespace foothill
