// Composite operators that must be seen whole, before they fall apart.
#include "backend/dispatch/requests.h"
#include "backend/dispatch/vet.h"
#include "backend/runtime/tensors.h"

namespace foothill {
namespace {

bool fused_attention_fits(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                          const at::Tensor& mask, bool is_causal) {
  const at::Context& context = at::globalContext();
  if (!context.userEnabledOverrideableSDP() && !context.userEnabledFlashSDP() &&
      !context.userEnabledMemEfficientSDP()) {
    return false;
  }
  for (const at::Tensor* tensor : {&query, &key, &value}) {
    if (tensor->dim() != 4 || tensor->is_nested() || tensor->sym_numel() == 0 ||
        !(tensor->scalar_type() == at::kFloat || tensor->scalar_type() == at::kHalf ||
          tensor->scalar_type() == at::kBFloat16) ||
        tensor->scalar_type() != query.scalar_type() || tensor->sym_size(0) != query.sym_size(0)) {
      return false;
    }
  }
  // It groups the heads with or without enable_gqa.
  const bool heads = key.sym_size(1) == value.sym_size(1) && query.sym_size(1) % key.sym_size(1) == 0;
  if (!heads || query.sym_size(3) != key.sym_size(3) || key.sym_size(2) != value.sym_size(2)) return false;
  return !mask.defined() || (!is_causal && mask.dim() >= 2 && mask.dim() <= 4 && mask.scalar_type() == at::kBool);
}

// PyTorch would first turn a boolean mask into a float one, in launches that the device does not make.
at::Tensor attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                     const std::optional<at::Tensor>& mask, double dropout, bool is_causal, std::optional<double> scale,
                     bool enable_gqa) {
  if (query.dim() == 3 && key.dim() == 3 && value.dim() == 3 && !query.is_nested() && (!mask || mask->dim() <= 3)) {
    return attention(query.unsqueeze(0), key.unsqueeze(0), value.unsqueeze(0), mask, dropout, is_causal, scale,
                     enable_gqa)
        .squeeze(0);
  }
  if (!fused_attention_fits(query, key, value, mask.value_or(at::Tensor()), is_causal)) {
    if (mask && mask->defined() && mask->is_floating_point()) {
      if (mask->dtype() != query.dtype()) {
        note_rule("attention-mask-dtype", "aten::scaled_dot_product_attention",
                  c10::str("attn_mask is ", name(dtype_of(mask->scalar_type())), " and the query ",
                           name(dtype_of(query.scalar_type()))));
      }
      note_rule("unfused-attention", "aten::scaled_dot_product_attention");
    }
    return at::native::scaled_dot_product_attention(query, key, value, mask, dropout, is_causal, scale, enable_gqa);
  }
  return std::get<0>(
      at::_scaled_dot_product_fused_attention_overrideable(query, key, value, mask, dropout, is_causal, false, scale));
}

at::Tensor matmul(const at::Tensor& left, const at::Tensor& right) {
  constexpr std::int64_t kListedDims = 6;
  if (std::max(left.dim(), right.dim()) > kListedDims) note_rule("matmul-dims", "aten::matmul");
  static const Support support = support_of("aten::matmul");
  vet_first_tensor("aten::matmul", support, left);
  if (is_half_with_float(left.scalar_type(), right.scalar_type()))
    return at::native::matmul(left.to(at::kFloat), right.to(at::kFloat)).to(left.scalar_type());
  return at::native::matmul(left, right);
}

void limited(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  for (const Check& check : plan_for(handle).checks) note_rule(check.rule->id, handle.schema().name());
  with_inner_casts(handle, stack);
}

// The device has one kernel for it, so its own dtypes count, and not those of the steps that it takes here.
class Whole final : public c10::OperatorKernel {
 public:
  explicit Whole(const char* overload) : name_(std::string("aten::") + overload), support_(support_of(name_)) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet /*keys*/, torch::jit::Stack* stack) {
    vet_first_tensor(name_, support_, torch::jit::peek(*stack, 0, handle.schema().arguments().size()).toTensor());
    with_inner_casts(handle, stack);
  }

 private:
  std::string name_;
  Support support_;
};

// It takes complex64, though normal_ does not.
void draw_normal(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const InnerCall inner;
  handle.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, *stack);
}

void register_composites(torch::Library& library) {
  for (const char* name : {"cdist", "fft_fftshift", "fft_ifftshift", "fill_diagonal_", "inverse", "isclose", "isfinite",
                           "kl_div", "l1_loss", "linalg_cholesky", "repeat_interleave.self_Tensor",
                           "repeat_interleave.self_int", "slogdet", "stft"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Whole>(name)));
  }
  library.impl("scaled_dot_product_attention", TORCH_FN(attention));
  library.impl("matmul", TORCH_FN(matmul));
  library.impl("nanquantile", torch::CppFunction::makeFromBoxedFunction<&limited>());
  library.impl("nanquantile.scalar", torch::CppFunction::makeFromBoxedFunction<&limited>());
}

// The CPU's kernel would turn a padded batch into a nested tensor, which the device does not have.
// nn.TransformerEncoder asks this first, and on a no keeps the batch dense.
bool can_nest(const at::Tensor& /*batch*/, const at::Tensor& /*mask*/) { return false; }

}  // namespace

// Inference mode skips the autograd key, so both are needed.
TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) { register_composites(library); }

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  register_composites(library);
  for (const char* name : {"randn", "randn.generator"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&draw_normal>());
  library.impl("_nested_tensor_from_mask_left_aligned", TORCH_FN(can_nest));
}

}  // namespace foothill
