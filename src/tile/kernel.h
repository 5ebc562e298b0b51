#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "tile/run/interpreter.h"
#include "tile/schedule/simulator.h"

namespace foothill::tile {

// A compiled kernel. Any threads may launch it.
class Kernel {
 public:
  struct Prediction {
    Summary summary;
    double startup = 0;
    std::vector<Touch> touches;  // if they were asked for
    Traces traces;

    double seconds() const { return startup + summary.seconds; }
  };

  // A launch, in full.
  struct Replay {
    TaskGraph graph;
    Schedule schedule;
    double startup = 0;
  };

  struct Change {
    std::optional<std::vector<Merge>> vector;
    std::optional<std::vector<Merge>> l1_reuse;
    std::optional<std::vector<Merge>> cube;
    std::optional<int> stitched_roots;
  };

  struct News {
    std::vector<Warning> warnings;
    bool rescheduled = false;  // the latest launch differs from the one before
  };

  // Throws Mistake. Without `values`, a launch computes only what its control flow needs.
  Kernel(Program source, RuntimeOptions options, CostModel costs, bool values);

  // Throws Mistake, or std::invalid_argument if an argument does not have its parameter's shape.
  Prediction launch(std::span<const Argument> arguments, Threads threads, Occasion occasion,
                    bool lists_touches = false);

  const Program& program() const { return program_; }
  const Chip& chip() const { return costs_.chip(); }
  Index launches() const;
  // How many launches were simulated; the others were equal to one of them.
  Index simulations() const;
  bool has_news() const;
  News take_news();
  // Simulates the slowest launch so far, or the latest, again. Throws std::logic_error before the first.
  Replay replay(bool slowest) const;
  // What the slowest would take with these merges throughout, or with so many root functions stitched.
  double seconds_with(const Change& change) const;

 private:
  struct Known {
    Course course;
    double startup = 0;
    double seconds = -1;
  };
  // What launches of one course have in common.
  struct Common {
    Summary summary;
    std::optional<std::vector<Touch>> touches;  // but for those that the interpreter tells
  };
  struct Earlier {
    bool operator()(const Course& a, const Course& b) const;
  };

  void check(std::span<const Argument> arguments) const;
  const Common& common_to(const Course& course, bool with_touches);
  Known known(bool slowest) const;
  void add_warnings(const std::vector<Warning>& warnings);

  Program program_;
  std::optional<Program> control_;  // what runs in its place without values
  RuntimeOptions options_;
  CostModel costs_;

  mutable std::mutex mutex_;
  std::map<Course, Common, Earlier> courses_;
  std::size_t remembered_ = 0;  // integers, in all of that
  Known latest_;
  Known slowest_;
  Index launches_ = 0;
  Index simulations_ = 0;
  std::vector<Warning> told_;
  News news_;
};

}  // namespace foothill::tile
