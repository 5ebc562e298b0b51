#include "llm/deployment.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "cost/links.h"
#include "ops/layers.h"

namespace foothill {
namespace {

// The stack with layers of one mixer taken together, whatever their MLPs, so that it is priced once.
std::vector<Layers> by_mixer(const Architecture& model) {
  std::vector<Layers> found;
  for (const Layers& layers : model.stack) {
    const auto alike = std::ranges::find(found, layers.mixer, &Layers::mixer);
    if (alike == found.end()) {
      found.push_back(layers);
    } else {
      alike->count += layers.count;
    }
  }
  return found;
}

}  // namespace

Deployment::Deployment(Architecture architecture, Layout layout, CostModel costs)
    : model_(std::move(architecture)), mixers_(by_mixer(model_)), layout_(layout), costs_(std::move(costs)) {
  if (const std::string reason = misfit(model_, layout_); !reason.empty()) throw std::invalid_argument(reason);
}

void Deployment::emit_tokens(const Step& step, Count tokens) const {
  if (tokens <= 0) return;
  step.entry(tokens);
  for (const Layers& layers : mixers_) step.mix(layers, tokens);
  for (const Layers& layers : model_.stack) step.tokens(layers, tokens);
}

void Deployment::emit_step(const Step& step, std::span<const Span> spans, Count sampled) const {
  Count tokens = 0;
  for (const Span& span : spans) {
    tokens += span.sequences * span.new_tokens;
    for (const Layers& layers : mixers_) step.attention(layers, span);
  }
  emit_tokens(step, tokens);
  step.head(sampled, layout_.sampling);
}

void Deployment::emit_draft(const Step& step, const Span& span) const {
  Layers one = model_.draft;
  one.count = 1;
  const Count tokens = std::max<Count>(1, span.sequences * span.new_tokens);
  step.mix(one, tokens);
  step.tokens(one, tokens);
  step.attention(one, span);
  step.head(span.sequences, Sampling::greedy);
}

template <typename Emit>
std::vector<PricedWork> Deployment::listed(Emit emit) const {
  std::vector<PricedWork> found;
  emit(Step(model_, layout_, [&](Part part, const Work& work, double times) {
    found.push_back({part, work, costs_.price(work), times});
  }));
  return found;
}

template <typename Emit>
double Deployment::seconds_of(Emit emit) const {
  double seconds = 0;
  emit(Step(model_, layout_,
            [&](Part, const Work& work, double times) { seconds += times * costs_.price(work).seconds; }));
  return seconds;
}

double Deployment::token_seconds(Count tokens) const {
  return seconds_of([&](const Step& step) { emit_tokens(step, tokens); });
}

double Deployment::head_seconds(Count sampled) const {
  return seconds_of([&](const Step& step) { step.head(sampled, layout_.sampling); });
}

double Deployment::attention_seconds(const Span& span) const {
  return seconds_of([&](const Step& step) {
    for (const Layers& layers : mixers_) step.attention(layers, span);
  });
}

double Deployment::step_seconds(std::span<const Span> spans, Count sampled) const {
  return seconds_of([&](const Step& step) { emit_step(step, spans, sampled); });
}

std::vector<PricedWork> Deployment::step_kernels(std::span<const Span> spans, Count sampled) const {
  return listed([&](const Step& step) { emit_step(step, spans, sampled); });
}

double Deployment::draft_seconds(const Span& span) const {
  return seconds_of([&](const Step& step) { emit_draft(step, span); });
}

std::vector<PricedWork> Deployment::draft_kernels(const Span& span) const {
  return listed([&](const Step& step) { emit_draft(step, span); });
}

double Deployment::transfer_seconds(double bytes) const {
  return chip().collective_startup_seconds + transfer({Collective::send, bytes, 2}, network_link(chip())).seconds;
}

Count Deployment::launches_per_step() const {
  double launches = 0;
  const auto sink = [&](Part, const Work& work, double times) {
    launches += times * static_cast<double>(is_layer(work.kind) ? kernels_of(work).size() : 1);
  };
  emit_step(Step(model_, layout_, sink), std::array{Span{}}, 1);
  return std::llround(launches);
}

Deployment Deployment::tower(std::size_t index) const {
  const Architecture& tower = model_.towers.at(index);
  Layout split;
  split.tp = layout_.tp_of(&PartTp::vision);
  return {tower, misfit(tower, split).empty() ? split : Layout{}, costs_};
}

// The hidden state and the residual, and the most that any one kernel reads and writes besides its weights.
double Deployment::activation_bytes(Count tokens) const {
  double widest = 0;
  const auto sink = [&](Part, const Work& work, double) {
    const double routed = 2 * work.routed_rows * (2 * work.product.depth + work.product.columns);
    widest = std::max({widest, work.memory_bytes - work.cold_bytes, routed});
  };
  emit_tokens(Step(model_, layout_, sink), tokens);
  return 4 * static_cast<double>(tokens * model_.streams * model_.hidden) / layout_.pcp + widest;
}

}  // namespace foothill
