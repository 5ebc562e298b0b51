#include "tile/schedule/stitcher.h"

namespace foothill::tile {
namespace {

// Of one device task, whatever the options say.
constexpr int kMostRoots = 1024;
constexpr Index kMostStitchedTasks = 60000;

struct Load {
  float cycles = 0;
  float argument_bytes = 0;
};

}  // namespace

Stitcher::Stitcher(const Program& program, const Course& course, const RuntimeOptions& options, const Chip& chip)
    : program_(program), course_(course), options_(options), chip_(chip), touched_(program.parameters) {}

void Stitcher::add(const Subgraph& subgraph) {
  const Index tasks = subgraph.grid.counts.elements();
  const std::size_t before = graph_.tasks.size();
  if (!full()) {
    make_room(tasks);
    add_tasks(subgraph);
  }
  if (const Index left = tasks - static_cast<Index>(graph_.tasks.size() - before); left > 0) {
    graph_.all_cycles +=
        static_cast<double>(left) * subgraph.cycles(Dims::filled(subgraph.extent.rank, 0), program_, chip_);
  }
  graph_.all_tasks += tasks;
  count(subgraph);
}

void Stitcher::make_room(Index tasks) {
  const Index width = in_parallel_loop ? options_.parallelism : 1;
  const bool by_memory = options_.workspace_bytes > root_workspace_;
  const bool stitched =
      by_memory ? workspace_ + root_workspace_ > options_.workspace_bytes : roots_ >= options_.stitched_roots * width;
  if ((!in_root_ && (stitched || roots_ >= kMostRoots)) || tasks_ + tasks > kMostStitchedTasks) submit();
  if (!in_root_) {
    ++roots_;
    root_workspace_ = 0;
  }
  in_root_ = true;
  tasks_ += tasks;
}

void Stitcher::submit() {
  if (tasks_ > 0) graph_.device_tasks.push_back({static_cast<TaskId>(graph_.tasks.size()), roots_});
  roots_ = 0;
  tasks_ = workspace_ = 0;
  in_root_ = false;
}

void Stitcher::add_tasks(const Subgraph& subgraph) {
  const Dims& counts = subgraph.grid.counts;
  const auto first = static_cast<TaskId>(graph_.tasks.size());
  const auto leaf = static_cast<std::uint32_t>(graph_.leaves.size());
  graph_.leaves.push_back({subgraph.core, subgraph.operations.front().instruction,
                           subgraph.operations.back().instruction, static_cast<std::uint32_t>(roots_ - 1), first});
  // Tasks differ only in the axes along which they are the last.
  std::array<Load, 1U << kMaxRank> loads;
  Dims index = Dims::filled(counts.rank, 0);
  do {
    unsigned edges = 0;
    for (int axis = 0; axis < counts.rank; ++axis) edges |= index[axis] + 1 == counts[axis] ? 1U << axis : 0;
    Load& load = loads[edges];
    if (load.cycles == 0) {
      load.cycles = static_cast<float>(subgraph.cycles(index, program_, chip_));
      for (const Transfer& transfer : subgraph.transfers) {
        if (storage_of(transfer.region).argument >= 0)
          load.argument_bytes += static_cast<float>(subgraph.bytes(transfer, index));
      }
    }
    link(subgraph, index);
    graph_.tasks.push_back(
        {load.cycles, load.argument_bytes, leaf, static_cast<std::uint32_t>(graph_.predecessors.size())});
    graph_.all_cycles += load.cycles;
    graph_.argument_bytes += load.argument_bytes;
  } while (advance(index, counts) && !full());

  for (const Transfer& transfer : subgraph.transfers) {
    Buffer& storage = storage_of(transfer.region);
    if (!transfer.writes && !storage.stored_into) continue;
    const Box box = in_storage(transfer.region, Box::whole(transfer.sizes));
    const Dims axes =
        &storage == transfer.region.buffer.get() ? transfer.axes : Dims::filled(box.low.rank, Tiling::kWhole);
    (transfer.writes ? storage.writes : storage.reads).add({box, axes, subgraph.grid, first}, device_task());
    if (!transfer.writes || storage.argument >= 0) continue;
    const Index bytes = transfer.sizes.elements() * item_bytes(transfer.item);
    workspace_ += bytes;
    root_workspace_ += bytes;
  }
}

// A read waits for the writes that it overlaps, and a write for the reads too.
void Stitcher::link(const Subgraph& subgraph, const Dims& index) {
  found_.clear();
  for (const Transfer& transfer : subgraph.transfers) {
    const Buffer& storage = storage_of(transfer.region);
    if (storage.writes.idle(device_task()) && storage.reads.idle(device_task())) continue;
    const Box box = in_storage(transfer.region, subgraph.share(transfer.axes, transfer.sizes, index));
    if (!transfer.unordered) storage.writes.find(box, device_task(), found_);
    if (transfer.writes) storage.reads.find(box, device_task(), found_);
  }
  std::sort(found_.begin(), found_.end());
  graph_.predecessors.insert(graph_.predecessors.end(), found_.begin(), std::unique(found_.begin(), found_.end()));
}

void Stitcher::count(const Subgraph& subgraph) {
  for (const Operation& operation : subgraph.operations) {
    const double work = static_cast<double>(operation.domain.elements()) * operation.depth;
    subgraph.core == Core::cube ? graph_.cube_flops += 2 * work : graph_.vector_ops += work;
    if (operation.instruction->op->kind != Kind::matmul) continue;
    const auto depth = static_cast<double>(operation.domain.last());
    const auto columns = static_cast<double>(operation.domain[operation.domain.rank - 2]);
    if (depth * columns <= graph_.product.depth * graph_.product.columns) continue;
    graph_.product = {1, 0, depth, columns, item_bits(operation.item)};
    graph_.product_item = operation.item;
  }
  for (const Transfer& transfer : subgraph.transfers) {
    const int argument = storage_of(transfer.region).argument;
    const Index elements = transfer.scattered > 0 ? transfer.scattered : transfer.sizes.elements();
    if (argument >= 0 && !full()) touched_[argument] += static_cast<double>(elements * item_bytes(transfer.item));
  }
}

TaskGraph Stitcher::finish() {
  submit();
  for (int id = 0; id < program_.parameters; ++id) {
    const Index bytes = course_.shapes[id].elements() * item_bytes(program_.registers[id].item);
    graph_.distinct_bytes += std::min(touched_[id], static_cast<double>(bytes));
  }
  Product& product = graph_.product;
  if (product.depth > 0) product.rows = graph_.cube_flops / 2 / product.depth / product.columns;
  if (program_.parameters > 0) graph_.item = program_.registers[0].item;
  return std::move(graph_);
}

}  // namespace foothill::tile
