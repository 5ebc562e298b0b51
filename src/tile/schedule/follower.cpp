// Runs the control flow of a launch, and keeps track of the memory that each register names.
#include "tile/schedule/follower.h"

#include "tile/ir/rules.h"
#include "tile/schedule/collector.h"
#include "tile/schedule/stitcher.h"

namespace foothill::tile {
namespace {

constexpr Index kWhole = Tiling::kWhole;

// The axes under another shape, if that only gains or loses sizes of 1.
std::optional<Dims> axes_after_reshape(const Dims& axes, const Dims& from, const Dims& to) {
  Dims result = Dims::filled(to.rank, kWhole);
  int in = 0;
  for (int out = 0; out < to.rank; ++out) {
    if (to[out] == 1) continue;
    while (in < from.rank && from[in] == 1) ++in;
    if (in == from.rank || from[in] != to[out]) return std::nullopt;
    result[out] = axes[in++];
  }
  return result;
}

// Those of a dense tensor, from its start.
Footprint bytes_in(const Box& box, const Dims& shape, DType item) {
  const Box inside = box.within(Box::whole(shape));
  return footprint_of(0, inside.low, inside.sizes(), row_major_strides(shape), item);
}

class Follower {
 public:
  Follower(const Program& program, const Course& course, const RuntimeOptions& options, const Chip& chip,
           Claims* claims)
      : program_(program),
        claims_(claims),
        shapes_(course.shapes),
        loads_(course.loads),
        scalars_(program.expressions, program.variables),
        registers_(program.registers.size()),
        collector_(program, chip.generation->tile_costs, registers_),
        stitcher_(program, course, options, chip) {
    for (int id = 0; id < program.parameters; ++id) {
      registers_[id] = {fresh_region(course.shapes[id].rank), course.shapes[id]};
      registers_[id].region.buffer->argument = id;
      registers_[id].region.buffer->stored_into = program.written[id];
    }
  }

  TaskGraph follow() {
    run(0);
    close();
    return stitcher_.finish();
  }

 private:
  void run(int block) {
    for (const Instruction& instruction : program_.blocks[block]) {
      is_control(instruction.op->kind) ? control(instruction) : operate(instruction);
      for (const int id : instruction.releases) registers_[id].region.buffer.reset();
    }
  }

  void control(const Instruction& instruction) {
    const Kind kind = instruction.op->kind;
    if (kind == Kind::loop) loop(instruction);
    if (kind == Kind::branch) run(instruction.blocks[scalars_.evaluate(instruction.scalars[0]) != 0 ? 0 : 1]);
    if (kind == Kind::set) scalars_.set(instruction.variable, scalars_.evaluate(instruction.scalars[0]));
    if (kind == Kind::load) claim_element(instruction);
    if (kind == Kind::load || kind == Kind::extent) scalars_.set(instruction.variable, loads_.at(next_load_++));
  }

  // Each unroll factor takes as many whole groups of iterations as remain, and a group is one root function.
  void loop(const Instruction& instruction) {
    const Range range(scalars_.evaluate(instruction.scalars));
    close();
    if (instruction.options.submits_first != 0) stitcher_.submit();
    const Body body = body_;
    const bool outer = stitcher_.in_parallel_loop;
    stitcher_.in_parallel_loop |= instruction.options.is_parallel != 0;
    Index iteration = 0;
    for (const Index factor : instruction.options.unrolls) {
      while (range.count - iteration >= factor) {
        body_ = {instruction.blocks[0], factor};
        for (const Index end = iteration + factor; iteration < end; ++iteration) {
          scalars_.set(instruction.variable, range[iteration]);
          run(instruction.blocks[0]);
        }
        close();
      }
    }
    stitcher_.in_parallel_loop = outer;
    body_ = body;
  }

  // Notes the bytes of an argument, if any, that lie in this box of the region.
  void claim(const Region& region, const Box& box, bool writes, bool by_indices = false) {
    const int id = claims_ != nullptr ? storage_of(region).argument : -1;
    if (id < 0 || (writes && !program_.written[id])) return;
    const Dims& shape = shapes_[id];
    const Index bytes = shape.elements() * item_bytes(program_.registers[id].item);
    Touches& touches = by_indices ? claims_->by_indices : claims_->by_boxes;
    // Another shape for all of an argument says exactly where its box lies. Otherwise a box around that is claimed.
    const Buffer& buffer = *region.buffer;
    const bool is_reshaped = buffer.parent.buffer && buffer.parent.buffer->argument == id && buffer.from == shape &&
                             buffer.parent.origin == Dims::filled(shape.rank, 0) && buffer.to.rank > 0 &&
                             buffer.to.elements() == shape.elements();
    if (bytes == 0) return;
    touches.add(id,
                bytes_in(is_reshaped ? box.shifted(region.origin, 1) : in_storage(region, box),
                         is_reshaped ? buffer.to : shape, program_.registers[id].item),
                writes);
  }

