#include "cost/analytic.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cost/links.h"
#include "ops/layers.h"

namespace foothill {
namespace {

constexpr double kMicro = 1e-6;

// Assumptions: the measurements hold no such kernel, or cannot tell this cost from the host's.
constexpr double kAttentionStartupSeconds = 15e-6;
constexpr double kOtherCubeEfficiency = 0.6;

constexpr double kRowTile = 128;           // the usual height of a tile
constexpr double kWideMatrix = 1024;       // columns
constexpr double kBankStride = 32 << 10;   // bytes
constexpr double kQueryTile = 128;         // rows that an attention task takes
constexpr double kElementsPerCore = 1024;  // fewer are reduced by one core

constexpr double kUnbackedError = 0.5;

// Medians on machines that the fit never saw, rounded up. See docs/reference/accuracy.md.
double typical_error(Kind kind) {
  switch (kind) {
    case Kind::attention:
    case Kind::decode_attention:
      return 0.2;
    case Kind::matmul:
    case Kind::grouped_matmul:
    case Kind::dynamic_linear:
    case Kind::expert_mlp:
      return 0.25;
    case Kind::rowwise:
    case Kind::collective:
      return 0.5;
    case Kind::vector:
    case Kind::quantise:
      return 0.7;
    case Kind::cube:
      return 0.8;
    case Kind::reduction:
      break;
  }
  return 0.9;
}

// The longer of two things that run side by side, and a part of the shorter as it comes close.
double overlapped(double one, double other, double exposed) {
  const auto [shorter, longer] = std::minmax(one, other);
  return longer > 0 ? longer + exposed * shorter * shorter / longer : 0;
}

double vector_peak(DType dtype, const Chip& chip) { return chip.vector_fp16_ops / (item_bytes(dtype) > 2 ? 2 : 1); }

double flat_startup(const Work& work, const Chip& chip) {
  return work.cube_flops > 0 ? chip.cube_startup_seconds : chip.vector_startup_seconds;
}

// A roofline with the chip's own constant efficiencies.
Price flat(const Work& work, const Chip& chip) {
  Price price{.startup = flat_startup(work, chip)};
  price.cube = work.cube_flops / (chip.cube_flops(work.dtype) * chip.compute_efficiency);
  price.vector = work.vector_ops / (vector_peak(work.dtype, chip) * chip.compute_efficiency);
  price.memory = work.memory_bytes / (chip.memory_bytes_per_second * chip.memory_efficiency);
  price.seconds = price.startup + std::max(price.cube + price.vector, price.memory);
  return price;
}

// One kernel on one chip.
class Fitted {
 public:
  Fitted(const Work& work, const Chip& chip, const Constants& constants) : work_(work), chip_(chip), c_(constants) {}

  Price price() const {
    switch (work_.kind) {
      case Kind::matmul:
      case Kind::grouped_matmul:
        return matmul();
      case Kind::attention:
        return attention();
      case Kind::decode_attention:
        return decode();
      case Kind::cube:
        return other_cube();
      default:
        return vector();
    }
  }

 private:
  double cycles(double count) const { return count / chip_.clock_hz; }
  double cores() const { return chip_.cube_cores; }

  double fractal() const { return chip_.generation->fractal; }
  double cube_peak() const {
    return chip_.cube_flops(work_.dtype) * chip_.generation->cube_rate(work_.dtype).cube_share;
  }

  double l2_hit_share(double working_set) const {
    double excess = working_set / (c_.l2_usable * static_cast<double>(chip_.l2_bytes));
    for (int squaring = 0; squaring < 3; ++squaring) excess *= excess;  // the measured edge is sharp
    return 1 / (1 + excess);
  }

  // Cold bytes that miss L2 cost `cold_reads` times over.
  double memory(double bandwidth_share, double l2_share = 1, double cold_reads = 1) const {
    const double cold = work_.cold_bytes;
    const double warm = work_.memory_bytes - cold;
    const double warm_hits = warm * l2_hit_share(work_.memory_bytes);
    const double cold_hits = work_.benchmark_copies > 0 ? cold * l2_hit_share(warm + work_.benchmark_copies * cold) : 0;
    return cycles((warm_hits + cold_hits) / (c_.l2_bytes_per_core_cycle * l2_share * cores())) +
           (warm - warm_hits + (cold - cold_hits) * cold_reads) / (chip_.memory_bytes_per_second * bandwidth_share);
  }

  double vector_arithmetic() const {
    const double efficiency = work_.kind == Kind::rowwise ? c_.rowwise_efficiency : c_.vector_efficiency;
    return work_.vector_ops / (vector_peak(work_.dtype, chip_) * efficiency);
  }

