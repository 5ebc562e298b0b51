#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace foothill {

using Point = std::array<double, 6>;

struct Neighbour {
  double squared_distance;
  std::size_t index;
};

// A k-d tree.
class Neighbours {
 public:
  explicit Neighbours(std::vector<Point> points = {});

  // Up to `count` points within `radius`, nearest first.
  std::vector<Neighbour> nearest(const Point& point, std::size_t count, double radius) const;
  const std::vector<Point>& points() const { return points_; }

 private:
  struct Search;
  void build(std::size_t begin, std::size_t end);
  void visit(std::size_t begin, std::size_t end, Search& search) const;

  std::vector<Point> points_;
  // The middle of each range is its node: the index of a point, and the axis that the range is split along.
  std::vector<std::size_t> order_;
  std::vector<std::size_t> axes_;
};

}  // namespace foothill
