#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>

#include "launch/footprint.h"

namespace foothill {

// A mark from 0 to 7 on every byte, at first 0. It is exact for strided views, and for views of one stride, such as
// the columns of a matrix, its size and time do not grow with their length.
class ByteMap {
 public:
  using Mark = std::uint8_t;
  using Marks = unsigned;  // bit m stands for the mark m

  ByteMap();

  void assign(const Footprint& footprint, Mark mark);
  // Those on any of its bytes.
  Marks marks_on(const Footprint& footprint) const;
  // Calls visit(start, bytes) for each longest run within the range that has a mark other than 0, in order.
  void each_run(const std::function<void(Address, std::int64_t)>& visit,
                Address low = std::numeric_limits<Address>::min(),
                Address high = std::numeric_limits<Address>::max()) const;
  // True only if every byte has the mark 0.
  bool empty() const { return pieces_.size() == 1; }
  // The measure of its memory.
  std::size_t size() const;

 private:
  // It reaches to the next piece. Where it has a pattern, a byte's mark is the pattern's at its address modulo
  // `period`.
  struct Piece {
    Mark mark = 0;
    std::int64_t period = 0;
    std::shared_ptr<const ByteMap> pattern;

    bool operator==(const Piece&) const = default;
  };
  struct Window;
  using Pieces = std::map<Address, Piece>;

  void assign(const Window& window, Mark mark);
  void replace(Address from, Address to, const Piece& piece);
  void collect(const Window& window, Marks& found) const;
  // Calls visit(from, to, piece) for the part of each piece that is within the range.
  template <typename Visit>
  void each_piece(Address from, Address to, Visit visit) const;
  void each_marked(Address from, Address to, Address shift, const std::function<void(Address, Address)>& visit) const;

  Pieces pieces_;
};

}  // namespace foothill
