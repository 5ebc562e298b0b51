#include "llm/layout.h"

#include <algorithm>

namespace foothill {
namespace {

std::string divides(const char* flag, Count parts, Count whole, const char* what) {
  return std::string(flag) + " " + std::to_string(parts) + " does not divide " + std::to_string(whole) + " " + what;
}

// Only devices that would hold the same cache can split it.
std::string context_misfit(const Architecture& model, const Layout& layout) {
  if (layout.tp % layout.dcp != 0 && (layout.dcp % layout.pcp != 0 || layout.tp % layout.dcp_in_group() != 0)) {
    return divides("--dcp", layout.dcp, layout.tp, "tensor-parallel devices");
  }
  if (layout.dcp == layout.pcp) return "";
  for (const Layers& layers : model.stack) {
    const Mixer& mixer = layers.mixer;
    const Count copies = std::max<Count>(1, layout.tp / mixer.key_heads);
    if (mixer.form == Mixer::Form::softmax && copies % layout.dcp_in_group() != 0) {
      return divides("--dcp", layout.dcp, copies, "(the devices that hold each key-value head)");
    }
  }
  return "";
}

}  // namespace

std::string misfit(const Architecture& model, const Layout& layout) {
  if (std::min({layout.tp, layout.dp, layout.ep, layout.pp, layout.dcp, layout.pcp}) < 1) {
    return "parallel sizes start at 1";
  }
  if (layout.pp > model.layers()) {
    return "--pp " + std::to_string(layout.pp) + " is more than the " + std::to_string(model.layers()) + " layers";
  }
  for (const Layers& layers : model.stack) {
    const Mixer& mixer = layers.mixer;
    if (mixer.heads % layout.tp != 0) return divides("--tp", layout.tp, mixer.heads, "attention heads");
    if (mixer.key_heads % layout.tp != 0 && layout.tp % mixer.key_heads != 0) {
      return divides("--tp", layout.tp, mixer.key_heads, "key-value heads, nor is it a multiple of them");
    }
  }
  if (std::string reason = context_misfit(model, layout); !reason.empty()) return reason;
  if (layout.ep == 1) return "";
  if (model.experts() == 0) return "--ep " + std::to_string(layout.ep) + " needs experts, and the model has none";
  if (const Count held = model.experts() + layout.redundant_experts; held % layout.ep != 0) {
    return divides("--ep", layout.ep, held, "experts");
  }
  if (layout.stage_devices() % layout.ep != 0) {
    return divides("--ep", layout.ep, layout.stage_devices(), "devices of a stage (tp x dp)");
  }
  return "";
}

}  // namespace foothill
