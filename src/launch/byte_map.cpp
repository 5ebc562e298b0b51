#include "launch/byte_map.h"

#include <limits>
#include <vector>

namespace foothill {
namespace {

constexpr Address kLowest = std::numeric_limits<Address>::min();
constexpr Address kHighest = std::numeric_limits<Address>::max();

std::int64_t modulo(std::int64_t a, std::int64_t b) { return a - floor_div(a, b) * b; }

}  // namespace

// The bytes of a footprint, or of a row of one, that lie from `from` up to `to`.
struct ByteMap::Window {
  Window(const Footprint::Part& whole, Address from, Address to)
      : part(whole), from(std::max(from, whole.start)), to(std::min(to, whole.start + whole.extent)) {}

  bool empty() const { return from >= to; }
  Window within(Address low, Address high) const { return {part, std::max(from, low), std::min(to, high)}; }
  // Whether its bytes repeat, in step with those of the piece.
  bool repeats_with(const Piece& piece) const {
    const std::int64_t period = part.period();
    return period > 0 && part.row(0).extent <= period && to - from > 2 * period &&
           (!piece.pattern || piece.period == period);
  }
  // One period of them. A row that crosses its end comes round to its start.
  std::array<Window, 2> folded() const {
    Footprint::Part row = part.row(0);
    row.start = modulo(row.start, part.period());
    Footprint::Part before = row;
    before.start -= part.period();
    return {Window(row, 0, part.period()), Window(before, 0, part.period())};
  }
  // Until visit(row) gives false.
  template <typename Visit>
  void each_row(Visit visit) const {
    const std::int64_t first = floor_div(from - part.start - part.row(0).extent, part.period()) + 1;
    const std::int64_t last = std::min(floor_div(to - 1 - part.start, part.period()), part.axes[0].count - 1);
    for (std::int64_t index = std::max<std::int64_t>(0, first); index <= last; ++index) {
      if (!visit(Window(part.row(index), from, to))) return;
    }
  }
  bool has_bytes() const {
    bool found = !empty() && part.axes.empty();
    if (!empty() && !found) each_row([&](const Window& row) { return !(found = row.has_bytes()); });
    return found;
  }

  Footprint::Part part;
  Address from;
  Address to;
};

ByteMap::ByteMap() : pieces_{{kLowest, {}}} {}

template <typename Visit>
void ByteMap::each_piece(Address from, Address to, Visit visit) const {
  for (auto at = std::prev(pieces_.upper_bound(from)); at != pieces_.end() && at->first < to; ++at) {
    const auto next = std::next(at);
    visit(std::max(from, at->first), next == pieces_.end() ? to : std::min(to, next->first), at->second);
  }
}

void ByteMap::replace(Address from, Address to, const Piece& piece) {
  auto end = pieces_.upper_bound(to);
  const Piece after = std::prev(end)->second;
  end = pieces_.erase(pieces_.lower_bound(from), end);
  if (std::prev(end)->second != piece) pieces_.emplace_hint(end, from, piece);
  if (after != piece) pieces_.emplace_hint(end, to, after);
}

void ByteMap::assign(const Footprint& footprint, Mark mark) {
  if (!footprint.empty()) assign(Window(footprint.whole(), kLowest, kHighest), mark);
}

void ByteMap::assign(const Window& window, Mark mark) {
  if (window.empty()) return;
  if (window.part.axes.empty()) return replace(window.from, window.to, {mark});
  std::vector<std::pair<Window, Piece>> changing;
  each_piece(window.from, window.to, [&](Address from, Address to, const Piece& piece) {
    if (piece != Piece{mark}) changing.emplace_back(window.within(from, to), piece);
  });
  for (const auto& [own, piece] : changing) {
    if (!own.repeats_with(piece)) {
      own.each_row([&](const Window& row) { return assign(row, mark), true; });
      continue;
    }
    const std::int64_t period = own.part.period();
    const auto pattern = std::make_shared<ByteMap>(piece.pattern ? *piece.pattern : ByteMap());
    if (!piece.pattern) pattern->replace(0, period, piece);
    for (const Window& row : own.folded()) pattern->assign(row, mark);
    const bool is_even = pattern->marks_on({0, period}) == 1U << mark;
    replace(own.from, own.to, is_even ? Piece{mark} : Piece{0, period, pattern});
  }
}

ByteMap::Marks ByteMap::marks_on(const Footprint& footprint) const {
  if (footprint.empty()) return 0;
  // Nearly every launch asks about bytes that lie in one plain piece.
  const auto next = pieces_.upper_bound(footprint.start());
  const Piece& first = std::prev(next)->second;
  if (!first.pattern && (next == pieces_.end() || footprint.end() <= next->first)) return 1U << first.mark;
  Marks found = 0;
  collect(Window(footprint.whole(), kLowest, kHighest), found);
  return found;
}

void ByteMap::collect(const Window& window, Marks& found) const {
  if (window.empty()) return;
  each_piece(window.from, window.to, [&](Address from, Address to, const Piece& piece) {
    const Window own = window.within(from, to);
    if (!piece.pattern) {
      if ((found >> piece.mark & 1U) == 0 && own.has_bytes()) found |= 1U << piece.mark;
    } else if (own.part.axes.empty()) {
      const Footprint run(modulo(from, piece.period), to - from);
      for (const Address shift : {Address{0}, -piece.period})
        piece.pattern->collect(Window(run.shifted(shift).whole(), 0, piece.period), found);
    } else if (own.repeats_with(piece)) {
      for (const Window& row : own.folded()) piece.pattern->collect(row, found);
    } else {
      const Marks possible = piece.pattern->marks_on({0, piece.period});
      own.each_row([&](const Window& row) { return collect(row, found), (found & possible) != possible; });
    }
  });
}

void ByteMap::each_marked(Address from, Address to, Address shift,
                          const std::function<void(Address, Address)>& visit) const {
  each_piece(from, to, [&](Address low, Address high, const Piece& piece) {
    if (piece.mark != 0) visit(low + shift, high + shift);
    if (!piece.pattern) return;
    for (Address start = low - modulo(low, piece.period); start < high; start += piece.period) {
      piece.pattern->each_marked(std::max(low, start) - start, std::min(high - start, piece.period), shift + start,
                                 visit);
    }
  });
}

void ByteMap::each_run(const std::function<void(Address, std::int64_t)>& visit, Address low, Address high) const {
  Address start = 0;
  Address end = 0;
  each_marked(low, high, 0, [&](Address from, Address to) {
    if (from != end && end != start) visit(start, end - start);
    if (from != end) start = from;
    end = to;
  });
  if (end != start) visit(start, end - start);
}

std::size_t ByteMap::size() const {
  std::size_t total = pieces_.size();
  for (const auto& [start, piece] : pieces_) total += piece.pattern ? piece.pattern->size() : 0;
  return total;
}

}  // namespace foothill
