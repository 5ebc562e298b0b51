#pragma once

#include <cstdint>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

namespace foothill {

using Tensors = std::vector<at::Tensor>;

// Which ranks of a group run. Each of the others is implied: it is taken to hold what the last live rank before it
// holds, or else the first.
struct Peers {
  int own = 0;
  int size = 0;
  std::vector<int> live;  // in order

  // Among the live ranks, of the one that is this rank or stands for it.
  int place_of(int rank) const;
  bool is_implied(int rank) const { return live[place_of(rank)] != rank; }
  bool stands_for(int rank) const { return rank != own && place_of(rank) == place_of(own); }
  // For how many this rank counts.
  int weight() const;
};

// The values of collectives, on flat CPU tensors, by Gloo. Each call returns when it is done.
// All are made of the few primitives that every release of Gloo has for every dtype.
class Exchange {
 public:
  // `gloo` joins the live ranks. It is null where there is only one.
  Exchange(c10::intrusive_ptr<c10d::Backend> gloo, Peers peers)
      : gloo_(std::move(gloo)), peers_(std::make_shared<const Peers>(std::move(peers))) {}

  // One for flags, in which any reduction is an "or".
  Exchange for_marks() const;

  // Leaves its argument alone.
  at::Tensor reduced(const at::Tensor& values, const c10d::ReduceOp& op) const;
  void broadcast(const at::Tensor& tensor, int root) const;
  // One piece for each rank; an undefined piece is an empty one.
  void all_to_all(const Tensors& received, const Tensors& sent) const;
  // Each live rank's bytes, of which all have as many.
  Tensors gathered(const at::Tensor& bytes) const;

  // An implied peer sends zeros.
  void send(const at::Tensor& tensor, int peer, int tag) const;
  void receive(const at::Tensor& tensor, int peer, int tag) const;
  // A live peer's bytes for these.
  at::Tensor swapped(const at::Tensor& bytes, int peer, int out_tag, int in_tag) const;

  c10d::Backend* gloo() const { return gloo_.get(); }
  const Peers& peers() const { return *peers_; }

 private:
  void swap_among_live(const Tensors& received, const Tensors& sent) const;

  c10::intrusive_ptr<c10d::Backend> gloo_;
  std::shared_ptr<const Peers> peers_;
  bool has_marks_ = false;
};

}  // namespace foothill
