#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/launch.h"
#include "triton/ir/program.h"

// The bytes that a launch's programs touch, and what is wrong with that.
namespace foothill::triton {

// The kinds of finding that kernels have, as check/rules.cpp has them.
inline constexpr std::string_view kStoreOutOfBounds = "triton-store-out-of-bounds";
inline constexpr std::string_view kLoadOutOfBounds = "triton-load-out-of-bounds";
inline constexpr std::string_view kProgramRace = "triton-race";
inline constexpr std::string_view kWholeBlock = "triton-whole-block";
inline constexpr std::string_view kUnverified = "triton-unverified";

struct Fault {
  std::string_view rule;
  int line = 0;
  std::string detail;
};

// Keeps the first of a rule on a line.
void add_fault(std::vector<Fault>& faults, Fault fault);
bool has_fault(const std::vector<Fault>& faults, std::string_view rule, int line);

// Rows of bytes. Where there is one, the stride is 0.
struct Span {
  Address start = 0;
  Index bytes = 0;
  Index rows = 1;
  Index stride = 0;

  Address end() const { return start + (rows - 1) * stride + bytes; }
  auto operator<=>(const Span&) const = default;
};

// The same bytes in fewer spans, which may still overlap.
void merge(std::vector<Span>& spans);
// Of what memory holds there now.
std::uint64_t digest_of(const Span& span);

enum class Kind : std::uint8_t {
  load,
  store,
  atomic,
  rewrite,  // the block of a store whose mask is no box, which the device reads and writes back
};

struct Visit {
  Span span;
  std::uint64_t digest = 0;  // of what a store left; 0 while nothing has been stored near it since
  Index program = 0;
  int line = 0;
  Kind kind = Kind::load;
  bool is_guarded = false;  // the program has let an atomic decide whether it gets here, as with a lock
};

// A storage, and what has been done to it.
struct Zone {
  Address start = 0;
  Address end = 0;
  int parameter = kNone;
  bool may_change = false;  // in this launch
  std::vector<Span> reads;
  std::vector<Span> writes;
  std::vector<Visit> visits;  // where it may change
  // The visits from this one on have no digests yet, and their stores lie between these two addresses.
  std::size_t undigested = 0;
  Address lowest = 0;
  Address highest = 0;

  void take_digests();
};

using Grid = std::array<Index, 3>;

// "program 3", or "program (3, 0)" on a grid of two axes.
std::string program_name(Index program, const Grid& grid);
// "`out`"
std::string zone_name(const Zone& zone, const Program& program);

// Call once every program has run. Without values, two stores are taken to store the same.
void find_races(Zone& zone, const Program& program, const Grid& grid, std::vector<Fault>& faults);

// Whether a program reads bytes and then writes them, so that a second launch would not give the same.
bool is_updated(const Zone& zone);

// `footprint`, at each of `picks`.
struct Touch {
  Footprint footprint;
  Picks picks;
  bool writes = false;
};

void add_touches(std::vector<Span> spans, bool writes, std::vector<Touch>& touches);

}  // namespace foothill::triton
