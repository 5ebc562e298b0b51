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

constexpr double kRepeatError = 0.02;  // between two timings of one shape in the published measurements
constexpr double kUncheckedError = 0.1;
constexpr std::size_t kMostChecked = 200;

Point sizes_of(const Work& work, const Chip& chip) {
  const Product& p = work.product;
  const Scores& s = work.scores;
  if (is_product(work.kind)) return {p.count, p.rows, p.depth, p.columns};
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
  const double each = 1 / std::max(1.0, work.elements);
  return {work.elements, work.memory_bytes * each, work.cube_flops * each, work.host_bytes * each};
}

Point point_of(const Work& work, const Chip& chip) {
  Point point = sizes_of(work, chip);
  for (double& size : point) size = std::log2(std::max(size, 1.0 / 16));
  // Another model's experts say little about these.
  if (work.kind == Kind::expert_mlp) point[2] *= 2, point[3] *= 2;
  // Queries and keys grow together in a prefill, which should count as one step away.
  if (work.kind == Kind::attention) point[3] *= 0.7, point[4] *= 0.7;
  // How many queries share a key head hardly changes a decode.
  if (work.kind == Kind::decode_attention) point[1] *= 0.4, point[2] *= 0.7;
  return point;
}

// A few tokens reach this device's experts by the luck of the routing, which the timing does not record.
double trust_in(const Work& work) {
  if (work.kind != Kind::expert_mlp) return 1;
  const Product& p = work.product;
  const double idle = std::exp(-2 * (p.rows - 1));  // about the chance that an expert gets no token
  const double variance = idle * (1 - idle * p.count * p.rows / work.routed_rows) / p.count;
  return 1 / (1 + std::pow(variance / (kOutlier * kOutlier), 2));
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

}  // namespace

Measurements::Key Measurements::key_of(const Work& work) {
  if (work.kind == Kind::collective) return {work.kind, "", 0, static_cast<int>(work.traffic.collective)};
  const bool by_shape = (is_product(work.kind) || is_attention(work.kind)) && work.traffic.ranks == 0;
  return {work.kind, std::string(by_shape ? "" : base_name(work.op)), item_bytes(work.dtype),
          is_product(work.kind) ? work.product.weight_bits : 0};
}

Measurements::Measurements(std::span<const Measurement> measurements, const Chip& chip, const Constants& constants,
                           bool exact) {
  std::map<Key, std::map<Point, std::vector<Sample>>> seen;
  for (const auto& [work, seconds] : measurements) {
    const Price plain = analytic(work, chip, constants);
    const double ratio = seconds / (plain.seconds + plain.call);
    seen[key_of(work)][point_of(work, chip)].push_back(
        {std::log(ratio), exact ? ratio * plain.seconds : 0, trust_in(work)});
    for (const Work& kernel : is_layer(work.kind) ? kernels_of(work) : std::vector<Work>()) {
      if (is_product(kernel.kind))
        seen[key_of(kernel)][point_of(kernel, chip)].push_back({std::log(ratio), 0, trust_in(work)});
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
      group.samples.push_back({(low.log_ratio + high.log_ratio) / 2, std::sqrt(low.seconds * high.seconds), low.trust});
    }
    group.shapes = Neighbours(std::move(points));
    group.error = group.cross_validate();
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

double Measurements::Group::cross_validate() const {
  std::vector<double> errors;
  for (std::size_t index = 0; index < samples.size(); index += 1 + samples.size() / kMostChecked) {
    const std::vector<Neighbour> near = shapes.nearest(shapes.points()[index], kNeighbours + 1, kFar);
    if (const auto guess = log_ratio(std::span(near).subspan(1))) {
      errors.push_back(std::abs(std::exp(*guess - samples[index].log_ratio) - 1));
    }
  }
  return errors.size() < 5 ? kUncheckedError : std::max(kRepeatError, median(std::move(errors)));
}

Price Measurements::correct(const Work& work, const Price& analytic, const Chip& chip) const {
  const auto found = groups_.find(key_of(work));
  if (found == groups_.end()) return analytic;
  const Group& group = found->second;
  const std::vector<Neighbour> near = group.shapes.nearest(point_of(work, chip), kNeighbours, kFar);
  if (near.empty() || analytic.seconds <= 0) return analytic;

  const Sample& nearest = group.samples[near.front().index];
  const bool exact = near.front().squared_distance < kSame * kSame && nearest.seconds > 0;
  const double ratio = std::exp(exact ? nearest.log_ratio : *group.log_ratio(near));
  Price price;
  price.add(analytic, exact ? nearest.seconds / analytic.seconds : ratio);
  price.call = analytic.call * ratio;
  (exact ? price.measured : price.corrected) = price.seconds;
  const double error = exact ? kRepeatError : group.error;
  price.set_doubt({error, 1 - 2 * error, 1 + 2 * error});
  return price;
}

}  // namespace foothill
