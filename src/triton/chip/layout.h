#pragma once

#include "triton/chip/need.h"

namespace foothill::triton {

// The buffers of a kernel, over the steps that the device's compiler makes of it.
class Layout {
 public:
  struct Room {
    Space space = Space::unified;
    Index bytes = 0;
    Id value = kNone;
    int line = 0;
    bool is_scratch = false;
    bool is_moved = false;
    bool is_doubled = false;  // where loops double
    int first = 0;            // step
    int last = 0;
    std::vector<int> may_replace;  // inputs of the step that makes it
  };

  // It lives from this step on, or from the kernel's start.
  int add(Room room, bool from_start = false);
  void use(int room);
  // To or from the chip's memory.
  void move(int room);
  void next_step() { ++step_; }
  void begin_loop() { loops_.push_back({++step_}); }
  void end_loop();
  Room& operator[](int room) { return rooms_[room]; }

  // Where each buffer takes the first gap that holds it, first those that are moved, and otherwise in the order in
  // which they are made.
  Index first_fit(Space space, bool doubles) const;
  // What is live when most is.
  std::vector<Need::Live> peak(Space space) const;

 private:
  struct Loop {
    int first;
    std::vector<int> outer;  // rooms that it uses, which last to its end
  };

  // A result takes the place of an input that dies there.
  std::vector<Room> shared(Space space) const;

  std::vector<Room> rooms_;
  std::vector<Loop> loops_;
  int step_ = 1;
};

}  // namespace foothill::triton