  Price vector() const {
    const double started = std::min(1.0, work_.elements / c_.vector_ramp_elements);
    Price price{.startup = (c_.vector_startup_us + c_.vector_ramp_us * started) * kMicro,
                .vector = vector_arithmetic(),
                .memory = memory(c_.vector_bandwidth)};
    if (work_.kind == Kind::reduction && work_.elements > kElementsPerCore) price.startup += c_.reduction_us * kMicro;
    price.seconds = std::max(price.vector, price.memory);
    if (work_.kind == Kind::quantise) {
      // A core finds a row's maximum before it scales the row, so rows do not overlap.
      const double rows = work_.product.rows;
      price.startup = (c_.vector_startup_us + c_.quantise_ramp_us * std::sqrt(std::min(1.0, rows / 256))) * kMicro;
      price.vector = cycles(std::ceil(rows / chip_.vector_cores) * c_.quantise_row_cycles);
      price.seconds = price.vector + price.memory;
    }
    price.seconds += price.startup;
    return price;
  }

  // Of one product. Groups differ in size by chance, so for them it is the mean of a step that is smoothed.
  double row_tiles(double height) const {
    const double rows = work_.product.rows;
    if (work_.kind == Kind::matmul) return std::ceil(rows / height);
    const double edge = std::max(1.0, std::round(rows / height));
    return edge + std::erfc((edge * height + 0.5 - rows) / std::sqrt(2 * std::max(1.0, rows))) / 2;
  }

