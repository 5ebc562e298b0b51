// Programs have no order. Two race if they touch one byte, one of them writes, and not both are atomic.
#include <map>
#include <tuple>
#include <utility>

#include "tile/ir/mistake.h"
#include "triton/run/trail.h"

namespace foothill::triton {
namespace {

using tile::text;

struct Row {
  Address start;
  Address end;
  const Visit* visit;
};

// The rows of those visits that lie among another program's, with a write among them, by address.
std::vector<Row> crowded_rows(std::vector<Visit>& visits) {
  const auto start = [](const Visit& visit) { return visit.span.start; };
  if (!std::ranges::is_sorted(visits, {}, start)) std::ranges::stable_sort(visits, {}, start);
  std::vector<Row> rows;
  for (auto first = visits.begin(), last = first; first != visits.end(); first = last) {
    bool is_shared = false;
    bool is_written = false;
    bool is_plain = false;
    for (Address end = first->span.end(); last != visits.end() && last->span.start < end; ++last) {
      end = std::max(end, last->span.end());
      is_shared |= last->program != first->program;
      is_written |= last->kind != Kind::load;
      is_plain |= last->kind != Kind::atomic;
    }
    for (auto visit = first; is_shared && is_written && is_plain && visit != last; ++visit) {
      const Span& span = visit->span;
      for (Address at = span.start; at < span.end(); at += std::max(span.stride, span.bytes))
        rows.push_back({at, at + span.bytes, &*visit});
    }
  }
  std::ranges::stable_sort(rows, {}, &Row::start);
  return rows;
}

class Sweep {
 public:
  Sweep(const Zone& zone, const Program& program, const Grid& grid, std::vector<Fault>& faults)
      : zone_(zone), program_(program), grid_(grid), faults_(faults) {}

  void add(const Row& row) {
    std::erase_if(open_, [&](const Open& open) { return open.furthest.end <= row.start; });
    const Visit& visit = *row.visit;
    Open* own = nullptr;
    for (Open& open : open_) {
      const Row& other = open.furthest.visit->program != visit.program ? open.furthest : open.next;
      if (other.end > row.start) meet(*other.visit, visit, row.start);
      if (is_alike(*open.furthest.visit, visit)) own = &open;
    }
    if (own == nullptr) return open_.push_back({row, {}});
    if (row.end > own->furthest.end) {
      if (own->furthest.visit->program != visit.program) own->next = own->furthest;
      own->furthest = row;
    } else if (row.end > own->next.end && own->furthest.visit->program != visit.program) {
      own->next = row;
    }
  }

 private:
  // Of the rows of visits that are alike: the one that reaches furthest, and the like of another program.
  struct Open {
    Row furthest;
    Row next;
  };

  // Whether what a store left is still there. Two such stores have stored the same where they meet.
  bool is_intact(const Visit& visit) {
    if (visit.digest == 0) return true;
    const auto [known, is_new] = intact_.try_emplace(&visit);
    if (is_new) known->second = digest_of(visit.span) == visit.digest;
    return known->second;
  }

  bool is_alike(const Visit& a, const Visit& b) {
    return std::tie(a.line, a.kind, a.is_guarded) == std::tie(b.line, b.kind, b.is_guarded) &&
           (a.kind != Kind::store || is_intact(a) == is_intact(b));
  }

  void meet(const Visit& a, const Visit& b, Address address) {
    if (a.is_guarded || b.is_guarded || (a.kind == b.kind && a.kind != Kind::store)) return;
    const auto is_to_blame = [](const Visit& visit) {
      return std::pair(visit.kind == Kind::rewrite ? 2 : visit.kind == Kind::store, visit.program);
    };
    const auto& [other, blamed] =
        std::minmax(a, b, [&](const Visit& x, const Visit& y) { return is_to_blame(x) < is_to_blame(y); });
    const bool rewrites = blamed.kind == Kind::rewrite;
    const std::string_view rule = rewrites ? kWholeBlock : kProgramRace;
    if ((rewrites && other.kind == Kind::load) || has_fault(faults_, rule, blamed.line)) return;
    if (a.kind == b.kind && is_intact(a) && is_intact(b)) return;
    constexpr std::array kVerbs{" loads", " stores to", " atomically updates"};
    const std::string place = text(" byte ", address - zone_.start, " of ", zone_name(zone_, program_));
    const std::string second = text(program_name(other.program, grid_), kVerbs[static_cast<int>(other.kind)]);
    const std::string where = other.line == blamed.line ? "" : text(" on line ", program_.lines[other.line].number);
    const std::string first = program_name(blamed.program, grid_);
    faults_.push_back(
        {rule, blamed.line,
         rewrites ? text(first, " writes back its whole block, and can undo it when ", second, place, where)
                  : text(first, kVerbs[static_cast<int>(blamed.kind)], place, ", and ", second, " it", where)});
  }

  const Zone& zone_;
  const Program& program_;
  const Grid& grid_;
  std::vector<Fault>& faults_;
  std::vector<Open> open_;
  std::map<const Visit*, bool> intact_;
};

}  // namespace

void find_races(Zone& zone, const Program& program, const Grid& grid, std::vector<Fault>& faults) {
  const std::vector<Row> rows = crowded_rows(zone.visits);
  Sweep sweep(zone, program, grid, faults);
  Address reached = 0;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (rows[at].start < reached || (at + 1 < rows.size() && rows[at + 1].start < rows[at].end)) sweep.add(rows[at]);
    reached = std::max(reached, rows[at].end);
  }
}

bool is_updated(const Zone& zone) {
  std::map<Span, Kind> first;  // within one program
  Index program = -1;
  for (const Visit& visit : zone.visits) {
    if (std::exchange(program, visit.program) != visit.program) first.clear();
    const Kind before = first.try_emplace(visit.span, visit.kind).first->second;
    if (before == Kind::atomic || (before == Kind::load && visit.kind == Kind::store)) return true;
  }
  return false;
}

}  // namespace foothill::triton
