// Vector operations that feed each other are joined, first where their pieces correspond one to one, and then where
// the pieces of one fall whole into those of the other.
#include "tile/schedule/partition.h"

#include <bit>
#include <numeric>

namespace foothill::tile {
namespace {

// The vendor's pg_upper_bound, pg_lower_bound and pg_parallel_lower_bound. The first two are in its rough cycles.
constexpr double kLargest = 10000;
constexpr double kSmall = 512;
constexpr Index kParallel = 20;

constexpr int kNone = -1;

double rough_cycles(const Operation& operation) {
  const Index elements = Box::whole(operation.tile).within(Box::whole(operation.domain)).high.elements();
  return 10 + static_cast<double>(elements) * item_bytes(operation.item) / 256;
}

// The entries of `of` along the axes that a grid cuts.
Dims along_cuts(const Grid& grid, const Dims& of) {
  Dims result;
  for (int axis = 0; axis < of.rank; ++axis) {
    if (grid.counts[axis] > 1) result.push(of[axis]);
  }
  return result;
}

// How many of a grid's pieces become one, by axis.
struct Growth {
  const Grid& grid;
  Dims factors = grid.counts;

  Index pieces() const {
    Index product = 1;
    for (int axis = 0; axis < factors.rank; ++axis) product *= ceil_div(grid.counts[axis], factors[axis]);
    return product;
  }
};

// The least by which the two must grow, for each piece of the reader to find its input in the same one of the maker.
std::array<Growth, 2> to_meet(const Grid& maker, const Grid& reader, const Transfer& load) {
  std::array<Growth, 2> growth{{{maker}, {reader}}};
  if (!load.maker.axes) {
    for (Growth& each : growth) each.factors = Dims::filled(each.factors.rank, 1);
    return growth;
  }
  for (int axis = 0; axis < load.axes.rank; ++axis) {
    const Index made = (*load.maker.axes)[axis];
    const Index read = load.axes[axis];
    if (made == Tiling::kWhole || read == Tiling::kWhole || maker.counts[made] == 1 || reader.counts[read] == 1)
      continue;
    const Index common = std::lcm(maker.tile[made], reader.tile[read]);
    growth[0].factors[made] = std::min(common / maker.tile[made], maker.counts[made]);
    growth[1].factors[read] = std::min(common / reader.tile[read], reader.counts[read]);
  }
  return growth;
}

class Partitioner {
 public:
  Partitioner(std::vector<Operation>& operations, const Program& program) : operations_(operations), program_(program) {
    groups_.reserve(operations.size());
    for (int id = 0; id < std::ssize(operations); ++id) {
      const Operation& operation = operations[id];
      double cycles = rough_cycles(operation);
      // It holds the last pair as well.
      if (operation.stage == Operation::Stage::finish) cycles = 2 * rough_cycles(operations[id - 1]);
      groups_.push_back({id, {id}, 0, cycles});
      const std::size_t known = edges_.size();
      for (const int before : operation.after) edges_.push_back({before, id, nullptr});
      for (const Transfer& load : operation.transfers) {
        const int maker = load.maker.operation;
        if (maker != kNone) edges_.push_back({maker, id, &load});
        if (!load.writes() && (maker == kNone || operations[maker].core == Core::cube)) groups_[id].cycles += cycles;
      }
      for (const Edge& edge : std::span(edges_).subspan(known)) {
        const int step = operations[edge.from].core == Core::cube || operation.core == Core::cube ? 1 : 0;
        groups_[id].depth = std::max(groups_[id].depth, groups_[edge.from].depth + step);
      }
    }
  }

  std::vector<Subgraph> run() {
    for (const bool grows : {false, true}) {
      while (join_some(false, grows) || join_some(true, grows)) {
      }
    }
    for (int id = 0; id < std::ssize(operations_); ++id) {
      if (operations_[id].stage == Operation::Stage::pairs && find(id) != find(id + 1)) halve_reduction(id);
    }
    for (int id = 0; id < std::ssize(operations_); ++id) {
      std::erase_if(operations_[id].transfers, [&](const Transfer& load) {
        return load.maker.operation != kNone && find(load.maker.operation) == find(id);
      });
    }
    std::ranges::stable_sort(groups_, {}, &Group::depth);
    std::vector<Subgraph> subgraphs;
    for (Group& group : groups_) {
      if (!group.members.empty()) subgraphs.push_back(taken(group));
    }
    return subgraphs;
  }

 private:
  struct Group {
    int parent;
    std::vector<int> members;
    int depth = 0;      // how often the way to it changes cores
    double cycles = 0;  // of one piece
  };
  struct Edge {
    int from;
    int to;
    const Transfer* load;  // none if it goes through a store
  };

  int find(int id) {
    while (groups_[id].parent != id) id = groups_[id].parent = groups_[groups_[id].parent].parent;
    return id;
  }