  // The best tiling: results are cut into padded tiles, which go over the cores in waves. A small tile waits for L2.
  double tiled(double efficiency) const {
    const Product& p = work_.product;
    const double depth = std::ceil(p.depth / fractal()) * fractal();
    const double per_result = 2 * depth * cores() / (cube_peak() * efficiency);
    const double per_edge = cycles(depth * item_bytes(work_.dtype) * bank_conflicts() / c_.matmul_feed_bytes_per_cycle);
    // For less than a fractal of rows, the library has narrow tiles only for narrow matrices.
    const bool wide =
        work_.kind == Kind::matmul && p.weight_bits >= 16 && p.rows < fractal() && p.columns >= kWideMatrix;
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

  struct ProductFigures {
    double startup_us;
    double efficiency;
    double bandwidth;
    double exposed;
    double reread;
  };

  // An expert's matrix is stored by rows, so a tile's pieces lie further apart the wider it is.
  double wide_rows() const {
    const double stride = std::min(1.0, work_.product.columns * item_bytes(work_.dtype) / kBankStride);
    return 1 + c_.grouped_stride * stride * stride;
  }

  ProductFigures product_figures() const {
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
  double bank_conflicts() const {
    if (work_.product.weight_bits < 16 || work_.product.rows < fractal()) return 1;
    const auto stride = static_cast<std::int64_t>(work_.product.depth) * item_bytes(work_.dtype);
    const double alignment = std::min(1.0, static_cast<double>(stride & -stride) / kBankStride);
    return 1 + c_.matmul_conflict * alignment * alignment;
  }

  Price matmul() const {
    const Product& p = work_.product;
    const ProductFigures figures = product_figures();
    // Cores that start on the same weights at once each fetch them; later tiles find them in L2.
    const double reads = 1 + figures.reread * (std::min(row_tiles(kRowTile), c_.reread_tiles) - 1);
    Price price{.startup = (figures.startup_us + c_.matmul_ramp_us * std::min(1.0, p.rows / kRowTile)) * kMicro,
                .cube = tiled(figures.efficiency),
                .memory = memory(figures.bandwidth, 1, reads)};
    // The vector cores scale int32 results, and widen weights that are narrower than the arithmetic.
    const int bits = 8 * item_bytes(work_.dtype);
    if (bits == 8) price.vector = cycles(p.count * p.rows * p.columns * c_.dequantise_cycles / chip_.vector_cores);
    if (p.weight_bits < bits) price.vector += 2 * p.count * p.depth * p.columns / chip_.vector_fp16_ops;
    // Waiting for weights stalls the cube more than its own results and inputs do, which are buffered twice.
    const double cold_share = work_.cold_bytes / std::max(1.0, work_.memory_bytes);
    const double exposed = figures.exposed * cold_share + c_.warm_exposed * (1 - cold_share);
    price.seconds =
        price.startup + overlapped(overlapped(price.cube, price.vector, c_.dequantise_exposed), price.memory, exposed);
    return price;
  }

  Price other_cube() const {
    Price price{.startup = c_.matmul_startup_us * kMicro,
                .cube = work_.cube_flops / (cube_peak() * kOtherCubeEfficiency),
                .vector = vector_arithmetic(),
                .memory = memory(c_.matmul_bandwidth)};
    price.seconds = price.startup + overlapped(std::max(price.cube, price.vector), price.memory, c_.matmul_exposed);
    return price;
  }

  double flops_per_pair() const {
    const Scores& s = work_.scores;
    return work_.cube_flops / std::max(1.0, s.sequences * s.heads * s.queries * s.visible_keys);
  }

  Price attention() const {
    const Scores& s = work_.scores;
    const double rows = std::min(kQueryTile, std::ceil(s.queries / fractal()) * fractal());
    const double keys = s.visible_keys + kQueryTile / 2;  // tiles on an edge of the mask are computed whole
    const double task =
        rows * keys * flops_per_pair() * cores() / (cube_peak() * c_.attention_efficiency) +
        cycles(c_.attention_tile_cycles + c_.attention_fill_cycles * std::min(1.0, keys / c_.attention_fill_keys));
    const double tasks = s.sequences * s.heads * std::ceil(s.queries / kQueryTile);
    Price price{.startup = kAttentionStartupSeconds,
                .cube = std::max(1.0, tasks / cores()) * task,
                .memory = memory(c_.attention_bandwidth),
                .call = c_.attention_call_us * kMicro};
    price.seconds = price.startup + overlapped(price.cube, price.memory, c_.attention_exposed);
    return price;
  }

  // A task takes all queries that share a key head. Long caches are split, so every core has work.
  Price decode() const {
    const Scores& s = work_.scores;
    const double rows = s.queries * s.heads / s.key_heads;
    const double tasks = s.sequences * s.key_heads;
    const double padded_flops = tasks * std::ceil(rows / fractal()) * fractal() * s.visible_keys * flops_per_pair();
    Price price{.startup = kAttentionStartupSeconds,
                .cube = std::max(1.0, tasks / cores()) * cycles(c_.decode_task_cycles + c_.decode_row_cycles * rows) +
                        padded_flops / (cube_peak() * c_.decode_efficiency),
                .memory = memory(rows > 1 ? c_.decode_grouped_bandwidth : c_.decode_bandwidth, c_.decode_l2_bandwidth),
                .call = c_.decode_call_us * kMicro};
    price.seconds = price.startup + overlapped(price.cube, price.memory, c_.decode_exposed);
    return price;
  }

  const Work& work_;
  const Chip& chip_;
  const Constants& c_;
};

Price kernel(const Work& work, const Chip& chip, const Constants& constants) {
  Price price = chip.flat ? flat(work, chip) : Fitted(work, chip, constants).price();
  const bool is_backed = chip.generation->is_measured && !chip.flat && !work.is_guess;
  price.error = std::max(is_backed ? 0 : kUnbackedError, typical_error(work.kind));
  if (work.host_bytes == 0 && work.traffic.ranks == 0) return price;

  const double busy = price.seconds - price.startup;
  if (work.kind == Kind::collective) price.startup = chip.collective_startup_seconds;
  price.link = work.host_bytes / chip.host_bytes_per_second + link_seconds(work.traffic, chip);
  price.seconds = price.startup + std::max(busy, price.link);
  price.error = kUnbackedError;
  return price;
}

}  // namespace

Price analytic(const Work& work, const Chip& chip, const Constants& constants) {
  if (work.cycles > 0) return {.seconds = work.cycles / chip.clock_hz};
  if (const double seconds = work.schedule.seconds; seconds > 0) {
    return {.seconds = seconds, .corrected = work.schedule.is_calibrated ? seconds : 0, .error = kUnbackedError};
  }
  if (work.on_ai_cpu) {
    const double startup = chip.generation->ai_cpu_startup_seconds;
    const double arithmetic = work.elements * chip.generation->ai_cpu_element_seconds;
    return {.seconds = startup + arithmetic, .startup = startup, .vector = arithmetic, .error = kUnbackedError};
  }
  Price total;
  if (is_layer(work.kind)) {
    for (const Work& part : kernels_of(work)) total.add(kernel(part, chip, constants));
    if (!chip.flat) total.error = typical_error(work.kind);
    if (!chip.flat && work.kind == Kind::expert_mlp) total.call = constants.expert_call_us * kMicro;
  } else {
    total = kernel(work, chip, constants);
  }
  if (work.benchmark_copies == 0) total.call = 0;
  total.set_doubt(
      {total.error, 1 / (1 + total.error), 1 + 2 * total.error, chip.generation->is_measured && !chip.flat});
  return total;
}

}  // namespace foothill
