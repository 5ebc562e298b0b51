#pragma once

#include "backend/dispatch/plan.h"
#include "backend/dispatch/values.h"

// What the device refuses, and what it runs elsewhere than on its AI cores.
namespace foothill {

// Tries the operator's rules on a launch that is about to run.
void vet(Launch& launch, const Plan& plan, Arguments arguments);
// The dtype of its arithmetic is known only from its results.
void vet_results(Launch& launch, const Plan& plan);
// For an operator that is no launch here.
void vet_first_tensor(std::string_view op, const Support& support, const at::Tensor& tensor);

// The device refuses channels_last. PyTorch itself asks for it whenever strides happen to look that
// way, which they do here and not there, so only a request that would change `source` is refused.
// `source` may be undefined. Gives the format to go on with, which is the one that the program has once it is mended.
[[nodiscard]] std::optional<at::MemoryFormat> vet_memory_format(std::string_view op, const at::Tensor& source,
                                                                std::optional<at::MemoryFormat> format);

// Notes that the current line breaks a rule. Throws if the device would refuse it.
void note_rule(std::string_view id, std::string_view op, std::string detail = {}, std::string remedy = {});

// For clone() and empty_like(), which ignore channels_last.
std::optional<at::MemoryFormat> heeded_format(std::optional<at::MemoryFormat> format);

}  // namespace foothill
