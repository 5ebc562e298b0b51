#include "backend/skipping/skip.h"

#include "backend/dispatch/rehearsal.h"
#include "backend/runtime/contents.h"
#include "backend/skipping/invent.h"

namespace foothill {
namespace {

using at::Tensor;
using torch::jit::Stack;

// Up to here, integers that come of skipped values are worked out from zeros. Beyond, they are zeros.
constexpr std::int64_t kMostInventedFrom = 1 << 20;
// More random flags or narrow integers than this are a dropout mask or quantised weights.
constexpr std::int64_t kMostDrawn = 1 << 16;

bool is_integral(const Tensor& tensor) { return at::isIntegralType(tensor.scalar_type(), true); }

bool updates_first(const Plan& plan) { return !plan.arguments.empty() && plan.arguments[0].use == Use::update; }

struct Inputs {
  Content content = Content::known;  // the worst
  std::int64_t elements = 0;         // of the largest
  bool uniform = true;               // each is one value throughout
};

Inputs survey(const Plan& plan, const Stack& stack) {
  Inputs inputs;
  for (std::size_t position = 0; position < stack.size(); ++position) {
    if (plan.arguments[position].use == Use::write) continue;
    each_tensor(stack[position], [&](const Tensor& tensor) {
      const Content content = content_of(tensor);
      inputs.content = std::max(inputs.content, content);
      inputs.elements = std::max(inputs.elements, tensor.numel());
      inputs.uniform &= is_absent(content) || tensor.numel() == 1;
    });
  }
  return inputs;
}

struct Outputs {
  bool large = false;
  bool any_integers = false;
  // Of them all.
  bool integers = true;
  bool indices = true;
  bool flags = true;
  std::int64_t elements = 0;
};

Outputs survey(const Rehearsal& rehearsal) {
  Outputs outputs;
  const auto add = [&](const Tensor& tensor) {
    outputs.large |= is_large(tensor);
    outputs.any_integers |= is_integral(tensor);
    outputs.integers &= is_integral(tensor);
    outputs.flags &= tensor.scalar_type() == at::kBool;
    outputs.indices &= tensor.scalar_type() == at::kLong;
    outputs.elements = std::max(outputs.elements, tensor.numel());
  };
  for (const Tensor& tensor : rehearsal.written) add(tensor);
  for (const c10::IValue& result : rehearsal.results) each_tensor(result, add);
  return outputs;
}

// The shape-only kernel cannot count a mask, so it is given the indices that the mask stands for.
void replace_masks(c10::IValue& indices) {
  c10::List<std::optional<Tensor>> replaced;
  for (const c10::IValue& item : indices.toListRef()) {
    const auto index = item.toOptional<Tensor>();
    if (!index || !index->defined() || index->element_size() > 1 || index->dim() == 0) {
      replaced.push_back(index);
    } else {
      for (const Tensor& coordinates : readable(*index).nonzero().unbind(1)) replaced.push_back(coordinates);
    }
  }
  indices = std::move(replaced);
}

// Null where only the real kernel can tell the shapes.
std::shared_ptr<const Rehearsal> rehearsal_for(const Plan& plan, const Stack& stack) {
  if (plan.sync == Sync::always) return nullptr;
  if (plan.sync != Sync::with_mask || plan.mutates) return cached_rehearsal(plan, stack);
  Stack indexed = stack;
  replace_masks(indexed[1]);
  return cached_rehearsal(plan, indexed);
}

// Runs the real kernel, on what absent inputs are taken to be.
void compute_present(const Plan& plan, Stack& stack, Run run, Content inputs) {
  Stack own = stack;
  std::vector<Tensor> outputs;
  for (std::size_t position = 0; position < own.size(); ++position) {
    const Use use = plan.arguments[position].use;
    map_tensors(own[position], [&](const Tensor& tensor) {
      if (use == Use::read) return is_absent(inputs) ? readable(tensor) : tensor;
      if (use == Use::update && is_absent(content_of(tensor))) tensor.copy_(readable(tensor));
      return outputs.emplace_back(tensor);
    });
  }
  run(own);
  for (const c10::IValue& result : own) each_tensor(result, [&](const Tensor& tensor) { outputs.push_back(tensor); });
  for (const Tensor& output : outputs) {
    if (output.layout() != at::kStrided) continue;
    const bool kept = !is_large(output) && (!is_absent(inputs) || is_integral(output) || updates_first(plan));
    set_content(output, kept ? std::min(inputs, Content::invented) : Content::zeros);
  }
  stack = std::move(own);
}

// Leaves the results unwritten.
void skip(const Plan& plan, Stack& stack, const Rehearsal& rehearsal, Content content) {
  const Intercepting reserving;
  Stack results = perform(rehearsal, plan, stack, [&](const Tensor& model) {
    Tensor result = empty_twin(model, c10::kCPU);
    set_content(result, content);
    return result;
  });
  each_written(plan, stack, [&](const Tensor& tensor) { set_content(tensor, content); });
  for (std::size_t position = 0; position < stack.size(); ++position) {
    if (plan.arguments[position].statistic)
      each_tensor(stack[position], [&](const Tensor& tensor) { set_content(tensor, content); });
  }
  stack = std::move(results);
}

// What is made of uniform inputs is uniform, so one element tells. That keeps isfinite(x).all() true, and
// a large mask of ones from hiding everything.
Content probe(const Plan& plan, Stack stack, Run run) {
  for (std::size_t position = 0; position < stack.size(); ++position) {
    map_tensors(stack[position], [&](const Tensor& tensor) {
      if (!is_absent(content_of(tensor)) && plan.arguments[position].use == Use::read) return tensor;
      const std::vector<std::int64_t> ones(tensor.dim(), 1);
      return readable(tensor).as_strided(ones, ones).clone();
    });
  }
  run(stack);
  return stack.at(0).toTensor().item().toComplexDouble() == 1.0 ? Content::ones : Content::zeros;
}

void decide(const Plan& plan, Stack& stack, Run run) {
  const Inputs inputs = survey(plan, stack);
  // It can only be an assertion, which nothing invented may fail.
  if (inputs.content != Content::known && !plan.mutates && plan.handle.schema().returns().empty()) return stack.clear();
  const auto rehearsal = rehearsal_for(plan, stack);
  if (rehearsal == nullptr) return compute_present(plan, stack, run, inputs.content);

  const Outputs outputs = survey(*rehearsal);
  const bool absent = is_absent(inputs.content);
  if (const auto choice = choice_of(plan, stack); choice && is_absent(content_of(stack[0].toTensor()))) {
    skip(plan, stack, *rehearsal, Content::zeros);
    return invent(*choice, stack);
  }
  const bool modest = outputs.elements <= kMostInventedFrom && inputs.elements <= kMostInventedFrom;
  const bool noise = !outputs.integers || (!outputs.indices && outputs.elements > kMostDrawn);
  const bool arithmetic = (plan.multiplies && !outputs.integers) || (plan.generator >= 0 && noise);
  // State that has a counter, such as a loss scale, goes on. A factorisation's status would only say "singular".
  const bool steers = outputs.integers || (outputs.any_integers && updates_first(plan));
  if (!arithmetic && !outputs.large && (!absent || (steers && modest))) {
    try {
      return compute_present(plan, stack, run, inputs.content);
    } catch (const c10::Error&) {
      if (inputs.content == Content::known) throw;  // else it may be our doing, as with a division by 0
    }
  }
  const bool probes = plan.keeps_uniform && inputs.uniform && outputs.elements > 0 &&
                      (outputs.flags || inputs.content == Content::known || inputs.content == Content::ones);
  skip(plan, stack, *rehearsal, probes ? probe(plan, stack, run) : Content::zeros);
}

}  // namespace

void compute_or_skip(const Plan& plan, Stack& stack, Run run) {
  const NoSkipping plainly;
  decide(plan, stack, run);
}

}  // namespace foothill
