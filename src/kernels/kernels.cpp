#include "kernels/kernels.h"

#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

namespace foothill {

namespace avx512 {
extern const Kernels kKernels;
}
namespace avx512bw {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace portable {
extern const Kernels kKernels;
}

std::span<const Kernels* const> available_kernels() {
  static const std::vector<const Kernels*> available = [] {
    std::vector<const Kernels*> found;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni"))
        found.push_back(&avx512::kKernels);
      found.push_back(&avx512bw::kKernels);
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) found.push_back(&avx2::kKernels);
#endif
    found.push_back(&portable::kKernels);
    return found;
  }();
  return available;
}

const Kernels& kernels() {
  static const Kernels* const chosen = [] {
    const char* wanted = std::getenv("FOOTHILL_ISA");
    std::string names;
    for (const Kernels* candidate : available_kernels()) {
      if (wanted == nullptr || *wanted == '\0' || candidate->name == wanted) return candidate;
      names.append(" ").append(candidate->name);
    }
    throw std::invalid_argument("FOOTHILL_ISA=" + std::string(wanted) + ": this CPU can run only" + names);
  }();
  return *chosen;
}

}  // namespace foothill
