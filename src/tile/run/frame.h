#pragma once

#include "tile/run/arguments.h"
#include "tile/run/undefined.h"

namespace foothill::tile {

// One thread of a launch: its registers and variables. control.cpp has its control flow, and frame.cpp its tensors.
class Frame {
 public:
  Frame(const Program& program, std::span<const Argument> arguments, Findings& findings, Threads threads);

  void run(int block);
  std::vector<Index> take_loads() { return std::move(loads_); }

 private:
  struct Store {
    int target;
    Index share;  // of the loop's iterations
    Box box;
  };

  void control(const Instruction& instruction);
  void loop(const Instruction& instruction);
  bool may_share(const Sharing& sharing, Index iterations);
  bool loop_on_threads(const Instruction& instruction, const Range& range);
  static bool collide(std::vector<Store>& stores);
  Index load(const Instruction& instruction);

  // The register's array, made now if it was only declared.
  Array& array(int id);
  Sizes sizes_of(const Instruction& instruction);
  void operate(const Instruction& instruction, const Instruction* next);
  void chain(std::span<const Instruction> steps, const Instruction* next);
  void note_overrun(const Instruction& instruction, Array& result);
  void own(int id);
  void prepare_store(Call& call);
  void detach_relatives(int id, const Array& changed);
  Array destination(std::span<const Instruction> makers, const Dims& sizes, const Instruction* next);
  void release(const Instruction& instruction);

  const Program& program_;
  Findings& findings_;
  Threads threads_;
  Scalars scalars_;
  std::vector<Array> registers_;
  std::vector<Index> loads_;
  // While it runs a share of a loop: which tensors others store into as well, and where it has.
  const Sharing* sharing_ = nullptr;
  std::vector<Store> stores_;
  std::vector<const Instruction*> colliding_;  // loops that turned out to need their order
  // For the instruction at hand.
  std::vector<Array*> inputs_;
  std::vector<Dims> input_sizes_;
};

}  // namespace foothill::tile
