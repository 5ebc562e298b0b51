#include "backend/dispatch/vet.h"

#include <cstdlib>

#include "backend/dispatch/requests.h"
#include "backend/runtime/device.h"
#include "backend/runtime/site.h"
#include "backend/runtime/tensors.h"

namespace foothill {
namespace {

void meet(Launch& launch, const Rule& met, std::string detail = {}) {
  const bool is_optimizer = met.detour == Detour::fallback && launch.op->row->formula == &formulas::kOptimizer;
  machine()->note({&met,
                   {{"at", launch.site}},
                   launch.op->name,
                   std::move(detail),
                   is_optimizer ? "drop fused=True from the optimizer" : ""});
  if (met.detour != Detour::none) launch.detour = met.detour;
  if (met.detour != Detour::fallback) return;
  const char* disabled = std::getenv("TORCH_NPU_FALLBACK_CPU_DISABLE");
  TORCH_CHECK(disabled == nullptr || std::string_view(disabled) != "1", "[", launch.op->name,
              "] would fall back to the CPU, which TORCH_NPU_FALLBACK_CPU_DISABLE=1 forbids");
}

void vet_dtype(std::string_view op, const Support& support, DType dtype) {
  if (!among(dtype, support.refused | support.unlisted) || is_inner_call()) return;
  // The vendor has derivatives of its own, which may do without the operator.
  // And the tables are those of A2 and A3.
  const bool is_sure = among(dtype, support.refused) && !in_backward() &&
                       holds_on(rule("kernel-dtype"), machine().settings().costs.chip());
  note_rule(is_sure ? "kernel-dtype" : "unlisted-dtype", op, c10::str("the input is ", name(dtype)));
}

std::string names_of(DTypes set) {
  std::vector<std::string_view> names;
  for (int number = 0; number < static_cast<int>(DType::other); ++number) {
    if (among(static_cast<DType>(number), set)) names.push_back(name(static_cast<DType>(number)));
  }
  return c10::Join(", ", names);
}

// vllm-ascend keeps each block of keys beside its block of values.
bool has_contiguous_pages(const Launch& launch, const at::Tensor& cache) {
  const bool is_paged = std::ranges::any_of(launch.operands, [&](const Operand& operand) {
    return operand.position != kResult && launch.op->arguments[operand.position] == "block_table";
  });
  return is_paged && cache.dim() > 1 && at::geometry_is_contiguous(cache.sizes().slice(1), cache.strides().slice(1));
}

void vet_argument(Launch& launch, const Demand& demand, const c10::IValue& value) {
  const std::string& argument = launch.op->arguments[demand.position];
  bool is_given = false;
  each_tensor(value, [&](const at::Tensor& tensor) {
    is_given = true;
    if (const DType dtype = dtype_of(tensor.scalar_type()); !among(dtype, demand.dtypes)) {
      meet(launch, rule("argument-dtype"),
           c10::str(argument, " is ", name(dtype), ", and not one of ", names_of(demand.dtypes)));
    }
    if (demand.strides == Strides::contiguous && has_contiguous_pages(launch, tensor)) return;
    if (demand.strides != Strides::any && !tensor.is_contiguous()) {
      meet(launch, rule(demand.strides == Strides::contiguous ? "attention-strides" : "unlisted-strides"),
           argument + " is not contiguous");
    }
  });
  if (demand.is_required && !is_given) meet(launch, rule("missing-argument"), argument + " is None");
}

bool has_unlike_indices(const Launch& launch) {
  const Operand* first = nullptr;
  for (const Operand& operand : launch.operands) {
    if (operand.position != 1 || item_bytes(operand.dtype) == 1) continue;
    if (first == nullptr) first = &operand;
    if (!std::ranges::equal(first->shape.sizes(), operand.shape.sizes())) return true;
  }
  return false;
}

}  // namespace

void vet(Launch& launch, const Plan& plan, Arguments arguments) {
  bool is_refused = false;
  for (const Check& check : plan.checks) {
    if (!check.fails(launch)) continue;
    meet(launch, *check.rule);
    is_refused |= check.rule->effect == Effect::refused;
  }
  if (!is_refused && !launch.operands.empty()) vet_dtype(launch.op->name, plan.support, launch.operands[0].dtype);
  if (plan.support.falls_back && !is_inner_call()) meet(launch, rule("cpu-fallback"));
  // In half precision the difference is within rounding.
  if (is_approximated(plan.adapter, arguments) && launch.operands[0].dtype == DType::float32 && !in_backward())
    meet(launch, rule("approximate-gelu"));
  for (const Demand& demand : plan.demands) vet_argument(launch, demand, arguments[demand.position]);
}

void vet_results(Launch& launch, const Plan& plan) {
  if (launch.detour != Detour::none) return;
  if (plan.by_list && has_unlike_indices(launch)) return meet(launch, rule("ai-cpu"), "the indices differ in shape");
  const Operand* output = plan.support.on_ai_cpu != 0 ? launch.output() : nullptr;
  if (output == nullptr) return;
  const bool tells_of_input =
      output->dtype == DType::boolean || plan.choosing != Choosing::none || plan.sync == Sync::always;
  const DType dtype = (tells_of_input ? launch.operands[0] : *output).dtype;
  if (!among(dtype, plan.support.on_ai_cpu)) return;
  if (dtype == DType::int64 && launch.attribute("exponent") == 2) return;  // a square has a kernel of its own
  meet(launch, rule("ai-cpu"), c10::str("it computes in ", name(dtype)));
}

void vet_first_tensor(std::string_view op, const Support& support, const at::Tensor& tensor) {
  vet_dtype(op, support, dtype_of(tensor.scalar_type()));
}

std::optional<at::MemoryFormat> heeded_format(std::optional<at::MemoryFormat> format) {
  const bool is_channels_last = format == at::MemoryFormat::ChannelsLast || format == at::MemoryFormat::ChannelsLast3d;
  return is_channels_last && program_is_asking() ? at::MemoryFormat::Contiguous : format;
}

std::optional<at::MemoryFormat> vet_memory_format(std::string_view op, const at::Tensor& source,
                                                  std::optional<at::MemoryFormat> format) {
  if (heeded_format(format) == format || (source.defined() && source.suggest_memory_format() == format)) return format;
  note_rule("channels-last", op);
  return at::MemoryFormat::Contiguous;
}

void note_rule(std::string_view id, std::string_view op, std::string detail, std::string remedy) {
  const Site site = here().site;
  machine()->note({&rule(id), {{"at", site}}, std::string(op), std::move(detail), std::move(remedy)});
}

}  // namespace foothill
