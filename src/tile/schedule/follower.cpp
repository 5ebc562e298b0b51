// Collects the operations of each root function of a launch, in the order in which they run.
#include "tile/schedule/follower.h"

#include "tile/ir/rules.h"
#include "tile/passes/passes.h"
#include "tile/schedule/partition.h"
#include "tile/schedule/stitcher.h"

namespace foothill::tile {
namespace {

constexpr Index kWhole = Tiling::kWhole;
// Elements, where no tile applies, as for a plain copy.
constexpr Index kDefaultTile = 8192;

struct Held {
  Region region;
  Dims sizes;
  Index made_at = -1;  // the serial number of an operation
  Maker maker;
};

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
        costs_(chip.generation->tile_costs),
        claims_(claims),
        shapes_(course.shapes),
        loads_(course.loads),
        scalars_(program.expressions, program.variables),
        registers_(program.registers.size()),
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
    if (is_work(op.kind)) return work(instruction, extents);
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

  // The operation of this root function that made it, if any.
  Maker maker_of(const Held& value) const { return value.made_at >= first_serial_ ? value.maker : Maker{}; }

  // Pieces are cut from the static shape, whatever part of it is valid.
  Operation& begin(const Instruction& instruction, const Dims& domain, const Dims& shape) {
    const Op& op = *instruction.op;
    const int typed =
        instruction.inputs.empty() ? instruction.results[0] : instruction.inputs[op.simd == Simd::select ? 1 : 0];
    Operation operation{&instruction, op.cost, program_.registers[typed].item, domain, instruction.tiling.tile};
    operation.core = is_cube(op.kind) ? Core::cube : Core::vector;
    if (op.kind == Kind::convolve) operation.depth = static_cast<double>(sizes_[1].with(0, 1).elements());
    if (op.kind == Kind::elementwise && sizes_.size() == 2 && sizes_[1].rank == 0) {
      if (op.simd == Simd::add || op.simd == Simd::subtract) operation.cost = costs_.add_scalar;
      if (op.simd == Simd::multiply || op.simd == Simd::divide) operation.cost = costs_.multiply_scalar;
    }
    const TileSetting& setting = program_.settings[instruction.setting];
    if (!is_cube(op.kind) && op.kind != Kind::along && setting.vector.empty()) {
      for (Index axis = domain.rank - 1, room = kDefaultTile; axis >= 0;
           room = std::max<Index>(1, room / domain[axis--])) {
        operation.tile[axis] = room;
      }
    }
    cut(operation, shape);
    if (op.kind == Kind::matmul) operation.tile[domain.rank - 1] = setting.cube.value_or(CubeTile{}).k1_left;
    for (std::size_t at = stores(op.kind) ? 1 : 0; at < sizes_.size(); ++at) {
      if (sizes_[at].rank == 0) continue;
      const int id = instruction.inputs[at];
      Transfer& load = read(operation, registers_[id], instruction.tiling.reads[at], program_.registers[id].item);
      if (op.kind == Kind::rearrange) load.scattered = load.sizes.elements();
      if (op.kind == Kind::gather && at == 0) load.scattered = domain.elements();
    }
    return operations_.emplace_back(std::move(operation));
  }

  static void cut(Operation& operation, const Dims& shape) {
    operation.grid.counts = shape;
    for (int axis = 0; axis < shape.rank; ++axis) {
      const Index size = std::max(shape[axis], operation.domain[axis]);
      operation.tile[axis] = std::min(operation.tile[axis], size);
      operation.grid.counts[axis] = ceil_div(size, operation.tile[axis]);
    }
    operation.grid.tile = operation.tile;
  }

  Transfer& read(Operation& operation, const Held& value, const Dims& axes, DType item) const {
    Transfer load{.region = value.region, .sizes = value.sizes, .axes = axes, .item = item, .maker = maker_of(value)};
    load.is_local = load.maker.operation >= 0;
    for (const auto& [serial, box] : storage_of(value.region).stores) {
      if (serial < first_serial_) break;
      if (!box.meets(in_storage(value.region, Box::whole(value.sizes)))) continue;
      operation.after.push_back(static_cast<int>(serial - first_serial_));
      load.is_local = true;
    }
    return operation.transfers.emplace_back(std::move(load));
  }

  // As a result of the latest operation.
  void produce(int id, const Dims& sizes, const Dims& axes) {
    Region region = fresh_region(sizes.rank);
    region.buffer->stored_into = program_.written[id];
    const int maker = static_cast<int>(operations_.size()) - 1;
    registers_[id] = {region, sizes, first_serial_ + maker, {maker, axes}};
    operations_.back().transfers.push_back(
        {std::move(region), sizes, axes, program_.registers[id].item, Transfer::Way::result});
  }

  void write(int operation, Held& target, Transfer store) {
    store.way = Transfer::Way::store;
    auto& stores = storage_of(store.region).stores;
    if (!stores.empty() && stores[0].first < first_serial_) stores.clear();
    stores.emplace_back(first_serial_ + operation, in_storage(store.region, Box::whole(store.sizes)));
    // What was made in a core's own buffer is now found in memory alone.
    if (const int maker = maker_of(target).operation; maker >= 0) {
      stores.emplace_back(first_serial_ + maker, in_storage(target.region, Box::whole(target.sizes)));
      if (maker < operation) operations_[operation].after.push_back(maker);
    }
    target.made_at = -1;
    operations_[operation].transfers.push_back(std::move(store));
  }

