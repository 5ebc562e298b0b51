#include "backend/dispatch/describe.h"

#include "backend/runtime/allocator.h"
#include "backend/runtime/device.h"

namespace foothill {
namespace {

std::optional<double> attribute_of(const c10::IValue& value) {
  if (value.isBool()) return value.toBool() ? 1 : 0;
  if (value.isInt()) return static_cast<double>(value.toInt());
  if (value.isDouble()) return value.toDouble();
  if (!value.isList() || value.toListRef().empty()) return std::nullopt;
  const auto items = value.toListRef();
  if (!items[0].isBool() && !items[0].isInt()) return std::nullopt;
  double combined = items[0].isBool() ? 0 : 1;
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    combined = item->isBool() ? 2 * combined + (item->toBool() ? 1 : 0) : combined * static_cast<double>(item->toInt());
  }
  return combined;
}

std::int64_t run_of(const at::Tensor& tensor) {
  std::int64_t run = 1;
  for (std::int64_t dim = tensor.dim(); dim-- > 0;) {
    if (tensor.size(dim) == 1 || tensor.stride(dim) == 0) continue;
    if (tensor.stride(dim) != run) return run;
    run *= tensor.size(dim);
  }
  return 0;
}

// The elements of a tensor that some indices choose: a pattern, and the offsets it is repeated at.
class Selection {
 public:
  explicit Selection(const at::Tensor& tensor) : tensor_(tensor), sizes_(tensor.sizes().vec()) {}

  // Indices of different dimensions broadcast together.
  void choose(std::int64_t dim, const at::Tensor& index) {
    if (tensor_.dim() == 0) return;
    const at::Tensor term =
        index.to(at::kLong).remainder(tensor_.size(dim)).mul_(tensor_.stride(dim) * tensor_.element_size());
    offsets_ = offsets_.defined() ? offsets_ + term : term;
    sizes_[dim] = 1;
  }
  void keep(std::int64_t dim, std::int64_t count) { sizes_[dim] = count; }

  void apply(Operand& operand) const {
    if (!offsets_.defined()) return;
    const at::Tensor flat = offsets_.contiguous();
    const auto* first = flat.const_data_ptr<std::int64_t>();
    operand.picks = std::make_shared<std::vector<std::int64_t>>(first, first + flat.numel());
    operand.footprint = Footprint(operand.footprint.start(), static_cast<int>(tensor_.element_size()), sizes_,
                                  span_of(tensor_.strides()));
  }

 private:
  const at::Tensor& tensor_;
  std::vector<std::int64_t> sizes_;
  at::Tensor offsets_;
};

void choose_by_list(Selection& selection, c10::ArrayRef<c10::IValue> indices) {
  std::int64_t dim = 0;
  for (const c10::IValue& item : indices) {
    if (!item.isTensor() || !item.toTensor().defined()) {
      ++dim;
    } else if (const at::Tensor& index = item.toTensor(); index.element_size() > 1) {
      selection.choose(dim++, index);
    } else {
      for (const at::Tensor& coordinates : index.nonzero().unbind(1)) selection.choose(dim++, coordinates);
    }
  }
}

// An index expanded along a dimension picks whole rows there, which keeps the picks few.
void choose_per_element(Selection& selection, std::int64_t dim, at::Tensor index) {
  for (std::int64_t other = 0; other < index.dim(); ++other) {
    if (other == dim) continue;
    if (index.stride(other) == 0 || index.size(other) == 1) {
      selection.keep(other, index.size(other));
      index = index.narrow(other, 0, std::min<std::int64_t>(1, index.size(other)));
    } else {
      std::vector<std::int64_t> along(index.dim(), 1);
      along[other] = index.size(other);
      selection.choose(other, at::arange(index.size(other)).view(along));
    }
  }
  selection.choose(dim, index);
}

void choose_flat(Selection& selection, const at::Tensor& tensor, at::Tensor index) {
  for (std::int64_t dim = tensor.dim(); dim-- > 0;) {
    selection.choose(dim, index);
    index = index.div(tensor.size(dim), "floor");
  }
}

}  // namespace

