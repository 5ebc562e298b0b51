#include "backend/ops/tile.h"

#include <ATen/Parallel.h>

#include "backend/dispatch/capture.h"
#include "backend/dispatch/describe.h"
#include "backend/host/simd.h"
#include "backend/ops/tile_marks.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/device.h"
#include "backend/runtime/site.h"
#include "backend/runtime/skipped_reads.h"
#include "ops/table.h"
#include "tile/ir/mistake.h"
#include "tile/ir/ops.h"
#include "tile/ir/steering.h"
#include "tile/kernel.h"

namespace foothill {
namespace {

tile::Argument argument_of(const at::Tensor& tensor, const tile::Register& parameter, c10::Device device) {
  TORCH_CHECK_VALUE(tensor.device() == device, "`", parameter.name, "` is on ", tensor.device(),
                    ", but the first tensor is on ", device);
  TORCH_CHECK_VALUE(tensor.is_contiguous(), "`", parameter.name, "` is not contiguous: its shape is ", tensor.sizes(),
                    " and its strides are ", tensor.strides(), "; pass ", parameter.name, ".contiguous()");
  TORCH_CHECK_VALUE(tensor.dim() <= tile::kMaxRank && tensor.element_size() == item_bytes(parameter.item), "`",
                    parameter.name, "` is not of the type that the kernel was compiled for");
  tile::Argument argument{tensor.data_ptr()};
  for (const std::int64_t size : tensor.sizes()) argument.shape.push(size);
  if (tensor.dim() == 0) argument.shape.push(1);
  return argument;
}

tile::Threads threads() { return {in_parallel, at::get_num_threads()}; }

// How long the stream will still be busy once the host has handed this launch over.
double backlog(const Launch& launch, bool in_graph) {
  const auto locked = machine().lock();
  Timeline& timeline = locked->streams.timeline;
  const Time dispatch = in_graph ? Time{} : locked->streams.dispatch_time(launch);
  return std::max(0.0, to_seconds(timeline.ready(launch.stream) - timeline.now() - dispatch));
}

void add_touches(Launch& launch, std::span<const tile::Argument> arguments, const std::vector<tile::Touch>& touches) {
  launch.touched.emplace();
  const auto locked = machine().lock();
  for (const tile::Touch& touch : touches) {
    const Footprint run(address_of(arguments[touch.argument].data), touch.bytes);
    locked->touch(launch, run, touch.offsets, touch.writes ? Use::write : Use::read);
  }
}

}  // namespace

TileOperator::TileOperator(std::shared_ptr<tile::Kernel> kernel, Tell tell)
    : kernel_(std::move(kernel)), tell_(std::move(tell)), steering_lines_(tile::steering_lines(kernel_->program())) {
  const tile::Program& program = kernel_->program();
  std::vector<std::string> names;
  names.reserve(program.parameters);
  for (int id = 0; id < program.parameters; ++id) names.push_back(program.registers[id].name);
  const std::string name = "npu::tile_" + program.name;
  op_ = &machine()->catalog.define(name, name + "(" + c10::Join(", ", names) + ")", names, &row_of(name));
  tile::each_instruction(program, 0,
                         [&](const tile::Instruction& each) { has_scratch_ |= each.op->kind == tile::Kind::declare; });
}

bool TileOperator::launch(const std::vector<at::Tensor>& tensors) {
  const tile::Program& program = kernel_->program();
  TORCH_CHECK_VALUE(std::ssize(tensors) == program.parameters, program.name, " takes ", program.parameters, " tensors");
  const c10::Device device = tensors.empty() ? c10::Device(c10::kCPU) : tensors[0].device();
  TORCH_CHECK_VALUE(device.is_cpu() || device.type() == kNpu, "tensors must be on the npu or the CPU, not on ", device);
  std::vector<tile::Argument> arguments;
  arguments.reserve(tensors.size());
  for (int id = 0; id < program.parameters; ++id) {
    arguments.push_back(argument_of(tensors[id], program.registers[id], device));
    if (program.written[id] && !tensors[id].is_inference()) tensors[id].unsafeGetTensorImpl()->bump_version();
  }
  if (device.is_cpu()) {
    kernel_->launch(arguments, threads(), {});
    return kernel_->has_news();
  }

  initialize();
  const Origin origin = here();
  Launch launch{.op = op_,
                .stream = current_stream(device.index()),
                .site = origin.site,
                .backward = origin.backward,
                .pass = origin.pass};
  launch.operands.reserve(tensors.size());
  for (int id = 0; id < program.parameters; ++id) {
    if (program.written[id]) add_operand(launch, tensors[id], id, program.read[id] ? Use::update : Use::write);
    if (!program.written[id] && program.read[id]) add_operand(launch, tensors[id], id, Use::read);
  }
  std::map<int, at::Tensor> steering;
  for (const auto& [id, line] : steering_lines_) {
    if (skips_values()) steering[id] = at::from_blob(arguments[id].data, tensors[id].sizes(), tensors[id].dtype());
  }
  issue(launch, [self = shared_from_this(), arguments = std::move(arguments), steering = std::move(steering),
                 in_graph = capturing(launch.stream), tells = tell_ && runs_later(launch.stream)](Launch& issued) {
    try {
      self->run(issued, arguments, steering, in_graph);
    } catch (const tile::Mistake& mistake) {
      if (tells) self->tell_({{mistake.code, mistake.line.file, mistake.line.number, mistake.what()}});
      throw;
    }
    if (tells && self->kernel_->has_news()) self->tell_({});
  });
  return kernel_->has_news();
}

// Where values are skipped, `steering` has aliases of the arguments that run-time integers come from.
void TileOperator::run(Launch& launch, const std::vector<tile::Argument>& arguments,
                       const std::map<int, at::Tensor>& steering, bool in_graph) {
  std::vector<tile::Argument> given = arguments;
  std::vector<at::Tensor> assumed;
  for (const auto& [id, tensor] : steering) {
    if (content_of(tensor) == Content::known) continue;
    note_skipped_read({}, site_of(steering_lines_.at(id)));
    given[id].data = assumed.emplace_back(readable(tensor).contiguous()).data_ptr();
  }
  const TileMarks marks(kernel_->program(), launch, given, has_scratch_);
  const bool checking = machine().checking();
  const auto prediction = kernel_->launch(given, threads(), {in_graph, backlog(launch, in_graph)}, checking);
  const tile::Summary& summary = prediction.summary;
  launch.measures.schedule = {prediction.seconds(), summary.cube_flops, summary.vector_ops, summary.is_calibrated,
                              !steering_lines_.empty()};
  if (checking) add_touches(launch, arguments, prediction.touches);
  marks.finish(launch, prediction.touches, prediction.traces, [&](int line) { return site_of(line); });
  if (skips_values()) skip_writes(launch);
}

Site TileOperator::site_of(int line) {
  const auto locked = machine().lock();
  const auto [known, is_new] = sites_.try_emplace(line);
  const auto& [file, number] = kernel_->program().lines[line];
  if (is_new) known->second = locked->catalog.add({kNoSite, file, number});
  return known->second;
}

}  // namespace foothill
