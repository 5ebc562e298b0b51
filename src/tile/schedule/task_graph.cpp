#include "tile/schedule/task_graph.h"

namespace foothill::tile {

// Where a root function starts with more than two tasks, the vendor's compiler hangs them on one empty task. Its
// simulator frees the first dozen at once and the rest in turn, for about two root functions at a time.
std::vector<std::pair<double, TaskId>> TaskGraph::starters(TaskId first, TaskId end) const {
  constexpr double kAtOnce = 12;
  const auto root_of = [&](TaskId task) { return leaves[tasks[task].leaf].root; };
  std::vector<std::pair<double, TaskId>> found;
  for (TaskId task = first; task < end;) {
    const std::size_t before = found.size();
    for (const std::uint32_t root = root_of(task); task < end && root_of(task) == root; ++task) {
      if (predecessors_of(task).empty()) found.emplace_back(0, task);
    }
    for (std::size_t at = before; found.size() - before > 2 && at < found.size(); ++at)
      found[at].first = std::max(0.0, static_cast<double>(std::max(at - before + 1, at / 2)) - kAtOnce);
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace foothill::tile
