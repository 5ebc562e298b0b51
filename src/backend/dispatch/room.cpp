#include "backend/dispatch/room.h"

#include <numeric>

#include "backend/dispatch/compute.h"
#include "backend/dispatch/rehearsal.h"
#include "backend/runtime/allocator.h"

namespace foothill {
namespace {

using torch::jit::Stack;
using ByteCounts = std::vector<std::int64_t>;

// One element tells the dtypes. The shape-only kernels of these operators would load torch.compile, in a second.
ByteCounts elementwise_bytes(const Plan& plan, Stack stack) {
  std::vector<std::int64_t> shape;
  ByteCounts counts;
  try {
    for (c10::IValue& value : stack) {
      map_tensors(value, [&](const at::Tensor& tensor) {
        shape = at::infer_size(shape, tensor.sizes());
        return on_npu(tensor) ? at::ones(std::vector<std::int64_t>(tensor.dim(), 1), tensor.dtype()) : tensor;
      });
    }
    compute(plan, stack);
  } catch (const c10::Error&) {
    return counts;  // the real call words it best
  }
  for (const c10::IValue& result : stack) {
    each_tensor(result,
                [&](const at::Tensor& one) { counts.push_back(c10::multiply_integers(shape) * one.element_size()); });
  }
  return counts;
}

// None where the shapes depend on values.
ByteCounts rehearsed_bytes(const Plan& plan, const Stack& arguments) {
  const auto rehearsal = cached_rehearsal(plan, arguments);
  ByteCounts counts;
  if (!rehearsal) return counts;
  const std::vector<at::Tensor>& written = rehearsal->written;
  const auto need = [&](const at::Tensor& model) {
    counts.push_back(static_cast<std::int64_t>(std::min(model.nbytes(), model.storage().nbytes())));
  };
  std::size_t index = 0;
  each_written(plan, arguments, [&](const at::Tensor& argument) {
    const at::Tensor& stand_in = written.at(index++);
    if (stand_in.sizes() != argument.sizes() && stand_in.nbytes() > argument.storage().nbytes()) need(stand_in);
  });
  for (const c10::IValue& result : rehearsal->results) {
    each_tensor(result, [&](const at::Tensor& model) {
      const auto is_model = [&](const at::Tensor& stand_in) { return stand_in.is_same(model); };
      if (model.layout() == at::kStrided && std::ranges::none_of(written, is_model)) need(model);
    });
  }
  return counts;
}

}  // namespace

bool has_small_results(const Plan& plan, const Launch& launch) {
  if (!plan.elementwise) return false;
  double most = 1;
  for (const Operand& operand : launch.operands) most *= static_cast<double>(operand.shape.elements());
  return most < 1 << 20;
}

void check_results_fit(const Plan& plan, const Stack& arguments, int device) {
  const ByteCounts counts = plan.elementwise ? elementwise_bytes(plan, arguments) : rehearsed_bytes(plan, arguments);
  if (std::reduce(counts.begin(), counts.end()) <= bytes_left(device)) return;
  std::vector<c10::DataPtr> blocks(counts.size());
  std::ranges::transform(counts, blocks.begin(),
                         [&](std::int64_t bytes) { return allocate(request_for(bytes, device, kNoSite)); });
}

}  // namespace foothill
