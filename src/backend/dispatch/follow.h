#pragma once

#include "backend/dispatch/poison.h"
#include "backend/runtime/scope.h"
#include "check/unwritten.h"

namespace foothill {

// Follows unwritten memory through one launch: reports where it matters, and else gives the launch its residue.
class Follower {
 public:
  static bool is_needed(const Launch& launch);

  // Before the kernel runs. `arguments` are on the CPU, and the launch's first operands are their tensors.
  Follower(const Plan& plan, Launch& launch, const torch::jit::Stack& arguments);
  // After it. `results` has every tensor that it returned, where the device keeps it.
  void finish(const torch::jit::Stack& arguments, const std::vector<at::Tensor>& results);

 private:
  struct Input {
    std::size_t operand;
    at::Tensor tensor;
    Share share;
  };

  void survey(const torch::jit::Stack& arguments);
  bool steers(const Operand& operand) const;
  bool report_steering();
  void report(const Input& input, const std::string& detail);
  at::Tensor marks_at(int position) const;
  at::Tensor pointwise_marks(const torch::jit::Stack& arguments) const;
  void follow_by_trial(const torch::jit::Stack& arguments, const std::vector<at::Tensor>& results, Residue& residue);
  void follow_by_rows(const std::vector<at::Tensor>& outputs, Residue& residue) const;
  Lineage lineage(const Input& input) const;

  const Plan& plan_;
  Launch& launch_;
  std::vector<Input> inputs_;  // that it reads, and that have unwritten bytes
  at::Tensor marks_;           // of its outputs, where those are known beforehand
  Trial trial_;
  bool is_over_ = false;
};

// Adds what the kernel has said that it leaves undefined to the launch's residue.
void add_left(Launch& launch, const KernelScope& scope, const std::vector<at::Tensor>& results);

std::vector<at::Tensor> tensors_in(const torch::jit::Stack& stack);

}  // namespace foothill
