#pragma once

#include <functional>
#include <span>
#include <stdexcept>

#include "tile/run/arguments.h"
#include "triton/run/trail.h"

namespace foothill::triton {

struct Argument {
  Index integer = 0;  // or an address
  double real = 0;
  Footprint storage;             // that a pointer may move in
  std::optional<Index> assumed;  // what loads give, where its values were skipped
};

struct Request {
  Grid grid{1, 1, 1};
  std::span<const Argument> arguments;
  // The storage that holds an address which a kernel has made from an integer.
  std::function<std::optional<Footprint>(Address)> find;
  tile::Threads threads{};
  bool has_values = true;  // otherwise nothing is stored, and only what steers the kernel is computed
  bool keeps_trail = false;
  bool keeps_undo = false;
  bool is_rehearsal = false;  // it prints nothing, and a program that cannot go on just ends
};

// What memory held before stores, in their order.
class Undo {
 public:
  void save(Address start, Index bytes);
  void append(const Undo& later);
  void restore() const;

 private:
  std::vector<std::pair<Address, Index>> runs_;
  std::vector<char> bytes_;
};

// The kernel cannot go on.
struct Stopped : std::runtime_error {
  Stopped(int line, const std::string& message) : std::runtime_error(message), line(line) {}

  int line;
};

}  // namespace foothill::triton
