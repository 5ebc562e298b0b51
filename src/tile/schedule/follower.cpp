// Groups the instructions of a launch into subgraphs, in the order in which they run.
#include "tile/schedule/follower.h"

#include "tile/ir/rules.h"
#include "tile/passes/passes.h"
#include "tile/schedule/stitcher.h"

namespace foothill::tile {
namespace {

constexpr Index kWhole = Tiling::kWhole;
// A reduction over more tiles than this makes partial results, which a later task combines.
constexpr Index kMostReducedTiles = 16;
// Elements, where no tile applies, as for a plain copy.
constexpr Index kDefaultTile = 8192;

struct Held {
  Region region;
  Dims sizes;
  // The serial number of the subgraph that makes it, and how that one's tasks cut it, unless a reshape hides this.
  Index maker = -1;
  std::optional<Dims> axes;
};

Dims identity(int rank) {
  Dims axes;
  while (axes.rank < rank) axes.push(axes.rank);
  return axes;
}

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
    instruction.options.submits_first != 0 ? stitcher_.submit() : stitcher_.end_root();
    const bool outer = stitcher_.in_parallel_loop;
    stitcher_.in_parallel_loop |= instruction.options.is_parallel != 0;
    Index iteration = 0;
    for (const Index factor : instruction.options.unrolls) {
      while (range.count - iteration >= factor) {
        for (const Index end = iteration + factor; iteration < end; ++iteration) {
          scalars_.set(instruction.variable, range[iteration]);
          run(instruction.blocks[0]);
          close();
        }
        stitcher_.end_root();
      }
    }
    stitcher_.in_parallel_loop = outer;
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
      for (int axis = 0; axis < extents.rank; ++axis) result.region.origin[axis] += sizes.scalars[axis];
      if (extents != result.sizes) result.maker = -1;
    } else if (rule != &rules::kSame) {
      Region region = fresh_region(extents.rank);
      region.buffer->parent = std::move(result.region);
      region.buffer->from = resolved(sizes.shape(0), result.sizes);
      region.buffer->to = rule == &rules::kReshape ? reshape_target(sizes) : resolved(sizes.result_shape(), extents);
      if (result.axes) result.axes = axes_after_reshape(*result.axes, region.buffer->from, region.buffer->to);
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

  bool pending(const Held& value) const { return storage_of(value.region).writer == serial_; }

  // Whether each task of the open subgraph has in its own buffer what it would read of this value.
  bool at_hand(const Held& value, const Dims& axes) const {
    return value.maker == serial_ && value.axes &&
           open_.cuts(*value.axes, value.sizes) == open_.cuts(axes, value.sizes);
  }

  Operation operation_of(const Instruction& instruction, const Dims& domain) const {
    const Op& op = *instruction.op;
    const int typed =
        instruction.inputs.empty() ? instruction.results[0] : instruction.inputs[op.simd == Simd::select ? 1 : 0];
    Operation operation{&instruction, op.cost, program_.registers[typed].item, domain, instruction.tiling.tile};
    if (op.kind == Kind::convolve) operation.depth = static_cast<double>(sizes_[1].with(0, 1).elements());
    if (op.kind == Kind::elementwise && sizes_.size() == 2 && sizes_[1].rank == 0) {
      if (op.simd == Simd::add || op.simd == Simd::subtract) operation.cost = costs_.add_scalar;
      if (op.simd == Simd::multiply || op.simd == Simd::divide) operation.cost = costs_.multiply_scalar;
    }
    if (!is_cube(op.kind) && op.kind != Kind::along && program_.settings[instruction.setting].vector.empty()) {
      for (Index axis = domain.rank - 1, room = kDefaultTile; axis >= 0;
           room = std::max<Index>(1, room / domain[axis--])) {
        operation.tile[axis] = room;
      }
    }
    return operation;
  }

  // Adds an operation to the open subgraph, or to a new one, with the loads that it needs.
  void begin(const Operation& operation, std::size_t first_input) {
    const Instruction& instruction = *operation.instruction;
    bool fits = open_.operations.empty() || open_.fits(operation);
    for (std::size_t at = first_input; fits && at < sizes_.size(); ++at) {
      const Held& input = registers_[instruction.inputs[at]];
      fits = sizes_[at].rank == 0 || !pending(input) || at_hand(input, instruction.tiling.reads[at]);
    }
    if (!fits) close();
    open_.add(operation);
    for (std::size_t at = first_input; at < sizes_.size(); ++at) {
      const Held& input = registers_[instruction.inputs[at]];
      if (sizes_[at].rank == 0 || pending(input)) continue;
      Transfer load{input.region, input.sizes, instruction.tiling.reads[at],
                    program_.registers[instruction.inputs[at]].item};
      if (instruction.op->kind == Kind::rearrange) load.scattered = input.sizes.elements();
      if (instruction.op->kind == Kind::gather && at == 0) load.scattered = operation.domain.elements();
      const auto same = [&](const Transfer& other) {
        return other.region.buffer == load.region.buffer && other.region.origin == load.region.origin &&
               other.sizes == load.sizes && other.axes == load.axes;
      };
      if (std::none_of(open_.transfers.begin(), open_.transfers.end(), same))
        open_.transfers.push_back(std::move(load));
    }
  }

  void produce(int id, const Dims& sizes, const Dims& axes) {
    Region region = fresh_region(sizes.rank);
    region.buffer->writer = serial_;
    region.buffer->stored_into = program_.written[id];
    registers_[id] = {region, sizes, serial_, axes};
    open_.results.push_back({std::move(region), sizes, axes, program_.registers[id].item, true});
  }

  void write(Transfer transfer) {
    storage_of(transfer.region).writer = serial_;
    open_.transfers.push_back(std::move(transfer));
  }

  void work(const Instruction& instruction, const Dims& extents) {
    const Kind kind = instruction.op->kind;
    const Dims domain = domain_of(instruction, sizes_, extents);
    if (domain.elements() == 0) {
      for (const int id : instruction.results) registers_[id] = {fresh_region(extents.rank), extents};
      return;
    }
    if (instruction.author == Author::matmul_epilogue && open_.core == Core::cube && !open_.results.empty()) {
      return produce(instruction.results[0], extents, Dims(open_.results.back().axes));
    }
    if (stores(kind) && pending(registers_[instruction.inputs[0]])) close();
    begin(operation_of(instruction, domain), stores(kind) ? 1 : 0);
    if (stores(kind)) {
      Held& target = registers_[instruction.inputs[0]];
      target.maker = -1;
      return write({target.region, target.sizes, instruction.tiling.reads[0], open_.operations.back().item, true,
                    domain.elements()});
    }
    for (const int id : instruction.results) produce(id, extents, instruction.tiling.writes);
    if (kind == Kind::reduce) finish_reduction(instruction, extents);
  }

  void finish_reduction(const Instruction& instruction, const Dims& extents) {
    const Index axis = instruction.options.axis;
    const Index parts = open_.grid.counts[axis];
    if (parts <= kMostReducedTiles) return open_.keep_whole(axis);
    Operation combine = open_.operations.back();
    combine.cost = costs_.combine;
    combine.domain = extents;
    combine.depth = static_cast<double>(parts - 1);
    close();
    open_.add(combine);
    open_.transfers.push_back(
        {registers_[instruction.results[0]].region, extents, identity(extents.rank), combine.item});
    produce(instruction.results[0], extents, identity(extents.rank));
  }

  // The tasks that make a value store it. Any other value takes tasks that copy it.
  void assemble(const Sizes& sizes) {
    const Instruction& instruction = sizes.instruction;
    Held& target = registers_[instruction.inputs[0]];
    const Held& value = registers_[instruction.inputs[1]];
    const Box box = aim(sizes).within(Box::whole(resolved(sizes.shape(0), target.sizes)));
    claim(target.region, box, true);
    // A parameter that was updated in place is itself the output.
    const Buffer& source = storage_of(value.region);
    if (box.empty() || (sizes.scalars.empty() && source.argument >= 0 && source.stored_into)) return;
    if (value.maker != serial_ && pending(target)) close();
    target.sizes = box.joined(Box::whole(target.sizes)).high;
    target.maker = -1;
    Transfer store{target.region, box.sizes(), identity(box.low.rank), program_.registers[instruction.inputs[0]].item,
                   true};
    store.unordered = instruction.options.unordered != 0;
    for (int axis = 0; axis < box.low.rank; ++axis) store.region.origin[axis] += box.low[axis];
    const bool made_here = value.maker == serial_;
    if (made_here && value.axes) store.axes = *value.axes;
    if (!made_here) begin(operation_of(instruction, value.sizes), 1);
    if ((made_here && !value.axes) || store.sizes != value.sizes) {
      store.axes = Dims::filled(box.low.rank, kWhole);
      store.scattered = store.sizes.elements();
    }
    write(std::move(store));
  }

  void close() {
    if (open_.operations.empty()) return;
    for (Transfer& result : open_.results) {
      if (result.region.buffer.use_count() > 1) open_.transfers.push_back(std::move(result));
    }
    const TileSetting& setting = program_.settings[open_.operations.front().instruction->setting];
    open_.merge(open_.core == Core::cube ? setting.cube_merge : setting.vector_merge);
    for (Transfer& transfer : open_.transfers) transfer.axes = open_.cuts(transfer.axes, transfer.sizes);
    stitcher_.add(open_);
    open_.operations.clear();
    open_.transfers.clear();
    open_.results.clear();
    ++serial_;
  }

  const Program& program_;
  const TileCosts& costs_;
  Claims* claims_;
  const std::vector<Dims>& shapes_;
  const std::vector<Index>& loads_;
  std::size_t next_load_ = 0;
  Scalars scalars_;
  std::vector<Held> registers_;
  std::vector<Dims> sizes_;  // of the inputs of the instruction at hand
  Subgraph open_;
  Index serial_ = 0;
  Stitcher stitcher_;
};

}  // namespace

TaskGraph build_task_graph(const Program& program, const Course& course, const RuntimeOptions& options,
                           const Chip& chip, Claims* claims) {
  return Follower(program, course, options, chip, claims).follow();
}

}  // namespace foothill::tile
