#include "backend/dispatch/follow.h"

#include <cstring>

#include "backend/dispatch/describe.h"
#include "backend/dispatch/rehearsal.h"
#include "backend/runtime/device.h"

namespace foothill {
namespace {

using at::Tensor;
using torch::jit::Stack;

// Of aten's arguments. Any other tensor of integers says where or how many.
constexpr std::string_view kDataArguments =
    "self input src source value values tensors other tensor1 tensor2 mat1 mat2 batch1 batch2 vec elements "
    "test_elements sorted_sequence boundaries grad grad_output weight";

// As add_arguments() makes operands of them.
std::vector<Tensor> operand_tensors(const Stack& arguments) {
  std::vector<Tensor> found = tensors_in(arguments);
  std::erase_if(found, [](const Tensor& tensor) { return tensor.unsafeGetTensorImpl()->is_wrapped_number(); });
  return found;
}

bool is_wide_integer(DType dtype) { return is_integer(dtype) && item_bytes(dtype) >= 4; }

// Whether a result is made of many elements of an input.
bool combines(const OpRow& row) {
  using namespace formulas;
  return row.formula->kind != Kind::vector || row.formula == &kFourier || row.formula == &kFactorisation;
}

double marked_share(const Tensor& marks) {
  return marks.numel() == 0 ? 0 : marks.count_nonzero().item<double>() / static_cast<double>(marks.numel());
}

double total_bytes(const Runs& runs) {
  double total = 0;
  for (const Residue::Run& run : runs) total += static_cast<double>(run.bytes);
  return total;
}

// `marks` has a flag for each element of the runs.
void add_marked_runs(Residue& residue, const Operand& operand, const Runs& runs, const Tensor& marks) {
  const std::int64_t item = item_bytes(operand.dtype);
  const Address allocation = operand.allocation.id != 0 ? operand.allocation.start : operand.footprint.start();
  Runs& found = residue.parts.emplace_back(Residue::Part{allocation}).runs;
  const bool* next = marks.const_data_ptr<bool>();
  for (const auto& [start, bytes] : runs) {
    const bool* const first = next;
    const bool* const end = first + bytes / item;
    while ((next = std::find(next, end, true)) != end) {
      const bool* const from = std::exchange(next, std::find(next, end, false));
      found.push_back({start + (from - first) * item, (next - from) * item});
    }
  }
}

}  // namespace

std::vector<Tensor> tensors_in(const Stack& stack) {
  std::vector<Tensor> found;
  for (const c10::IValue& value : stack) each_tensor(value, [&](const Tensor& tensor) { found.push_back(tensor); });
  return found;
}

bool Follower::is_needed(const Launch& launch) {
  if (!machine().has_unwritten()) return false;
  const auto locked = machine().lock();
  return std::ranges::any_of(launch.operands, [&](const Operand& operand) {
    return operand.use != Use::write && locked->unwritten.share_of(operand) != Share::none;
  });
}

Follower::Follower(const Plan& plan, Launch& launch, const Stack& arguments) : plan_(plan), launch_(launch) {
  const KernelScope scope(launch.stream.device);
  try {
    add_picks(launch, plan, arguments);
  } catch (const c10::Error&) {
    is_over_ = true;  // bad arguments, which the kernel words best
  }
  survey(arguments);
  if (!plan.built_in) {
    // Another library's kernel may write what its schema calls an input, and must not run more often than it is called.
    const auto locked = machine().lock();
    for (const Input& input : inputs_) locked->unwritten.define(launch.operands[input.operand].footprint);
    is_over_ = true;
  }
  is_over_ = is_over_ || inputs_.empty();
  if (is_over_) return;
  // What was left in an index could make the kernel raise, in one run and not in the next.
  for (const Input& input : inputs_) {
    const Operand& operand = launch.operands[input.operand];
    if (!is_wide_integer(operand.dtype) || operand.writes() || (plan.native && !steers(operand))) continue;
    for (const auto& [start, bytes] : unwritten_runs(operand)) std::memset(pointer_to(start), 0, bytes);
  }
  is_over_ = report_steering();
  if (is_over_) return;

  const Formula* formula = plan.op->row->formula;
  if (plan.pointwise) {
    try {
      marks_ = pointwise_marks(arguments);
    } catch (const c10::Error&) {
      is_over_ = true;
    }
  } else if ((formula == &formulas::kMatmul || formula == &formulas::kConvolution) &&
             std::ranges::any_of(inputs_, [](const Input& input) { return input.share == Share::all; })) {
    marks_ = at::ones({}, at::kBool);
  } else {
    for (const Operand& operand : launch.operands) {
      if (operand.use == Use::update) trial_.before.emplace_back(runs_of(operand));
    }
  }
}

void Follower::survey(const Stack& arguments) {
  const std::vector<Tensor> tensors = operand_tensors(arguments);
  const bool ignores_first = plan_.op->row->formula == &formulas::kMatmul && launch_.attribute("beta", 1) == 0;
  std::vector<Input> found;
  {
    const auto locked = machine().lock();
    for (std::size_t index = ignores_first ? 1 : 0; index < tensors.size(); ++index) {
      const Operand& operand = launch_.operands[index];
      const Share share = operand.use == Use::write ? Share::none : locked->unwritten.share_of(operand);
      if (share != Share::none) found.push_back({index, tensors[index], share});
    }
  }
  inputs_ = std::move(found);
}

bool Follower::steers(const Operand& operand) const {
  const std::string& argument = plan_.op->arguments[operand.position];
  return argument == "indices" ||
         (!plan_.pointwise && is_wide_integer(operand.dtype) && !listed(kDataArguments, argument));
}

bool Follower::report_steering() {
  if (!plan_.native) return false;
  const bool downloads = launch_.operands[0].writes() && launch_.operands[0].place != Place::device;
  for (const Input& input : inputs_) {
    const Operand& operand = launch_.operands[input.operand];
    const bool only_selected_from = operand.position == 0 && plan_.position("mask") >= 0;
    if (downloads || (plan_.sync == Sync::always && !only_selected_from)) {
      report(input, input.share == Share::all ? "it reaches the host" : "part of the tensor reaches the host");
    } else if (steers(operand)) {
      report(input, "it is used as " + plan_.op->arguments[operand.position]);
    } else {
      continue;
    }
    return true;
  }
  return false;
}

Lineage Follower::lineage(const Input& input) const {
  return machine()->unwritten.lineage_of(launch_.operands[input.operand]);
}

void Follower::report(const Input& input, const std::string& detail) {
  const Finding finding = unwritten_use(lineage(input), launch_, detail);
  machine()->note(finding);
}

Tensor Follower::marks_at(int position) const {
  Tensor marks = at::zeros({}, at::kBool);
  for (const Input& input : inputs_) {
    if (position < 0 || launch_.operands[input.operand].position == position)
      marks = marks.logical_or(input.share == Share::all ? at::ones({}, at::kBool) : element_marks(input.tensor));
  }
  return marks;
}

Tensor Follower::pointwise_marks(const Stack& arguments) const {
  const std::string_view op = base_name(plan_.op->name);
  const auto value = [&](int position) {
    const c10::IValue& given = arguments[position];
    return given.isTensor() ? given.toTensor() : c10::scalar_to_tensor(given.toScalar());
  };
  if (op == "where") return marks_at(0) | at::where(value(0).ne(0), marks_at(1), marks_at(2));
  if (op == "masked_fill") return marks_at(1) | at::where(value(1).ne(0), marks_at(2), marks_at(0));
  if (listed("copy clone", op) && inputs_[0].share == Share::some && inputs_[0].tensor.dtype() == value(0).dtype())
    return byte_marks(inputs_[0].tensor);
  if (!listed("mul logical_and bitwise_and logical_or bitwise_or", op)) return marks_at(-1);

  // One side can decide these alone. But 0 times NaN is NaN.
  const auto through = [&](int side) {
    const Tensor own = value(side);
    const Tensor other = value(1 - side);
    const bool can_hide = op == "mul"          ? at::isIntegralType(own.scalar_type(), true)
                          : op == "bitwise_or" ? own.scalar_type() == at::kBool && other.scalar_type() == at::kBool
                                               : true;
    if (!can_hide) return marks_at(side);
    return marks_at(side) & (marks_at(1 - side) | (op.ends_with("or") ? other.eq(0) : other.ne(0)));
  };
  return through(0) | through(1);
}

// For an operator that will not run on poison, such as multinomial.
void Follower::follow_by_rows(const std::vector<Tensor>& outputs, Residue& residue) const {
  const Tensor& input = inputs_[0].tensor;
  for (const Tensor& output : outputs) {
    const bool by_rows = input.dim() > 1 && output.dim() > 0 && input.size(0) == output.size(0);
    std::vector<std::int64_t> column(output.dim(), 1);
    if (by_rows) column[0] = -1;
    add_marked(residue, output,
               by_rows ? element_marks(input).flatten(1).any(1).view(column) : at::ones({}, at::kBool));
  }
}

void Follower::follow_by_trial(const Stack& arguments, const std::vector<Tensor>& results, Residue& residue) {
  double most_given = 0;
  for (const Input& input : inputs_) {
    const Operand& operand = launch_.operands[input.operand];
    const Runs& runs =
        trial_.unwritten.emplace_back(Trial::Region{unwritten_runs(operand), input.tensor.scalar_type()}).runs;
    most_given = std::max(most_given, total_bytes(runs) / total_bytes(runs_of(operand)));
  }
  const std::vector<Tensor> tensors = operand_tensors(arguments);
  std::vector<const Operand*> written;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (!launch_.operands[index].writes()) continue;
    written.push_back(&launch_.operands[index]);
    trial_.written.push_back({runs_of(*written.back()), tensors[index].scalar_type()});
  }