void add_operand(Launch& launch, const at::Tensor& tensor, int position, Use use) {
  if (tensor.dim() > kMaxDims) machine()->note(rule("too-many-dims"), launch.op->name, launch.site);
  Operand& operand = launch.operands.emplace_back();
  operand.position = position;
  operand.use = use;
  operand.dtype = dtype_of(tensor.scalar_type());
  // Both this and the footprint are made in place: copying them was a twentieth of a small launch.
  if (tensor.dim() <= kMaxDims) {
    new (&operand.shape) Shape(span_of(tensor.sizes()));
  } else {
    operand.shape = {tensor.numel()};
  }
  operand.place = on_npu(tensor) ? Place::device : Place::host;
  if (!tensor.has_storage() || tensor.storage().data() == nullptr) {
    // As when FSDP has freed a parameter. The device would read garbage; here it would be a crash.
    TORCH_CHECK(!on_npu(tensor) || tensor.numel() == 0 || tensor._is_zerotensor(), "[", launch.op->name,
                "] The tensor has a non-zero number of elements, but its storage has been freed or not yet allocated");
    return;
  }

  const c10::DataPtr& data = tensor.storage().data_ptr();
  new (&operand.footprint) Footprint(footprint_of(tensor));
  if (!tensor.is_contiguous()) operand.run = run_of(tensor);
  if (on_npu(tensor)) {
    operand.allocation = allocation_of(data);
  } else if (const auto pinned = machine()->pinned.find(operand.footprint.start())) {
    operand.place = Place::pinned;
    operand.allocation = *pinned;
  }
}

void add_arguments(Launch& launch, const Plan& plan, Arguments arguments) {
  launch.operands.reserve(3);
  for (int position = 0; position < static_cast<int>(arguments.size()); ++position) {
    Use use = plan.arguments[position].use;
    if (plan.arguments[position].statistic) {
      const int training = plan.position("training");
      use = training < 0 || arguments[training].toBool() ? Use::update : Use::read;
    }
    each_tensor(arguments[position], [&](const at::Tensor& tensor) {
      if (!tensor.unsafeGetTensorImpl()->is_wrapped_number()) add_operand(launch, tensor, position, use);
    });
    if (const auto value = attribute_of(arguments[position])) launch.attributes.push_back({position, *value});
  }
}

Content content_of_indices(const Plan& plan, Arguments arguments) {
  const bool after_dim = plan.indexing == Indexing::along_dim || plan.indexing == Indexing::per_element;
  return worst_content(arguments.subspan(after_dim ? 2 : 1, 1));
}

Content worst_content(Arguments arguments) {
  Content worst = Content::known;
  for (const c10::IValue& value : arguments)
    each_tensor(value, [&](const at::Tensor& tensor) { worst = std::max(worst, content_of(tensor)); });
  return worst;
}

void add_picks(Launch& launch, const Plan& plan, Arguments arguments) {
  if (plan.indexing == Indexing::none || launch.operands.empty() || launch.operands[0].footprint.empty()) return;
  if (launch.operands[0].picks || arguments[0].toTensor().dim() > kMaxDims) return;
  if (skips_values() && is_absent(content_of_indices(plan, arguments))) return;
  const NoSkipping plainly;
  const at::Tensor& tensor = arguments[0].toTensor();
  const auto dim = [&] { return c10::maybe_wrap_dim(arguments[1].toInt(), tensor.dim()); };
  Selection selection(tensor);
  switch (plan.indexing) {
    case Indexing::by_list:
      choose_by_list(selection, arguments[1].toListRef());
      break;
    case Indexing::along_dim:
      selection.choose(dim(), arguments[2].toTensor());
      break;
    case Indexing::by_rows:
      selection.choose(0, arguments[1].toTensor());
      break;
    case Indexing::per_element:
      if (arguments[2].toTensor().dim() == tensor.dim()) choose_per_element(selection, dim(), arguments[2].toTensor());
      break;
    default:
      choose_flat(selection, tensor, arguments[1].toTensor());
  }
  selection.apply(launch.operands[0]);
}

}  // namespace foothill
