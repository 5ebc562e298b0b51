#include "tile/schedule/collector.h"

#include "tile/passes/passes.h"
#include "tile/schedule/partition.h"

namespace foothill::tile {
namespace {

constexpr Index kWhole = Tiling::kWhole;
// Elements, where no tile applies, as for a plain copy.
constexpr Index kDefaultTile = 8192;

void cut(Operation& operation, const Dims& shape) {
  operation.grid.counts = shape;
  for (int axis = 0; axis < shape.rank; ++axis) {
    const Index size = std::max(shape[axis], operation.domain[axis]);
    operation.tile[axis] = std::min(operation.tile[axis], size);
    operation.grid.counts[axis] = ceil_div(size, operation.tile[axis]);
  }
  operation.grid.tile = operation.tile;
}

}  // namespace

// The operation of this root function that made it, if any.
Maker Collector::maker_of(const Held& value) const { return value.made_at >= first_serial_ ? value.maker : Maker{}; }

// Pieces are cut from the static shape, whatever part of it is valid.
Operation& Collector::begin(const Sizes& sizes, const Dims& domain, const Dims& shape) {
  const Instruction& instruction = sizes.instruction;
  const Op& op = *instruction.op;
  const int typed =
      instruction.inputs.empty() ? instruction.results[0] : instruction.inputs[op.simd == Simd::select ? 1 : 0];
  Operation operation{&instruction, op.cost, program_.registers[typed].item, domain, instruction.tiling.tile};
  operation.core = is_cube(op.kind) ? Core::cube : Core::vector;
  if (op.kind == Kind::convolve) operation.depth = static_cast<double>(sizes.inputs[1].with(0, 1).elements());
  if (op.kind == Kind::elementwise && sizes.inputs.size() == 2 && sizes.inputs[1].rank == 0) {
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
  for (std::size_t at = stores(op.kind) ? 1 : 0; at < sizes.inputs.size(); ++at) {
    if (sizes.inputs[at].rank == 0) continue;
    const int id = instruction.inputs[at];
    Transfer& load = read(operation, registers_[id], instruction.tiling.reads[at], program_.registers[id].item);
    if (op.kind == Kind::rearrange) load.scattered = load.sizes.elements();
    if (op.kind == Kind::gather && at == 0) load.scattered = domain.elements();
  }
  return operations_.emplace_back(std::move(operation));
}

Transfer& Collector::read(Operation& operation, const Held& value, const Dims& axes, DType item) const {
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
void Collector::produce(int id, const Dims& sizes, const Dims& axes) {
  Region region = fresh_region(sizes.rank);
  region.buffer->stored_into = program_.written[id];
  const int maker = static_cast<int>(operations_.size()) - 1;
  registers_[id] = {region, sizes, first_serial_ + maker, {maker, axes}};
  operations_.back().transfers.push_back(
      {std::move(region), sizes, axes, program_.registers[id].item, Transfer::Way::result});
}

void Collector::write(int operation, Held& target, Transfer store) {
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

void Collector::work(const Sizes& sizes, const Dims& extents) {
  const Instruction& instruction = sizes.instruction;
  const Kind kind = instruction.op->kind;
  const Dims domain = domain_of(instruction, sizes.inputs, extents);
  if (domain.elements() == 0) {
    for (const int id : instruction.results) registers_[id] = {fresh_region(extents.rank), extents};
    return;
  }
  if (instruction.author == Author::matmul_epilogue && !operations_.empty() && operations_.back().core == Core::cube) {
    return produce(instruction.results[0], extents, Dims(operations_.back().transfers.back().axes));
  }
  shapes_.clear();
  for (const int id : instruction.inputs) shapes_.push_back(program_.registers[id].shape);
  const Dims shape = stores(kind) ? Dims() : program_.registers[instruction.results[0]].shape;
  const Operation& operation = begin(sizes, domain, domain_of(instruction, shapes_, shape));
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
void Collector::finish(const Dims& extents) {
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
void Collector::assemble(const Sizes& sizes, const Box& box) {
  const Instruction& instruction = sizes.instruction;
  Held& target = registers_[instruction.inputs[0]];
  const Held& value = registers_[instruction.inputs[1]];
  Maker maker = maker_of(value);
  if (maker.operation < 0 || maker.sliced) {
    begin(sizes, value.sizes, sizes.shape(1));
    maker = {static_cast<int>(operations_.size()) - 1, identity(box.low.rank)};
  }
  Transfer store{target.region, box.sizes(), maker.axes.value_or(Dims::filled(box.low.rank, kWhole)),
                 program_.registers[instruction.inputs[0]].item};
  store.unordered = instruction.options.unordered != 0;
  for (int axis = 0; axis < box.low.rank; ++axis) store.region.origin[axis] += box.low[axis];
  if (!maker.axes) store.scattered = store.sizes.elements();
  write(maker.operation, target, std::move(store));
}

std::vector<Subgraph> Collector::take() {
  if (operations_.empty()) return {};
  std::vector<Subgraph> subgraphs = partition(operations_, program_);
  first_serial_ += std::ssize(operations_);
  operations_.clear();
  return subgraphs;
}

}  // namespace foothill::tile