  Differences differences;
  try {
    differences = try_poison(plan_, arguments, trial_, launch_.stream.device);
  } catch (const std::exception&) {
    for (const Input& input : inputs_) {
      const Operand& operand = launch_.operands[input.operand];
      if (is_wide_integer(operand.dtype))
        return report(input, "it is used as " + plan_.op->arguments[operand.position]);
    }
    return follow_by_rows(results, residue);
  }

  double most_made = 0;
  for (std::size_t index = 0; index < std::min(results.size(), differences.results.size()); ++index) {
    const Tensor& marks = differences.results[index];
    if (!marks.defined() || (marks.dim() > 0 && marks.numel() != results[index].numel())) continue;
    most_made = std::max(most_made, marked_share(marks));
    if (marks.any().item<bool>())
      add_marked(residue, results[index], marks.dim() > 0 ? marks.reshape(results[index].sizes()) : marks);
  }
  for (std::size_t index = 0; index < written.size(); ++index) {
    most_made = std::max(most_made, marked_share(differences.written[index]));
    add_marked_runs(residue, *written[index], trial_.written[index].runs, differences.written[index]);
  }
  if (!combines(*plan_.op->row) || most_made <= most_given * (1 + 1e-9)) return;
  // Rows that are spoiled may be padding, and be dropped. A whole result cannot be.
  if (most_made == 1) {
    report(inputs_[0], "it is combined with defined data");
    residue.parts.clear();
  } else if (residue.lineage.mixed == kNoSite) {
    residue.lineage.mixed = launch_.site;
  }
}