  // A group joins the youngest that it reads from, or the oldest that reads from it, and takes that one's age. So
  // every edge still leads to a younger group. Pieces grow only for a group's sole neighbour on that side.
  bool join_some(bool backwards, bool grows) {
    std::erase_if(edges_, [&](const Edge& edge) { return find(edge.from) == find(edge.to); });
    const int sign = backwards ? 1 : -1;
    const auto youth = [&](int id) { return groups_[id].depth * std::ssize(groups_) + id; };
    const auto mover = [&](const Edge& edge) { return find(backwards ? edge.from : edge.to); };
    const auto host = [&](const Edge& edge) { return find(backwards ? edge.to : edge.from); };
    std::ranges::stable_sort(edges_, {}, [&](const Edge& edge) { return -sign * youth(mover(edge)); });
    bool joined = false;
    for (auto first = edges_.begin(), end = first; first != edges_.end(); first = end) {
      end = std::find_if(first, edges_.end(), [&](const Edge& edge) { return mover(edge) != mover(*first); });
      const Edge& edge =
          *std::ranges::min_element(first, end, {}, [&](const Edge& each) { return sign * youth(host(each)); });
      const bool has_others = std::any_of(first, end, [&](const Edge& each) { return host(each) != host(edge); });
      if (!align(edge, grows && !has_others)) continue;
      join(mover(edge), host(edge));
      joined = true;
    }
    return joined;
  }

  // Gives the two groups the same pieces, if they are to be one.
  bool align(const Edge& edge, bool grows) {
    const Operation& maker = operations_[edge.from];
    const Operation& reader = operations_[edge.to];
    const Index scope = program_.settings[maker.instruction->setting].scope;
    if (edge.load == nullptr || maker.core == Core::cube || reader.core == Core::cube ||
        scope != program_.settings[reader.instruction->setting].scope)
      return false;
    const auto [up, down] = to_meet(maker.grid, reader.grid, *edge.load);
    Group& first = groups_[find(edge.from)];
    Group& second = groups_[find(edge.to)];
    const Index pieces = up.pieces();
    const Index ups = up.factors.elements();
    const Index downs = down.factors.elements();
    if (pieces != down.pieces() || (!grows && ups * downs > 1)) return false;
    const bool is_worth = pieces >= kParallel || std::min(first.cycles, second.cycles) <= kSmall;
    const bool nests = std::min(ups, downs) == 1 && pieces > 1 && (!edge.load->maker.sliced || ups <= 2);
    const double cycles = first.cycles * static_cast<double>(ups) + second.cycles * static_cast<double>(downs);
    if (scope < 0 && (cycles > kLargest || (ups * downs > 1 && !(nests && is_worth)))) return false;
    if (!can_grow(first, up) || !can_grow(second, down)) return false;
    grow(first, up);
    grow(second, down);
    return true;
  }

  // A reshape among its members may have lost which axes correspond.
  bool can_grow(const Group& group, const Growth& growth) const {
    const Dims cuts = along_cuts(growth.grid, growth.grid.counts);
    return growth.factors.elements() == 1 || std::ranges::all_of(group.members, [&](int id) {
             return along_cuts(operations_[id].grid, operations_[id].grid.counts) == cuts;
           });
  }

  void grow(Group& group, const Growth& growth) {
    if (growth.factors.elements() == 1) return;
    const Dims factors = along_cuts(growth.grid, growth.factors);
    group.cycles *= static_cast<double>(factors.elements());
    for (const int id : group.members) {
      Grid& grid = operations_[id].grid;
      for (int axis = 0, cut = 0; axis < grid.counts.rank; ++axis) {
        if (grid.counts[axis] == 1) continue;
        grid.tile[axis] *= factors[cut];
        grid.counts[axis] = ceil_div(grid.counts[axis], factors[cut++]);
      }
    }
  }

  void join(int mover, int host) {
    Group& kept = groups_[host];
    kept.members.insert(kept.members.end(), groups_[mover].members.begin(), groups_[mover].members.end());
    kept.cycles += groups_[mover].cycles;
    groups_[mover] = {host};
  }

  // Where its end stays apart, the pairs are combined as far as the last, or as far as a subgraph's size allows.
  void halve_reduction(int id) {
    Group& group = groups_[find(id)];
    const Index axis = operations_[id].instruction->options.axis;
    Growth growth{operations_[id].grid, Dims::filled(operations_[id].domain.rank, 1)};
    const auto room = static_cast<Index>(std::bit_floor(static_cast<unsigned>(std::max(1.0, kLargest / group.cycles))));
    growth.factors[axis] = std::min(room, ceil_div(growth.grid.counts[axis], 2));
    if (can_grow(group, growth)) grow(group, growth);
    operations_[id + 1].transfers[0].parts = operations_[id].grid.counts[axis];
  }

  // Without the results that nothing refers to, and without second loads of the same from outside the root function.
  Subgraph taken(Group& group) {
    std::ranges::sort(group.members);
    Subgraph subgraph;
    subgraph.operations.reserve(group.members.size());
    std::vector<std::pair<const Buffer*, Box>> loaded;
    for (const int id : group.members) {
      Operation& operation = subgraph.operations.emplace_back(std::move(operations_[id]));
      std::erase_if(operation.transfers, [&](const Transfer& transfer) {
        if (transfer.writes()) return transfer.way == Transfer::Way::result && transfer.region.buffer.use_count() == 1;
        if (transfer.is_local) return false;
        const Box box = operation.share(transfer.axes, transfer.sizes, 0).shifted(transfer.region.origin, 1);
        loaded.emplace_back(transfer.region.buffer.get(), box);
        return std::ranges::count(loaded, loaded.back()) > 1;
      });
    }
    return subgraph;
  }

  std::vector<Operation>& operations_;
  const Program& program_;
  std::vector<Group> groups_;  // by operation; those that are their own parent count
  std::vector<Edge> edges_;
};

}  // namespace

std::vector<Subgraph> partition(std::vector<Operation>& operations, const Program& program) {
  return Partitioner(operations, program).run();
}

}  // namespace foothill::tile
