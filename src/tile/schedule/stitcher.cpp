#include "tile/schedule/stitcher.h"

#include <numeric>
#include <unordered_set>
#include <utility>

namespace foothill::tile {
namespace {

// Of one device task, whatever the options say.
constexpr int kMostRoots = 1024;
constexpr Index kMostStitchedTasks = 60000;

// Leaves each of those from `start` on once.
void keep_distinct(std::vector<std::uint32_t>& ids, std::size_t start) {
  const std::span tail = std::span(ids).subspan(start);
  std::ranges::sort(tail);
  ids.resize(ids.size() - std::ranges::unique(tail).size());
}

double bytes_of_argument(const Operation& operation, const Transfer& transfer, Index piece) {
  return storage_of(transfer.region).argument >= 0 ? operation.bytes(transfer, piece) : 0;
}

}  // namespace

Stitcher::Stitcher(const Program& program, const Course& course, const RuntimeOptions& options, const Chip& chip)
    : program_(program),
      course_(course),
      options_(options),
      chip_(chip),
      numbered_(numbered_bodies(program)),
      touched_(program.parameters) {
  graph_.lines.resize(program.lines.size());
}

void Stitcher::add(std::vector<Subgraph> subgraphs, Body body) {
  if (!full()) make_room();
  root_.body = body;
  root_.subgraphs = std::move(subgraphs);
  prices_.assign(root_.subgraphs.size(), {});
  for (std::uint32_t id = 0; id < root_.subgraphs.size(); ++id) add_pieces(id);

  const std::size_t before = graph_.tasks.size();
  const auto [heads, order] = merge(root_, program_, numbered_, graph_.used_keys);
  tasks_.resize(tasks_.size() + order.size());
  for (std::size_t first = 0, end = 0, last_subgraph = -1; first < order.size(); first = end) {
    while (end < order.size() && heads[order[end]] == order[first]) ++end;
    if (const std::size_t id = root_.pieces[order[first]].subgraph; id != std::exchange(last_subgraph, id)) {
      const std::vector<Operation>& operations = root_.subgraphs[id].operations;
      graph_.leaves.push_back({operations[0].core, operations[0].instruction, operations.back().instruction,
                               static_cast<std::uint32_t>(roots_ - 1), static_cast<TaskId>(graph_.tasks.size())});
    }
    add_task(std::span(order).subspan(first, end - first));
  }
  root_tasks_ = static_cast<Index>(graph_.tasks.size() - before);
  edges_ += root_.predecessors.size();
  root_.first += root_.pieces.size();
  root_.subgraphs.clear();
  root_.pieces.clear();
  root_.predecessors.clear();
}

// The next root function is taken to be as large as the last.
void Stitcher::make_room() {
  const Index width = in_parallel_loop ? options_.parallelism : 1;
  const bool by_memory = options_.workspace_bytes > root_workspace_;
  const bool stitched =
      by_memory ? workspace_ + root_workspace_ > options_.workspace_bytes : roots_ >= options_.stitched_roots * width;
  const Index tasks = std::ssize(graph_.tasks) - (graph_.device_tasks.empty() ? 0 : graph_.device_tasks.back().end);
  if (stitched || roots_ >= kMostRoots || tasks + root_tasks_ > kMostStitchedTasks) submit();
  ++roots_;
  root_workspace_ = 0;
}

void Stitcher::submit() {
  if (roots_ > 0) graph_.device_tasks.push_back({static_cast<TaskId>(graph_.tasks.size()), roots_});
  roots_ = 0;
  workspace_ = 0;
}

void Stitcher::add_pieces(std::uint32_t id) {
  const Subgraph& subgraph = root_.subgraphs[id];
  const auto first = static_cast<PieceId>(root_.first + root_.pieces.size());
  std::uint32_t piece = 0;
  for (; piece < subgraph.pieces() && !full(); ++piece) {
    link(subgraph, piece);
    root_.pieces.push_back({id, piece, static_cast<std::uint32_t>(root_.predecessors.size())});
  }
  graph_.pieces += subgraph.pieces();
  if (const Index left = subgraph.pieces() - piece; left > 0)
    cycles_left_ += static_cast<double>(left) * priced(id, 0).pipes.alone;
  for (const Operation& operation : subgraph.operations) {
    count(operation);
    for (const Transfer& transfer : operation.transfers) {
      Buffer& storage = storage_of(transfer.region);
      if (full() || (!transfer.writes() && !storage.stored_into)) continue;
      const Box box = in_storage(transfer.region, Box::whole(transfer.sizes));
      const Dims axes =
          &storage == transfer.region.buffer.get() ? transfer.axes : Dims::filled(box.low.rank, Tiling::kWhole);
      (transfer.writes() ? storage.writes : storage.reads).add({box, axes, operation.grid, first}, device_task());
      if (!transfer.writes() || storage.argument >= 0) continue;
      const Index bytes = transfer.sizes.elements() * item_bytes(transfer.item);
      workspace_ += bytes;
      root_workspace_ += bytes;
    }
  }
}

// A read waits for the writes that it overlaps, and a write for the reads too.
void Stitcher::link(const Subgraph& subgraph, Index piece) {
  const std::size_t start = root_.predecessors.size();
  for (const Operation& operation : subgraph.operations) {
    for (const Transfer& transfer : operation.transfers) {
      const Buffer& storage = storage_of(transfer.region);
      if (storage.writes.idle(device_task()) && storage.reads.idle(device_task())) continue;
      const Box box = in_storage(transfer.region, operation.share(transfer.axes, transfer.sizes, piece));
      if (!transfer.unordered) storage.writes.find(box, device_task(), root_.predecessors);
      if (transfer.writes()) storage.reads.find(box, device_task(), root_.predecessors);
    }
  }
  keep_distinct(root_.predecessors, start);
}

// The pieces overlap as tiles do, and load once what they have in common.
void Stitcher::add_task(std::span<const std::uint32_t> pieces) {
  const std::size_t start = graph_.predecessors.size();
  std::unordered_set<std::size_t> loaded;
  lines_.clear();
  double cycles = 0;
  double argument_bytes = 0;
  for (const std::uint32_t piece : pieces) {
    tasks_[root_.first + piece] = static_cast<TaskId>(graph_.tasks.size());
    for (const PieceId before : root_.predecessors_of(piece)) graph_.predecessors.push_back(tasks_[before]);
    const auto [id, index, edges_end] = root_.pieces[piece];
    const Priced& price = priced(id, index);
    argument_bytes += price.argument_bytes;
    double spared = 0;
    for (const Operation& operation : root_.subgraphs[id].operations) {
      for (const Transfer& each : operation.transfers) {
        if (pieces.size() == 1 || each.writes() || (each.is_local && operation.core == Core::vector)) continue;
        if (loaded.insert(load_key(operation, each, index)).second) continue;
        spared += transfer_cycles(operation, each, index, chip_.generation->tile_costs);
        argument_bytes -= bytes_of_argument(operation, each, index);
      }
    }
    const double added = piece == pieces[0] ? price.pipes.alone : price.pipes.behind(spared);
    for (const auto& [line, share] : price.lines) {
      graph_.lines[line].cycles[static_cast<int>(root_.subgraphs[id].core())] += added * share;
      if (std::ranges::find(lines_, line) == lines_.end()) lines_.push_back(line);
    }
    cycles += added;
    cycles_ += price.pipes.alone;
  }
  keep_distinct(graph_.predecessors, start);
  for (const int line : lines_) {
    ++graph_.lines[line].tasks;
    graph_.lines[line].dependencies += static_cast<Index>(graph_.predecessors.size() - start);
  }
  graph_.tasks.push_back({static_cast<float>(cycles), static_cast<float>(argument_bytes),
                          static_cast<std::uint32_t>(graph_.leaves.size() - 1),
                          static_cast<std::uint32_t>(graph_.predecessors.size())});
  graph_.argument_bytes += argument_bytes;
}

// Pieces differ only where the valid part ends.
const Stitcher::Priced& Stitcher::priced(std::uint32_t id, Index piece) {
  const Subgraph& subgraph = root_.subgraphs[id];
  const Operation& first = subgraph.operations[0];
  const Dims sizes = first.share(identity(first.domain.rank), first.domain, piece).sizes();
  Priced& price = prices_[id];
  if (price.sizes == sizes) return price;
  std::vector<double> each;
  price = {sizes, pipes_of(subgraph, piece, program_, chip_, each)};
  const double all = std::max(1.0, std::reduce(each.begin(), each.end()));
  for (std::size_t at = 0; at < each.size(); ++at) {
    const Operation& operation = subgraph.operations[at];
    for (const Transfer& transfer : operation.transfers)
      price.argument_bytes += bytes_of_argument(operation, transfer, piece);
    const int line = operation.instruction->line;
    if (price.lines.empty() || price.lines.back().first != line) price.lines.emplace_back(line, 0);
    price.lines.back().second += each[at] / all;
  }
  return price;
}

void Stitcher::count(const Operation& operation) {
  for (const Transfer& transfer : operation.transfers) {
    const int argument = storage_of(transfer.region).argument;
    const Index elements = transfer.scattered > 0 ? transfer.scattered : transfer.sizes.elements();
    if (argument >= 0 && !full()) touched_[argument] += static_cast<double>(elements * item_bytes(transfer.item));
  }
  const double work = static_cast<double>(operation.domain.elements()) * operation.depth;
  operation.core == Core::cube ? graph_.cube_flops += 2 * work : graph_.vector_ops += work;
  if (operation.core != Core::cube || operation.instruction->op->kind != Kind::matmul) return;
  const auto depth = static_cast<double>(operation.domain.last());
  const auto columns = static_cast<double>(operation.domain[operation.domain.rank - 2]);
  if (depth * columns <= graph_.product.depth * graph_.product.columns) return;
  graph_.product = {1, 0, depth, columns, item_bits(operation.item)};
  graph_.product_item = operation.item;
}

TaskGraph Stitcher::finish() {
  submit();
  graph_.all_tasks = std::ssize(graph_.tasks);
  if (const Index left = graph_.pieces - std::ssize(tasks_); left > 0) {
    graph_.all_tasks += ceil_div(left * graph_.all_tasks, std::ssize(tasks_));
    graph_.scale += cycles_left_ / std::max(1.0, cycles_);
  }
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
