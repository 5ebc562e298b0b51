#include "tile/schedule/merging.h"

#include <bit>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

namespace foothill::tile {
namespace {

constexpr Index kParallel = 48;  // merging by itself leaves about so many tasks
constexpr std::size_t kMostFunctions = 100'000;

template <typename... Numbers>
std::size_t mixed(std::size_t seed, Numbers... numbers) {
  ((seed = (std::rotl(seed, 27) ^ static_cast<std::size_t>(numbers)) * 0x9E3779B97F4A7C15), ...);
  return seed;
}

// Branches make one function for each path through them.
Index paths_in(const Program& program, int block) {
  Index paths = 1;
  for (const Instruction& each : program.blocks[block]) {
    if (each.op->kind != Kind::branch) continue;
    paths = std::min<Index>(kMostFunctions,
                            paths * (paths_in(program, each.blocks[0]) + paths_in(program, each.blocks[1])));
  }
  return paths;
}

// A loop takes a number for each unroll factor, each path through it two, and the code after it one.
void number(const Program& program, Body body, int block, std::size_t wanted, std::vector<Body>& bodies) {
  for (const Instruction& each : program.blocks[block]) {
    if (each.op->kind == Kind::branch) {
      for (const int arm : each.blocks) number(program, body, arm, wanted, bodies);
    }
    if (each.op->kind != Kind::loop) continue;
    for (const Index factor : each.options.unrolls) {
      const Body inner{each.blocks[0], factor};
      bodies.push_back(inner);
      for (Index path = paths_in(program, inner.block); path > 0 && bodies.size() < wanted; --path) {
        bodies.insert(bodies.end(), 2, inner);
        for (Index copy = 0; copy < factor && bodies.size() < wanted; ++copy)
          number(program, inner, inner.block, wanted, bodies);
      }
      bodies.push_back(body);
    }
  }
}

std::size_t structure_of(const Subgraph& subgraph) {
  std::size_t hash = 0;
  for (const Operation& operation : subgraph.operations) {
    hash = mixed(hash, std::hash<const Op*>()(operation.instruction->op), operation.item, operation.transfers.size());
    for (int axis = 0; axis < operation.tile.rank; ++axis)
      hash = mixed(hash, operation.tile[axis], operation.grid.tile[axis]);
  }
  return hash;
}

class Merger {
 public:
  Merger(const Root& root, const Program& program, std::span<const Body> numbered, std::set<std::string>& used)
      : root_(root), program_(program), numbered_(numbered), used_(used), heads_(root.pieces.size()) {
    std::iota(heads_.begin(), heads_.end(), 0);
    find_groups();
  }

  Merged run() {
    for (Group& group : groups_) {
      if (group.core == Core::vector) merge_vectors(group);
    }
    const Index automatic = (std::ssize(heads_) - merged_) / kParallel;
    for (Group& group : groups_) {
      if (group.core == Core::vector) continue;
      const Merge* reuse = chosen(group.setting->merges.l1_reuse, group, group.among_cubes);
      share_loads(group, reuse != nullptr ? reuse->count : automatic, reuse != nullptr ? reuse->operand : -1);
      gather(group, count(group.setting->merges.cube, group, group.among_cubes), [](std::uint32_t) { return 0U; });
    }
    std::vector<std::uint32_t> order(heads_.size());
    std::iota(order.begin(), order.end(), 0);
    if (merged_ == 0) return {std::move(heads_), std::move(order)};
    for (std::uint32_t& head : heads_) head = heads_[head];
    std::ranges::stable_sort(order, {}, [&](std::uint32_t piece) { return std::pair(levels_[piece], heads_[piece]); });
    return {std::move(heads_), std::move(order)};
  }

 private:
  // Subgraphs of one structure.
  struct Group {
    Core core;
    const TileSetting* setting;
    // In the order of their first use. For the vector cores' option, all the cube's count as one.
    Index among_all;
    Index among_cubes;
    std::vector<std::uint32_t> pieces;
  };

  void find_groups() {
    std::unordered_map<std::size_t, std::size_t> known;
    Index cubes = 0;
    for (std::uint32_t piece = 0, group = 0; piece < root_.pieces.size(); ++piece) {
      if (root_.pieces[piece].index == 0) {
        const Subgraph& subgraph = root_.subgraphs[root_.pieces[piece].subgraph];
        const TileSetting& setting = program_.settings[subgraph.operations[0].instruction->setting];
        const std::size_t structure = mixed(structure_of(subgraph), std::hash<std::string>()(setting.label));
        group = known.try_emplace(structure, groups_.size()).first->second;
        if (group == groups_.size()) {
          groups_.push_back({subgraph.core(), &setting, std::ssize(groups_) - std::max<Index>(0, cubes - 1), cubes});
          cubes += subgraph.core() == Core::cube ? 1 : 0;
        }
      }
      groups_[group].pieces.push_back(piece);
    }
  }

  // Pieces at one depth do not wait for each other, so merging them makes no cycle.
  void find_neighbours() {
    if (!levels_.empty()) return;
    levels_.resize(heads_.size());
    before_.assign(heads_.size(), kAlone);
    next_.assign(heads_.size(), kAlone);
    for (std::uint32_t piece = 0; piece < heads_.size(); ++piece) {
      for (const PieceId id : root_.predecessors_of(piece)) {
        if (id < root_.first) continue;
        const std::uint32_t other = id - root_.first;
        levels_[piece] = std::max(levels_[piece], levels_[other] + 1);
        before_[piece] = std::min(before_[piece], other);
        next_[other] = std::min(next_[other], piece);
      }
    }
  }

