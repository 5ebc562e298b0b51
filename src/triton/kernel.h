#pragma once

#include "launch/chip.h"
#include "triton/chip/memory.h"
#include "triton/run/request.h"

namespace foothill::triton {

struct Outcome {
  Measures::OfSchedule schedule;
  std::vector<Fault> faults;
  std::vector<int> assumed_lines;
  Undo undo;
  // These two need the trail.
  std::vector<Touch> touches;
  std::vector<int> updated;  // parameters that it reads and then writes; found only without values
};

// A compiled kernel. Any threads may launch it.
class Kernel {
 public:
  // With `doubles`, loops double their buffers where they have the room.
  Kernel(Program source, Chip chip, bool doubles);

  // Throws Stopped.
  Outcome launch(const Request& request) const;

  const Program& program() const { return program_; }
  const std::vector<Need>& needs() const { return needs_; }
  bool reads(int parameter) const { return read_[parameter]; }
  bool writes(int parameter) const { return written_[parameter]; }
  // Whether what the parameter points to decides an address, a mask or the way through the kernel.
  bool is_steered_by(int parameter) const { return steering_[parameter]; }
  // Through a pointer that it makes from an integer.
  bool writes_anywhere() const { return writes_anywhere_; }

 private:
  Measures::OfSchedule time(const std::vector<Pipes>& programs, const Request& request) const;

  Program program_;
  Program control_;  // what runs in its place without values
  Chip chip_;
  std::vector<Need> needs_;
  std::vector<bool> read_;
  std::vector<bool> written_;
  std::vector<bool> steering_;
  bool writes_anywhere_ = false;
  bool follows_values_ = false;
  bool has_dot_ = false;
  bool keeps_order_ = false;  // its results or its output depend on the order of its programs
};

}  // namespace foothill::triton