void Follower::finish(const Stack& arguments, const std::vector<Tensor>& results) {
  if (is_over_) return;
  const KernelScope scope(launch_.stream.device);
  if (!marks_.defined()) survey(arguments);  // the kernel has said what it really read
  if (inputs_.empty()) return;
  auto residue = std::make_shared<Residue>();
  residue->lineage = lineage(inputs_[0]);
  if (marks_.defined()) {
    for (const Tensor& result : results) {
      const bool fits = at::is_expandable_to(marks_.sizes(), result.sizes());
      if (fits || marks_.any().item<bool>()) add_marked(*residue, result, fits ? marks_ : at::ones({}, at::kBool));
    }
  } else {
    follow_by_trial(arguments, results, *residue);
  }
  launch_.residue = std::move(residue);
}

void add_left(Launch& launch, const KernelScope& scope, const std::vector<Tensor>& results) {
  auto residue = launch.residue ? std::make_shared<Residue>(*launch.residue) : std::make_shared<Residue>();
  if (std::ranges::all_of(residue->parts, [](const Residue::Part& part) { return part.runs.empty(); }))
    residue->lineage = {launch.site, launch.op};
  for (const auto& [index, marks] : scope.left) add_marked(*residue, results.at(index), marks);
  launch.residue = std::move(residue);
}

}  // namespace foothill
