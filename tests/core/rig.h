#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <set>
#include <vector>

#include "machine/shared_machine.h"

namespace foothill {

inline Settings settings_for_tests(const Chip& chip = chips().at(2)) {
  Settings settings;
  settings.costs = CostModel(chip);
  settings.trace_limit = 100;
  return settings;
}

inline Operand operand(Use use, const Block& block, const Footprint& footprint) {
  Operand made;
  made.use = use;
  made.footprint = footprint;
  made.shape = {footprint.bytes() / 4};
  made.allocation = block.allocation;
  return made;
}

inline Operand whole(Use use, const Block& block) { return operand(use, block, {block.start, block.requested_bytes}); }

inline Launch launch_of(Machine& machine, Stream stream, std::vector<Operand> operands) {
  return {.op = &machine.catalog.define("aten::add", "", {}), .stream = stream, .operands = std::move(operands)};
}

inline std::uint64_t race_count(const Machine& machine) {
  std::uint64_t total = 0;
  for (const Finding& finding : machine.findings.all())
    total += finding.rule->effect == Effect::race ? finding.count : 0;
  return total;
}

inline std::vector<std::string_view> kinds_found(const Machine& machine) {
  std::vector<std::string_view> kinds;
  for (const Finding& finding : machine.findings.all()) kinds.push_back(finding.rule->id);
  return kinds;
}

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  // From 0 to sides - 1.
  int operator()(std::size_t sides) { return static_cast<int>(engine_() % sides); }

 private:
  std::mt19937_64 engine_;
};

// A strided view of up to three dimensions, which may overlap itself, and its bytes worked out the slow way.
struct RandomView {
  RandomView(Dice& dice, Address base) : start(base + 4 * std::int64_t{dice(24)}) {
    for (int dim = dice(4); dim > 0; --dim) {
      sizes.push_back(1 + dice(5));
      strides.push_back(dice(3) == 0 ? 1 : dice(13));
    }
  }

  Footprint footprint() const { return {start, 4, sizes, strides}; }

  std::set<Address> words() const {
    std::set<Address> all{start};
    for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
      for (const Address word : std::set(all)) {
        for (std::int64_t index = 1; index < sizes[dim]; ++index) all.insert(word + 4 * index * strides[dim]);
      }
    }
    return all;
  }

  Address start;
  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> strides;
};

inline bool share_any(const std::set<Address>& a, const std::set<Address>& b) {
  return std::any_of(a.begin(), a.end(), [&](Address word) { return b.contains(word); });
}

}  // namespace foothill
