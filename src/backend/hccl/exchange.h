#pragma once

#include <cstdint>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

namespace foothill {

using Tensors = std::vector<at::Tensor>;

// The values of collectives, on flat CPU tensors, by Gloo. Each call returns when it is done.
// All are made of the few primitives that every release of Gloo has for every dtype.
class Exchange {
 public:
  explicit Exchange(c10::intrusive_ptr<c10d::Backend> gloo) : gloo_(std::move(gloo)) {}

  // One for flags, in which any reduction is an "or".
  Exchange for_marks() const;

  // Leaves its argument alone.
  at::Tensor reduced(const at::Tensor& values, const c10d::ReduceOp& op) const;
  void broadcast(const at::Tensor& tensor, int root) const;
  // One piece for each rank; an undefined piece is an empty one.
  void all_to_all(const Tensors& received, const Tensors& sent) const;
  // Each rank's bytes, of which all have as many.
  Tensors gathered(const at::Tensor& bytes) const;

  void send(const at::Tensor& tensor, int peer, int tag) const;
  void receive(const at::Tensor& tensor, int peer, int tag) const;
  // The peer's bytes for these.
  at::Tensor swapped(const at::Tensor& bytes, int peer, int out_tag, int in_tag) const;

  c10d::Backend& gloo() const { return *gloo_; }

 private:
  c10::intrusive_ptr<c10d::Backend> gloo_;
  bool has_marks_ = false;
};

}  // namespace foothill