  void claim_element(const Instruction& load) {
    Dims index;
    for (const Index each : scalars_.evaluate(load.scalars)) index.push(each);
    claim(held(load.inputs[0]).region, Box::at(index, Dims::filled(index.rank, 1)), false);
  }

  void claim_inputs(const Instruction& instruction) {
    const Op& op = *instruction.op;
    for (std::size_t at = op.kind == Kind::assemble ? 1 : 0; at < sizes_.size(); ++at) {
      if (sizes_[at].rank == 0) continue;
      const bool is_target = at == 0 && op.kind == Kind::scatter;
      const bool is_table = at == 0 && op.kind == Kind::gather && op.rule != &rules::kGather;
      claim(registers_[instruction.inputs[at]].region, Box::whole(sizes_[at]), is_target, is_target || is_table);
    }
  }

  Held& held(int id) {
    const Dims& shape = program_.registers[id].shape;
    if (!registers_[id].region.buffer) registers_[id] = {fresh_region(shape.rank), resolved(shape, {})};
    return registers_[id];
  }

  void operate(const Instruction& instruction) {
    const Op& op = *instruction.op;
    if (op.kind == Kind::constant) return;
    sizes_.clear();
    for (const int id : instruction.inputs)
      sizes_.push_back(program_.registers[id].shape.rank > 0 ? held(id).sizes : Dims());
    const Sizes sizes{program_, instruction, sizes_, scalars_.evaluate(instruction.scalars)};
    if (is_work(op.kind)) claim_inputs(instruction);
    if (op.kind == Kind::assemble) return assemble(sizes);
    const Dims extents = stores(op.kind) ? Dims() : op.rule->extents(sizes);
    if (is_work(op.kind)) return collector_.work(sizes, extents);
    Held result = op.kind == Kind::declare ? Held{fresh_region(extents.rank)} : renamed(sizes, extents);
    result.sizes = extents;
    if (program_.written[instruction.results[0]]) storage_of(result.region).stored_into = true;
    registers_[instruction.results[0]] = std::move(result);
  }

  Held renamed(const Sizes& sizes, const Dims& extents) {
    const Rule* rule = sizes.instruction.op->rule;
    Held result = held(sizes.instruction.inputs[0]);
    if (rule == &rules::kView) {
      for (int axis = 0; axis < extents.rank; ++axis) {
        result.region.origin[axis] += sizes.scalars[axis];
        if (extents[axis] == result.sizes[axis]) continue;
        result.maker.sliced = true;
        if (result.maker.axes) (*result.maker.axes)[axis] = kWhole;
      }
    } else if (rule != &rules::kSame) {
      Region region = fresh_region(extents.rank);
      region.buffer->parent = std::move(result.region);
      region.buffer->from = resolved(sizes.shape(0), result.sizes);
      region.buffer->to = rule == &rules::kReshape ? reshape_target(sizes) : resolved(sizes.result_shape(), extents);
      if (auto& axes = result.maker.axes) axes = axes_after_reshape(*axes, region.buffer->from, region.buffer->to);
      // A chain that a loop carries would otherwise grow without end.
      if (const Buffer& parent = *region.buffer->parent.buffer;
          parent.parent.buffer && parent.parent.buffer->parent.buffer) {
        region.buffer->from = parent.from;
        region.buffer->to = {};
        region.buffer->parent = Region(parent.parent);
      }
      result.region = std::move(region);
    }
    return result;
  }

  void assemble(const Sizes& sizes) {
    Held& target = registers_[sizes.instruction.inputs[0]];
    const Box box = aim(sizes).within(Box::whole(resolved(sizes.shape(0), target.sizes)));
    claim(target.region, box, true);
    // A parameter that was updated in place is itself the output.
    const Buffer& source = storage_of(registers_[sizes.instruction.inputs[1]].region);
    if (box.empty() || (sizes.scalars.empty() && source.argument >= 0 && source.stored_into)) return;
    target.sizes = box.joined(Box::whole(target.sizes)).high;
    collector_.assemble(sizes, box);
  }

  // Ends a root function.
  void close() {
    if (std::vector<Subgraph> subgraphs = collector_.take(); !subgraphs.empty())
      stitcher_.add(std::move(subgraphs), body_);
  }

  const Program& program_;
  Claims* claims_;
  const std::vector<Dims>& shapes_;
  const std::vector<Index>& loads_;
  std::size_t next_load_ = 0;
  Scalars scalars_;
  std::vector<Held> registers_;
  std::vector<Dims> sizes_;  // of the inputs of the instruction at hand
  Body body_;                // of the root function at hand
  Collector collector_;
  Stitcher stitcher_;
};

}  // namespace

TaskGraph build_task_graph(const Program& program, const Course& course, const RuntimeOptions& options,
                           const Chip& chip, Claims* claims) {
  return Follower(program, course, options, chip, claims).follow();
}

}  // namespace foothill::tile
