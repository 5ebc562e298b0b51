#include "backend/ops/triton.h"

#include <ATen/Parallel.h>

#include "backend/dispatch/capture.h"
#include "backend/dispatch/describe.h"
#include "backend/host/simd.h"
#include "backend/ops/triton_marks.h"
#include "backend/runtime/allocator.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"
#include "backend/runtime/site.h"
#include "backend/runtime/skipped_reads.h"
#include "ops/table.h"
#include "triton/kernel.h"

namespace foothill {
namespace {

// All the variants of a kernel share a line's site, and the first words that were found for it. The machine's lock
// guards them.
struct KernelLine {
  Site site = kNoSite;
  std::map<std::string_view, std::string> details;  // by rule
};

KernelLine& kernel_line(Machine& locked, const triton::Program& program, int line) {
  static auto* lines = new std::map<std::pair<std::string, int>, KernelLine>;
  const auto& [file, number] = program.lines[line];
  KernelLine& found = (*lines)[{file, number}];
  if (found.site == kNoSite) found.site = locked.catalog.add({kNoSite, file, number, program.name});
  return found;
}

std::optional<Footprint> storage_at(Address address) {
  const auto locked = machine().lock();
  const Block* block = locked->memory.find(address);
  return block != nullptr ? std::optional(Footprint(block->start, block->requested_bytes)) : std::nullopt;
}

// An engine's kernels count tokens beside those that they copy. The counts steer it, so they go on where the tokens
// were skipped.
bool keeps_books(const Launch& launch) {
  const auto is_count = [](const Operand& operand) {
    return is_integer(operand.dtype) && item_bytes(operand.dtype) > 1;
  };
  const auto is_cheap = [&](const Operand& operand) {
    return is_count(operand) || (!is_large(operand) && (!operand.writes() || operand.dtype == DType::boolean));
  };
  return std::ranges::all_of(launch.operands, is_cheap) &&
         std::ranges::any_of(launch.operands,
                             [](const Operand& operand) { return operand.writes() && !is_large(operand); });
}

triton::Request triton_request(const TritonOperator::Grid& grid, std::span<const triton::Argument> arguments) {
  return {grid, arguments, storage_at, {in_parallel, at::get_num_threads()}};
}

}  // namespace

TritonOperator::TritonOperator(std::shared_ptr<triton::Kernel> kernel, Tell tell)
    : kernel_(std::move(kernel)), tell_(std::move(tell)) {
  const triton::Program& program = kernel_->program();
  const std::string name = "npu::triton_" + program.name;
  op_ = &machine()->catalog.define(name, name + "(" + c10::Join(", ", program.parameters) + ")", program.parameters,
                                   &row_of(name));
}

std::vector<triton::Argument> TritonOperator::arguments_of(const std::vector<Given>& given) const {
  const triton::Program& program = kernel_->program();
  TORCH_CHECK_VALUE(given.size() == program.parameters.size(), program.name, " takes ", program.parameters.size(),
                    " arguments");
  std::vector<triton::Argument> arguments(given.size());
  for (std::size_t id = 0; id < given.size(); ++id) {
    triton::Argument& argument = arguments[id];
    if (const auto* tensor = std::get_if<at::Tensor>(&given[id])) {
      const c10::Storage& storage = tensor->storage();
      const Address start = address_of(storage.data());
      // Inside another operator's launch, the device's tensors appear as the CPU's.
      const bool is_reached =
          on_npu(*tensor) || (tensor->is_cpu() && (kernel_device() >= 0 || machine()->pinned.find(start)));
      TORCH_CHECK_VALUE(is_reached, "Pointer argument (at ", id, ") cannot be accessed from Triton (cpu tensor?): `",
                        program.parameters[id], "` of ", program.name, " is on ", tensor->device());
      TORCH_CHECK_VALUE(start != 0 || tensor->numel() == 0, "`", program.parameters[id], "` of ", program.name,
                        " has no memory of its own, as a DTensor or a freed parameter has none");
      argument.integer = start + tensor->storage_offset() * tensor->element_size();
      argument.storage = {start, start == 0 ? 0 : static_cast<std::int64_t>(storage.nbytes())};
    } else if (const auto* integer = std::get_if<std::int64_t>(&given[id])) {
      argument = {*integer, static_cast<double>(*integer)};
    } else {
      argument.real = std::get<double>(given[id]);
    }
  }
  return arguments;
}

triton::Outcome TritonOperator::attempt(const triton::Request& request) const {
  try {
    return kernel_->launch(request);
  } catch (const triton::Stopped& stopped) {
    tell_("", stopped.line, stopped.what());
    throw;
  }
}

void TritonOperator::launch(const Grid& grid, const std::vector<Given>& given) {
  std::vector<triton::Argument> arguments = arguments_of(given);
  if (grid[0] * grid[1] * grid[2] == 0) return;
  if (kernel_device() >= 0) {
    triton::Request request = triton_request(grid, arguments);
    request.has_values = !skips_values();
    return note(attempt(request));
  }
  initialize();
  const Origin origin = here();
  Launch launch{
      .op = op_, .stream = current_stream(-1), .site = origin.site, .backward = origin.backward, .pass = origin.pass};
  launch.operands.reserve(given.size());
  for (int id = 0; id < std::ssize(given); ++id) {
    const auto* tensor = std::get_if<at::Tensor>(&given[id]);
    const bool reads = kernel_->reads(id);
    if (tensor == nullptr || arguments[id].storage.empty() || (!reads && !kernel_->writes(id))) continue;
    if (on_npu(*tensor) && tensor->device().index() != launch.stream.device) {
      const std::string detail = c10::str("`", kernel_->program().parameters[id], "` is on ", tensor->device(),
                                          ", and the current device is ", launch.stream.device);
      machine()->note(rule("triton-other-device"), op_->name, launch.site, detail);
    }
    add_operand(launch, *tensor, id, !kernel_->writes(id) ? Use::read : reads ? Use::update : Use::write);
  }
  issue(launch, [self = shared_from_this(), grid, arguments = std::move(arguments)](Launch& issued) {
    self->run(issued, grid, arguments);
  });
}

std::pair<double, std::vector<int>> TritonOperator::rehearse(const Grid& grid, const std::vector<Given>& given) const {
  std::vector<triton::Argument> arguments = arguments_of(given);
  for (int id = 0; id < std::ssize(given); ++id) {
    const auto* tensor = std::get_if<at::Tensor>(&given[id]);
    if (tensor == nullptr || !kernel_->is_steered_by(id)) continue;
    // A graph's own tensors hold nothing yet.
    const bool is_unfilled =
        on_npu(*tensor) && capturing(current_stream(-1)) && allocation_of(tensor->storage().data_ptr()).in_graph;
    const Content content = is_unfilled ? Content::zeros : skips_values() ? content_of(*tensor) : Content::known;
    if (is_absent(content)) arguments[id].assumed = content == Content::ones ? 1 : 0;
  }
  triton::Request request = triton_request(grid, arguments);
  request.has_values = false;
  request.keeps_trail = true;
  triton::Outcome outcome = attempt(request);
  return {outcome.schedule.seconds, std::move(outcome.updated)};
}

std::optional<Content> TritonOperator::assume(const Launch& launch, std::vector<triton::Argument>& arguments) const {
  Content worst = Content::known;
  for (const Operand& operand : launch.operands) {
    if (operand.position == kResult) continue;
    const Content content = operand.use != Use::write || is_large(operand) ? content_of(operand) : Content::known;
    worst = std::max(worst, content);
    if (is_absent(content)) arguments[operand.position].assumed = content == Content::ones ? 1 : 0;
  }
  if (!is_absent(worst)) return worst;
  return keeps_books(launch) ? std::optional(Content::invented) : std::nullopt;
}

void TritonOperator::run(Launch& launch, const Grid& grid, std::vector<triton::Argument> arguments) {
  const bool skips = skips_values();
  const std::optional<Content> computed = skips ? assume(launch, arguments) : Content::known;
  triton::Request request = triton_request(grid, arguments);
  request.has_values = computed.has_value();
  request.keeps_trail = machine().checking() || (skips && computed);
  request.keeps_undo = may_read_unwritten(launch);
  const triton::Outcome outcome = attempt(request);
  launch.measures.schedule = outcome.schedule;
  if (request.keeps_trail) {
    launch.touched.emplace();
    const auto locked = machine().lock();
    for (const auto& [footprint, picks, writes] : outcome.touches)
      locked->touch(launch, footprint, picks, writes ? Use::write : Use::read);
  }
  if (request.keeps_undo) follow_unwritten(launch, *kernel_, request, outcome.undo);
  if (skips) computed ? set_written(launch, *computed) : skip_writes(launch);
  for (const int line : outcome.assumed_lines) {
    const Site site = kernel_line(*machine().lock(), kernel_->program(), line).site;
    note_skipped_read({}, site);
  }
  // Where made-up values have chosen the addresses, they prove nothing.
  if (outcome.assumed_lines.empty() && computed != Content::invented) note(outcome);
}

void TritonOperator::note(const triton::Outcome& outcome) {
  for (const triton::Fault& fault : outcome.faults) {
    bool is_new = false;
    {
      const auto locked = machine().lock();
      KernelLine& line = kernel_line(*locked, kernel_->program(), fault.line);
      const auto known = line.details.try_emplace(fault.rule, fault.detail);
      is_new = known.second;
      locked->note(rule(fault.rule), "", line.site, known.first->second);
    }
    if (is_new && !machine().checking()) tell_(fault.rule, fault.line, fault.detail);
  }
}

}  // namespace foothill
