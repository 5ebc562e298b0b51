#pragma once

#include <deque>

#include "triton/run/compute.h"
#include "triton/run/request.h"

namespace foothill::triton {

// What some programs of a launch have done.
struct Log {
  std::deque<Zone> zones;  // one for each parameter, of which those that share a storage use the first; then any others
  std::vector<Fault> faults;
  Undo undo;
  double moved_bytes = 0;
  double cube_flops = 0;
  double vector_ops = 0;
  std::size_t visits = 0;
  std::vector<int> assumed_lines;  // where skipped values have steered it
};

// Runs programs, one after another.
class Frame {
 public:
  Frame(const Program& program, const Request& request, const std::vector<bool>& written, bool writes_anywhere);

  // Throws Stopped. Returns what it takes on a core.
  Pipes run(Index number);

  Log log;
  bool is_alone = true;  // no other thread runs programs of the launch

 private:
  friend class Accessor;

  // These two are false once the program has returned.
  bool run(const Block& block);
  bool steer(const Instruction& instruction);
  bool loop(const Instruction& instruction);
  void pass(const std::vector<Id>& from, const std::vector<Id>& to);
  void combine(const Call& call);
  void report(const Call& call);
  void access(const Call& call);

  const Program& program_;
  const Request& request_;
  bool writes_anywhere_;
  std::vector<Value> values_;
  std::vector<Value> passing_;
  std::vector<int> zone_of_;  // by parameter
  Index number_ = 0;
  bool is_guarded_ = false;
  Pipes pipes_;
};

}  // namespace foothill::triton
