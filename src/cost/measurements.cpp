#include "cost/measurements.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "cost/analytic.h"
#include "cost/links.h"
#include "launch/launch.h"
#include "ops/layers.h"

namespace foothill {
namespace {

// Distances are in doublings of a size. A correction holds in full up to the first, and fades out by the second.
constexpr double kNear = 2.5;
constexpr double kFar = 3.5;
constexpr double kAnalyticDistance = 1.5;
constexpr double kSame = 1e-9;
constexpr std::size_t kNeighbours = 12;
constexpr double kOutlier = 0.05;  // a ratio further than this from the others' counts less

constexpr Doubt kRepeated{0.025, 0.9, 1.1};  // between the medians of one shape on two ranks of a published run
constexpr std::size_t kMostChecked = 200;
constexpr double kAnalyticChecks = 4;  // the analytic doubt has the say of so many samples that were left out

Point sizes_of(const Work& work, const Chip& chip) {
  const Product& p = work.product;
  const Scores& s = work.scores;
  if (is_product(work.kind)) return {p.count, p.rows, p.depth, p.columns};
  // Windows that overlap make the same product from fewer bytes.
  if (work.kind == Kind::convolution)
    return {p.count, p.rows, p.depth, p.columns, work.memory_bytes / std::max(1.0, p.count * p.rows * p.columns)};
  if (is_attention(work.kind)) {
    const double pairs = s.sequences * s.heads * s.queries * s.visible_keys;
    return {s.sequences, s.heads, s.key_heads, s.queries, s.visible_keys, work.cube_flops / std::max(1.0, pairs)};
  }
  if (work.kind == Kind::collective) {
    // A group within a server says nothing of one of the same size that is spread over more.
    const int packed = spread_of({.ranks = work.traffic.ranks}, chip).servers;
    const double scatter = spread_of(work.traffic, chip).servers / std::max(1.0, 1.0 * packed);
    return {work.traffic.bytes, std::pow(work.traffic.ranks, 2), std::pow(scatter, 4)};
  }
  if (work.kind == Kind::tile) return {work.elements, work.distinct_bytes};
  const double each = 1 / std::max(1.0, work.elements);
  const Sweep& sweep = work.sweep;
  const bool by_rows = sweep.rows > 0 && (sweep.whole_rows || (fitted_constants().*sweep.pace).row_cycles > 0);
  return {work.elements, work.memory_bytes * each, work.cube_flops * each, work.host_bytes * each,
          by_rows ? std::sqrt(work.elements / sweep.rows) : 1};
}

Point point_of(const Work& work, const Chip& chip) {
  Point point = sizes_of(work, chip);
  for (double& size : point) size = std::log2(std::max(size, 1.0 / 16));
  // The experts of another batch say little about these, and another model's less.
  if (work.kind == Kind::expert_mlp) point[0] *= 1.5, point[1] *= 1.5, point[2] *= 4, point[3] *= 4;
  // Queries and keys grow together in a prefill, which should count as one step away.
  if (work.kind == Kind::attention) point[3] *= 0.7, point[4] *= 0.7;
  // How many queries share a key head hardly changes a decode.
  if (work.kind == Kind::decode_attention) point[1] *= 0.4, point[2] *= 0.7;
  return point;
}

double trust_in(const Work& work) { return 1 / (1 + std::pow(chance_in(work) / kOutlier, 4)); }

// Placed so that this share of further values is expected below it, which for a few is their least or greatest.
double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const double place = std::clamp(share * (count + 1) - 1, 0.0, count - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
}

Doubt between(const Doubt& from, const Doubt& to, double share) {
  const auto ratio = [&](double one, double other) { return one * std::pow(other / one, share); };
  return {std::lerp(from.error, to.error, share), ratio(from.low, to.low), ratio(from.high, to.high)};
}

}  // namespace

double chance_in(const Work& work) {
  const Product& p = work.product;
  if (work.kind != Kind::expert_mlp || p.count <= 0) return 0;
  const double idle = std::exp(-2 * (p.rows - 1));  // about the chance that an expert gets no token
  return std::sqrt(std::max(0.0, idle * (1 - idle * p.count * p.rows / work.routed_rows) / p.count));
}

Measurements::Key Measurements::key_of(const Work& work) {
  if (work.kind == Kind::collective) return {work.kind, "", 0, static_cast<int>(work.traffic.collective), nullptr};
  if (work.kind == Kind::tile) return {work.kind, std::string(work.op), 0, 0, nullptr};
  const bool by_shape = (is_product(work.kind) || is_attention(work.kind)) && work.traffic.ranks == 0;
  const int variant = work.gradients + 4 * static_cast<int>(work.scores.kernel);
  return {work.kind, std::string(by_shape ? "" : base_name(work.op)), item_bytes(work.dtype),
          is_product(work.kind) ? work.product.weight_bits : variant,
          is_cube(work.kind) ? nullptr : &(fitted_constants().*work.sweep.pace)};
}

Measurements::Measurements(std::span<const Measurement> measurements, const Chip& chip, const Constants& constants,
                           bool exact) {
  std::map<Key, std::map<Point, std::vector<Sample>>> seen;
  for (const auto& [work, seconds] : measurements) {
    const Price plain = analytic(work, chip, constants);
    const double ratio = seconds / (plain.seconds + plain.call);
    seen[key_of(work)][point_of(work, chip)].push_back({std::log(ratio), exact ? ratio * plain.seconds : 0,
                                                        trust_in(work), work.benchmark_copies > 0 && !work.has_call});
    for (const Work& kernel : is_layer(work.kind) ? kernels_of(work) : std::vector<Work>()) {
      if (is_product(kernel.kind))
        seen[key_of(kernel)][point_of(kernel, chip)].push_back({std::log(ratio), 0, trust_in(work), false});
    }
  }
  for (auto& [key, shapes] : seen) {
    Group& group = groups_[key];
    std::vector<Point> points;
    for (auto& [point, samples] : shapes) {
      // A kernel's own timing beats a share of a layer's.
      const auto timed = [](const Sample& sample) { return sample.seconds > 0; };
      if (std::ranges::any_of(samples, timed)) std::erase_if(samples, std::not_fn(timed));
      std::ranges::sort(samples, {}, &Sample::log_ratio);
      const Sample &low = samples[(samples.size() - 1) / 2], &high = samples[samples.size() / 2];
      points.push_back(point);
      group.samples.push_back(
          {(low.log_ratio + high.log_ratio) / 2, std::sqrt(low.seconds * high.seconds), low.trust, low.is_warm});
    }
    group.shapes = Neighbours(std::move(points));
    group.cross_validate();
  }
}

// A mean weighted by nearness, in which one stray timing cannot pull the result far.
std::optional<double> Measurements::Group::log_ratio(std::span<const Neighbour> near) const {
  if (near.empty()) return std::nullopt;
  double centre = 0;
  for (int round = 0; round < 6; ++round) {
    double sum = 0;
    // The analytic time has the say of one more neighbour.
    double weights = 1 / std::pow(kAnalyticDistance, 4) / (round > 0 ? std::max(kOutlier, std::abs(centre)) : 1);
    for (const auto& [squared_distance, index] : near) {
      double weight = samples[index].trust / std::pow(squared_distance + kSame, 2);
      if (round > 0) weight /= std::max(kOutlier, std::abs(samples[index].log_ratio - centre));
      sum += weight * samples[index].log_ratio;
      weights += weight;
    }
    centre = sum / weights;
  }
  return centre * std::min(1.0, (kFar - std::sqrt(near.front().squared_distance)) / (kFar - kNear));
}

void Measurements::Group::cross_validate() {
  std::vector<double> ratios, errors, distances;
  for (std::size_t index = 0; index < samples.size(); index += 1 + samples.size() / kMostChecked) {
    const std::vector<Neighbour> near = shapes.nearest(shapes.points()[index], kNeighbours + 1, kFar);
    if (const auto guess = log_ratio(std::span(near).subspan(1))) {
      ratios.push_back(std::exp(samples[index].log_ratio - *guess));
      errors.push_back(std::abs(1 / ratios.back() - 1));
      distances.push_back(std::sqrt(near[1].squared_distance));
    }
  }
  if (errors.empty()) return;
  doubt = {std::max(kRepeated.error, quantile(errors, 0.5)), std::min(kRepeated.low, quantile(ratios, 0.1)),
           std::max(kRepeated.high, quantile(ratios, 0.9))};
  checks = static_cast<double>(errors.size());
  spacing = std::min(kNear, quantile(distances, 0.5));
}

// What was found holds as far from a sample as those left out were, and fades beyond.
Doubt Measurements::Group::doubt_at(double distance, const Doubt& analytic) const {
  const double nearness = std::min(1.0, (kFar - distance) / (kFar - spacing));
  return between(analytic, doubt, nearness * checks / (checks + kAnalyticChecks));
}

Price Measurements::correct(const Work& work, const Price& analytic, const Chip& chip) const {
  const auto entry = groups_.find(key_of(work));
  if (entry == groups_.end()) return analytic;
  const Group& group = entry->second;
  const std::vector<Neighbour> near = group.shapes.nearest(point_of(work, chip), kNeighbours, kFar);
  if (near.empty() || analytic.seconds <= 0) return analytic;

  const Sample& nearest = group.samples[near.front().index];
  const bool exact = near.front().squared_distance < kSame * kSame && nearest.seconds > 0;
  // A profile has no schedule to take a ratio to, so its time holds for those very sizes alone.
  if (work.kind == Kind::tile && !exact) return analytic;
  const double ratio = std::exp(exact ? nearest.log_ratio : *group.log_ratio(near));
  Price price;
  price.add(analytic, exact && !nearest.is_warm ? nearest.seconds / analytic.seconds : ratio);
  price.call = analytic.call * ratio;
  price.measured = exact ? price.seconds : 0;
  price.corrected = price.seconds - price.measured;
  const Doubt usual{analytic.error, analytic.low / analytic.seconds, analytic.high / analytic.seconds};
  const Doubt found = exact ? kRepeated : group.doubt_at(std::sqrt(near.front().squared_distance), usual);
  price.set_doubt(between(usual, found, trust_in(work)));
  return price;
}

}  // namespace foothill