  void work(const Instruction& instruction, const Dims& extents) {
    const Kind kind = instruction.op->kind;
    const Dims domain = domain_of(instruction, sizes_, extents);
    if (domain.elements() == 0) {
      for (const int id : instruction.results) registers_[id] = {fresh_region(extents.rank), extents};
      return;
    }
    if (instruction.author == Author::matmul_epilogue && !operations_.empty() &&
        operations_.back().core == Core::cube) {
      return produce(instruction.results[0], extents, Dims(operations_.back().transfers.back().axes));
    }
    shapes_at_hand_.clear();
    for (const int id : instruction.inputs) shapes_at_hand_.push_back(program_.registers[id].shape);
    const Dims shape = stores(kind) ? Dims() : program_.registers[instruction.results[0]].shape;
    const Operation& operation = begin(instruction, domain, domain_of(instruction, shapes_at_hand_, shape));
    if (stores(kind)) {
      Held& target = registers_[instruction.inputs[0]];
      return write(static_cast<int>(operations_.size()) - 1, target,
                   {.region = target.region,
                    .sizes = target.sizes,
                    .axes = instruction.tiling.reads[0],
                    .item = operation.item,
                    .scattered = domain.elements()});
    }
    for (const int id : instruction.results) produce(id, extents, instruction.tiling.writes);
    if (kind == Kind::reduce || (kind == Kind::matmul && operation.grid.counts.last() > 1)) finish(extents);
  }

  // The tiles along the axis of a reduction, or those along k of a split product, each give a part of the result.
  void finish(const Dims& extents) {
    Operation& parts = operations_.back();
    const int id = parts.instruction->results[0];
    Operation last{parts.instruction, parts.cost, program_.registers[id].item, extents, extents, {extents, extents}};
    for (int axis = 0; axis < extents.rank; ++axis) {
      const bool is_reduced = parts.core == Core::vector && axis == parts.instruction->options.axis;
      last.tile[axis] = last.grid.tile[axis] = is_reduced ? 1 : parts.tile[axis];
      last.grid.counts[axis] = is_reduced ? 1 : parts.grid.counts[axis];
    }
    Transfer& load = read(last, registers_[id], identity(extents.rank), last.item);
    if (parts.core == Core::cube) {
      load.parts = parts.grid.counts.last();
      last.cost = op_named("add").cost;
      last.depth = static_cast<double>(load.parts - 1);
    } else {
      parts.stage = Operation::Stage::pairs;
      parts.cost = costs_.combine;
      last.stage = Operation::Stage::finish;
    }
    operations_.push_back(std::move(last));
    produce(id, extents, identity(extents.rank));
  }

  // The operation that makes a value stores it. Any other value takes one that copies it.
  void assemble(const Sizes& sizes) {
    const Instruction& instruction = sizes.instruction;
    Held& target = registers_[instruction.inputs[0]];
    const Held& value = registers_[instruction.inputs[1]];
    const Box box = aim(sizes).within(Box::whole(resolved(sizes.shape(0), target.sizes)));
    claim(target.region, box, true);
    // A parameter that was updated in place is itself the output.
    const Buffer& source = storage_of(value.region);
    if (box.empty() || (sizes.scalars.empty() && source.argument >= 0 && source.stored_into)) return;
    target.sizes = box.joined(Box::whole(target.sizes)).high;
    Maker maker = maker_of(value);
    if (maker.operation < 0 || maker.sliced) {
      begin(instruction, value.sizes, sizes.shape(1));
      maker = {static_cast<int>(operations_.size()) - 1, identity(box.low.rank)};
    }
    Transfer store{target.region, box.sizes(), maker.axes.value_or(Dims::filled(box.low.rank, kWhole)),
                   program_.registers[instruction.inputs[0]].item};
    store.unordered = instruction.options.unordered != 0;
    for (int axis = 0; axis < box.low.rank; ++axis) store.region.origin[axis] += box.low[axis];
    if (!maker.axes) store.scattered = store.sizes.elements();
    write(maker.operation, target, std::move(store));
  }

  // Ends a root function.
  void close() {
    if (operations_.empty()) return;
    stitcher_.add(partition(operations_, program_), body_);
    first_serial_ += std::ssize(operations_);
    operations_.clear();
  }

  const Program& program_;
  const TileCosts& costs_;
  Claims* claims_;
  const std::vector<Dims>& shapes_;
  const std::vector<Index>& loads_;
  std::size_t next_load_ = 0;
  Scalars scalars_;
  std::vector<Held> registers_;
  // Of the inputs of the instruction at hand.
  std::vector<Dims> sizes_;
  std::vector<Dims> shapes_at_hand_;
  // Of the root function at hand.
  Body body_;
  std::vector<Operation> operations_;
  Index first_serial_ = 0;
  Stitcher stitcher_;
};

}  // namespace

TaskGraph build_task_graph(const Program& program, const Course& course, const RuntimeOptions& options,
                           const Chip& chip, Claims* claims) {
  return Follower(program, course, options, chip, claims).follow();
}

}  // namespace foothill::tile
