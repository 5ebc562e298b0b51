#include "backend/dispatch/rehearsal.h"

#include <mutex>
#include <unordered_map>

#include "backend/dispatch/compute.h"
#include "backend/runtime/inner_key.h"

namespace foothill {
namespace {

using torch::jit::Stack;

bool is_operand(const at::Tensor& tensor) { return !tensor.unsafeGetTensorImpl()->is_wrapped_number(); }

template <typename Value>
void append(std::string& key, const Value& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

// All that the shape of a result can depend on.
void append_signature(std::string& key, const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor& tensor = value.toTensor();
    key += {'t', static_cast<char>(tensor.scalar_type()), static_cast<char>(tensor.dim()), is_operand(tensor),
            tensor.is_conj()};
    for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) append(key, std::array{tensor.size(dim), tensor.stride(dim)});
  } else if (value.isList()) {
    key += '[';
    for (const c10::IValue& item : value.toListRef()) append_signature(key, item);
    key += ']';
  } else if (value.isInt()) {
    append(key += 'i', value.toInt());
  } else if (value.isDouble()) {
    append(key += 'd', value.toDouble());
  } else if (value.isBool()) {
    key += value.toBool() ? 'y' : 'n';
  } else if (value.isNone() || value.isTensor() || value.isGenerator()) {
    key += '-';
  } else {
    key += c10::str('"', value, '"');
  }
}

}  // namespace

at::Tensor empty_twin(const at::Tensor& model, c10::Device device) {
  at::Tensor twin = at::empty_strided(model.sizes(), model.strides(), at::TensorOptions(model.dtype()).device(device));
  twin._set_conj(model.is_conj());
  return twin;
}

Rehearsal rehearse(const Plan& plan, Stack stack, c10::DeviceType stage, bool (*replaces)(const at::Tensor&)) {
  Rehearsal rehearsal;
  for (std::size_t position = 0; position < stack.size(); ++position) {
    map_tensors(stack[position], [&](const at::Tensor& tensor) {
      if (!replaces(tensor)) return tensor;
      at::Tensor stand_in = stage == c10::kMeta ? empty_twin(tensor, stage) : at::zeros(tensor.sizes(), tensor.dtype());
      if (plan.arguments[position].use != Use::read) rehearsal.written.push_back(stand_in);
      return stand_in;
    });
  }
  if (stage == c10::kMeta) {
    if (plan.generator >= 0) stack[plan.generator] = c10::IValue();
    if (plan.device >= 0) stack[plan.device] = c10::Device(c10::kMeta);
    const NoSkipping plainly;
    plan.handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::Meta), &stack);
  } else {
    compute(plan, stack);
  }
  rehearsal.results = std::move(stack);
  return rehearsal;
}

std::shared_ptr<const Rehearsal> cached_rehearsal(const Plan& plan, const Stack& stack) {
  // A scalar that differs in every step, such as a learning rate, would otherwise fill the host.
  constexpr std::size_t kMostSignatures = 1 << 15;
  using Cache = std::unordered_map<std::string, std::shared_ptr<const Rehearsal>>;
  static auto* cache = new Cache;
  static std::mutex mutex;

  std::string key;
  append(key, plan.op->id);
  append(key, c10::get_default_dtype_as_scalartype());
  for (const c10::IValue& value : stack) append_signature(key, value);
  {
    const std::lock_guard lock(mutex);
    if (const auto known = cache->find(key); known != cache->end()) return known->second;
  }
  std::shared_ptr<const Rehearsal> rehearsal;
  try {
    rehearsal = std::make_shared<Rehearsal>(rehearse(plan, stack, c10::kMeta, is_operand));
  } catch (const std::exception&) {
    rehearsal = nullptr;  // the real kernel may yet do, or else words the error best
  }
  Cache dropped;  // after the lock, since freeing a tensor may take the GIL
  const std::lock_guard lock(mutex);
  if (cache->size() >= kMostSignatures) cache->swap(dropped);
  cache->try_emplace(std::move(key), rehearsal);
  return rehearsal;
}

Stack perform(const Rehearsal& rehearsal, const Plan& plan, const Stack& arguments,
              const std::function<at::Tensor(const at::Tensor&)>& make) {
  std::vector<at::Tensor> written;
  each_written(plan, arguments, [&](const at::Tensor& argument) {
    const at::Tensor& stand_in = rehearsal.written.at(written.size());
    if (stand_in.sizes() != argument.sizes()) argument.resize_(stand_in.sizes());
    written.push_back(argument);
  });
  Stack results = rehearsal.results;
  for (c10::IValue& result : results) {
    map_tensors(result, [&](const at::Tensor& model) {
      for (std::size_t index = 0; index < written.size(); ++index) {
        if (rehearsal.written[index].is_same(model)) return written[index];
      }
      return make(model);
    });
  }
  return results;
}

}  // namespace foothill
