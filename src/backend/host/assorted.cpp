// Operators whose CPU kernel is missing, lacks a dtype, or would draw from the CPU's generator.
#include "backend/host/substitute.h"
#include "backend/runtime/generator.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

using at::Scalar;
using at::ScalarType;
using at::Tensor;

std::tuple<Tensor, Tensor> dropout(const Tensor& input, double probability, std::optional<bool> train) {
  if (!train.value_or(true)) return {input.clone(), at::ones_like(input, at::kBool)};
  const double kept = 1 - probability;
  const Tensor mask = at::empty_like(input, at::kBool).bernoulli_(kept, draw(std::nullopt, kernel_device()));
  return {input.mul(mask).mul_(kept == 0 ? 0 : 1 / kept), mask};
}

Tensor histogram(const Tensor& input, std::int64_t bins, const Scalar& low, const Scalar& high) {
  return at::histc(input.is_floating_point() ? widen(input) : input.to(at::kDouble), bins, low, high)
      .to(input.scalar_type());
}

Tensor mm_as(const Tensor& left, const Tensor& right, ScalarType type) {
  return at::mm(widen(left), widen(right)).to(type);
}

Tensor bmm_as(const Tensor& left, const Tensor& right, ScalarType type) {
  return at::bmm(widen(left), widen(right)).to(type);
}

Tensor addmm_as(const Tensor& bias, const Tensor& left, const Tensor& right, ScalarType type, const Scalar& beta,
                const Scalar& alpha) {
  return at::addmm(widen(bias), widen(left), widen(right), beta, alpha).to(type);
}

Tensor baddbmm_as(const Tensor& bias, const Tensor& left, const Tensor& right, ScalarType type, const Scalar& beta,
                  const Scalar& alpha) {
  return at::baddbmm(widen(bias), widen(left), widen(right), beta, alpha).to(type);
}

// Copy-on-write would share one block between two allocations.
Tensor clone_now(const Tensor& input) { return input.clone(); }

}  // namespace

TORCH_LIBRARY_FRAGMENT(foothill_host, library) {
  library.def("native_dropout", TORCH_FN(dropout));
  library.def("histc", TORCH_FN(histogram));
  library.def("mm.dtype", TORCH_FN(mm_as));
  library.def("bmm.dtype", TORCH_FN(bmm_as));
  library.def("addmm.dtype", TORCH_FN(addmm_as));
  library.def("baddbmm.dtype", TORCH_FN(baddbmm_as));
  library.def("_lazy_clone", TORCH_FN(clone_now));
}

}  // namespace foothill
