#include "llm/layout.h"

namespace foothill {

std::string misfit(const Architecture& model, const Layout& layout) {
  const auto divides = [](const char* flag, Count parts, Count whole, const char* what) {
    return std::string(flag) + " " + std::to_string(parts) + " does not divide " + std::to_string(whole) + " " + what;
  };
  if (layout.tp < 1 || layout.dp < 1 || layout.ep < 1 || layout.pp < 1) return "parallel sizes start at 1";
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
  if (layout.ep == 1) return "";
  if (model.experts() == 0) return "--ep " + std::to_string(layout.ep) + " needs experts, and the model has none";
  if (model.experts() % layout.ep != 0) return divides("--ep", layout.ep, model.experts(), "experts");
  if (layout.tp * layout.dp % layout.ep != 0) {
    return divides("--ep", layout.ep, Count{layout.tp} * layout.dp, "devices of a stage (tp x dp)");
  }
  return "";
}

}  // namespace foothill
