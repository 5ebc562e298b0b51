#include "cost/neighbours.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace foothill {

struct Neighbours::Search {
  const Point& point;
  std::size_t count;
  double reach;  // squared; shrinks once `count` are found
  std::vector<Neighbour> found;
};

Neighbours::Neighbours(std::vector<Point> points)
    : points_(std::move(points)), order_(points_.size()), axes_(points_.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  build(0, order_.size());
}

void Neighbours::build(std::size_t begin, std::size_t end) {
  if (end - begin < 2) return;
  const auto range = std::span(order_).subspan(begin, end - begin);
  const auto along = [&](std::size_t axis) { return [this, axis](std::size_t index) { return points_[index][axis]; }; };
  const std::size_t middle = std::midpoint(begin, end);
  double widest = 0;
  for (std::size_t axis = 0; axis < Point().size(); ++axis) {
    const auto [low, high] = std::ranges::minmax(range, {}, along(axis));
    if (const double width = points_[high][axis] - points_[low][axis]; width > widest) {
      widest = width;
      axes_[middle] = axis;
    }
  }
  std::ranges::nth_element(range, range.begin() + (middle - begin), {}, along(axes_[middle]));
  build(begin, middle);
  build(middle + 1, end);
}

void Neighbours::visit(std::size_t begin, std::size_t end, Search& search) const {
  if (begin == end) return;
  const std::size_t middle = std::midpoint(begin, end);
  const Point& node = points_[order_[middle]];
  Neighbour here{0, order_[middle]};
  for (std::size_t axis = 0; axis < node.size(); ++axis) {
    here.squared_distance += (node[axis] - search.point[axis]) * (node[axis] - search.point[axis]);
  }
  if (here.squared_distance <= search.reach) {
    auto& found = search.found;
    found.insert(std::ranges::upper_bound(found, here.squared_distance, {}, &Neighbour::squared_distance), here);
    if (found.size() > search.count) found.pop_back();
    if (found.size() == search.count) search.reach = found.back().squared_distance;
  }
  const double across = search.point[axes_[middle]] - node[axes_[middle]];
  const bool below = across < 0;
  visit(below ? begin : middle + 1, below ? middle : end, search);
  if (across * across <= search.reach) visit(below ? middle + 1 : begin, below ? end : middle, search);
}

std::vector<Neighbour> Neighbours::nearest(const Point& point, std::size_t count, double radius) const {
  Search search{point, count, radius * radius, {}};
  visit(0, order_.size(), search);
  return std::move(search.found);
}

}  // namespace foothill