  // The entry that names the group, or else that for all.
  const Merge* chosen(const std::vector<Merge>& merges, const Group& group, Index number) {
    const Merge* found = nullptr;
    for (const Merge& each : merges) {
      const bool here =
          each.function < 0 || (each.function < std::ssize(numbered_) && numbered_[each.function] == root_.body);
      if (each.label.empty() ? here && each.group == number : each.label == group.setting->label) {
        used_.insert(each.key);
        return &each;
      }
      if (each.is_for_all()) found = &each;
    }
    return found;
  }

  // No entry at all leaves the choice to the compiler.
  Index count(const std::vector<Merge>& merges, const Group& group, Index number) {
    if (const Merge* found = chosen(merges, group, number)) return found->count;
    if (std::ranges::any_of(merges, [](const Merge& each) { return each.group != Merge::kAnyNeighbours; })) return 1;
    return std::ranges::count_if(group.pieces, [&](std::uint32_t piece) { return heads_[piece] == piece; }) / kParallel;
  }

  // Unless asked otherwise, only pieces that follow the same one are merged, or those that precede the same one.
  void merge_vectors(const Group& group) {
    const std::vector<Merge>& merges = group.setting->merges.vector;
    const Index most = count(merges, group, group.among_all);
    if (most <= 1) return;
    if (std::ranges::count(merges, Merge::kAnyNeighbours, &Merge::group) > 0)
      return gather(group, most, [](std::uint32_t) { return 0U; });
    find_neighbours();
    const auto families = [&](const std::vector<std::uint32_t>& side) {
      std::unordered_set<std::uint32_t> found;
      return std::ranges::count_if(
          group.pieces, [&](std::uint32_t piece) { return side[piece] == kAlone || found.insert(side[piece]).second; });
    };
    const std::vector<std::uint32_t>& side = families(before_) <= families(next_) ? before_ : next_;
    gather(group, most, [&](std::uint32_t piece) { return side[piece]; });
  }

  // Makes one task of so many that have the same key.
  template <typename Key>
  void gather(const Group& group, Index most, const Key& key) {
    if (most <= 1) return;
    find_neighbours();
    std::unordered_map<std::size_t, std::pair<std::uint32_t, Index>> open;
    for (const std::uint32_t piece : group.pieces) {
      if (heads_[piece] != piece || key(piece) == kAlone) continue;
      auto& [head, size] = open[mixed(0, key(piece), levels_[piece])];
      if (size++ % most == 0) head = piece;
      attach(piece, head);
    }
  }

  // A piece joins a task that has one of its operands in L1, the right one first. What the root makes is not shared.
  void share_loads(const Group& group, Index most, int operand) {
    if (most <= 1) return;
    find_neighbours();
    std::unordered_map<std::size_t, std::uint32_t> holders;
    std::unordered_map<std::uint32_t, Index> sizes;
    std::vector<std::size_t> keys;
    for (const std::uint32_t piece : group.pieces) {
      const Operation& product = root_.subgraphs[root_.pieces[piece].subgraph].operations[0];
      keys.clear();
      for (int at = 1; at >= 0; --at) {
        if (at >= std::ssize(product.transfers) || (operand >= 0 && at != operand)) continue;
        const Transfer& load = product.transfers[at];
        if (!load.writes() && !load.is_local)
          keys.push_back(mixed(load_key(product, load, root_.pieces[piece].index), levels_[piece]));
      }
      const auto held = std::ranges::find_if(
          keys, [&](std::size_t key) { return holders.contains(key) && sizes[holders[key]] < most; });
      attach(piece, held != keys.end() ? holders[*held] : piece);
      ++sizes[heads_[piece]];
      for (const std::size_t key : keys) holders[key] = heads_[piece];
    }
  }

  void attach(std::uint32_t piece, std::uint32_t head) {
    heads_[piece] = head;
    merged_ += piece != head ? 1 : 0;
  }

  static constexpr std::uint32_t kAlone = -1;

  const Root& root_;
  const Program& program_;
  std::span<const Body> numbered_;
  std::set<std::string>& used_;
  std::vector<Group> groups_;
  Index merged_ = 0;  // pieces, into the task of another
  // By piece.
  std::vector<std::uint32_t> heads_;
  std::vector<std::uint32_t> levels_;
  std::vector<std::uint32_t> before_;  // the first that it waits for
  std::vector<std::uint32_t> next_;    // the first that waits for it
};

}  // namespace

std::vector<Body> numbered_bodies(const Program& program) {
  Index highest = 0;
  for (const TileSetting& setting : program.settings)
    setting.merges.each([&](const Merge& merge) { highest = std::max(highest, merge.function); });
  std::vector<Body> bodies(6);  // the kernel's own code is function 5
  if (highest > 0) number(program, {}, 0, std::min<std::size_t>(highest + 1, kMostFunctions), bodies);
  return bodies;
}

std::size_t load_key(const Operation& operation, const Transfer& load, Index piece) {
  const Box box = operation.share(load.axes, load.sizes, piece).shifted(load.region.origin, 1);
  std::size_t key = mixed(0, std::hash<const Buffer*>()(load.region.buffer.get()), load.scattered > 0 ? piece : 0);
  for (int axis = 0; axis < box.low.rank; ++axis) key = mixed(key, box.low[axis], box.high[axis]);
  return key;
}

Merged merge(const Root& root, const Program& program, std::span<const Body> numbered, std::set<std::string>& used) {
  return Merger(root, program, numbered, used).run();
}

}  // namespace foothill::tile
