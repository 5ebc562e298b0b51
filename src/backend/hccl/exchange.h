#pragma once

#include <cstdint>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

namespace foothill {

using Tensors = std::vector<at::Tensor>;

// A flat view of a dense tensor. An undefined one has no bytes.
at::Tensor bytes_of(const at::Tensor& tensor);

// The values of collectives, on contiguous CPU tensors, by Gloo. Each call returns when it is done.
// All are made of the few primitives that every release of Gloo has for every dtype.
class Exchange {
 public:
  explicit Exchange(c10::intrusive_ptr<c10d::Backend> gloo) : gloo_(std::move(gloo)) {}

  // Leaves its argument alone.
  at::Tensor reduced(const at::Tensor& values, const c10d::ReduceOp& op) const;
  void broadcast(const at::Tensor& tensor, int root) const;
  // One piece for each rank; an undefined piece is an empty one.
  void all_to_all(const Tensors& received, const Tensors& sent) const;
  std::int64_t largest(std::int64_t value) const;

  // These two only start, since two ranks may both send first.
  c10::intrusive_ptr<c10d::Work> send(const at::Tensor& tensor, int peer, int tag) const;
  c10::intrusive_ptr<c10d::Work> receive(const at::Tensor& tensor, int peer, int tag) const;

  c10d::Backend& gloo() const { return *gloo_; }

 private:
  c10::intrusive_ptr<c10d::Backend> gloo_;
};

}  // namespace foothill
