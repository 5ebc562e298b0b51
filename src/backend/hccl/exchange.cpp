#include "backend/hccl/exchange.h"

#include "backend/aten.h"

namespace foothill {

using c10d::ReduceOp;

namespace {

// An undefined tensor has no bytes.
at::Tensor flat_bytes(const at::Tensor& tensor) {
  return tensor.defined() && tensor.numel() > 0 ? tensor.view(at::kByte) : at::empty({0}, at::kByte);
}

// As often as it takes.
void fill_with(const at::Tensor& piece, const at::Tensor& model) {
  const at::Tensor to = flat_bytes(piece);
  const at::Tensor from = flat_bytes(model);
  if (from.numel() == 0) return static_cast<void>(to.zero_());
  to.copy_(from.numel() == to.numel() ? from : from.repeat(to.numel() / from.numel() + 1).narrow(0, 0, to.numel()));
}

}  // namespace

int Peers::place_of(int rank) const {
  return std::max(0, static_cast<int>(std::ranges::upper_bound(live, rank) - live.begin()) - 1);
}

int Peers::weight() const {
  const int place = place_of(own);
  return (place + 1 < std::ssize(live) ? live[place + 1] : size) - (place > 0 ? own : 0);
}

Exchange Exchange::for_marks() const {
  Exchange own = *this;
  own.has_marks_ = true;
  return own;
}

at::Tensor Exchange::reduced(const at::Tensor& values, const ReduceOp& op) const {
  const at::ScalarType type = values.scalar_type();
  const bool scales = op == ReduceOp::PREMUL_SUM && !has_marks_;
  const at::Tensor own =
      scales ? values * static_cast<const c10d::NCCLPreMulSumSupplement&>(*op.supplement_).double_factor : values;
  Tensors sum{own.to(at::isIntegralType(type, true) ? at::kLong : at::promote_types(type, at::kFloat), false, true)};
  c10d::AllreduceOptions options;
  options.reduceOp = op == ReduceOp::AVG || scales || has_marks_ ? ReduceOp(ReduceOp::SUM) : op;
  if (const int weight = peers_->weight(); weight > 1) {
    if (options.reduceOp == ReduceOp::SUM) sum[0].mul_(weight);
    if (options.reduceOp == ReduceOp::PRODUCT) sum[0].pow_(weight);
    if (options.reduceOp == ReduceOp::BXOR) sum[0].mul_(weight % 2);
  }
  if (gloo_) gloo_->allreduce(sum, options)->wait();
  return (op == ReduceOp::AVG ? sum[0] / peers_->size : sum[0]).to(type);
}

void Exchange::broadcast(const at::Tensor& tensor, int root) const {
  if (!gloo_) return;
  Tensors bytes{flat_bytes(tensor)};
  c10d::BroadcastOptions options;
  options.rootRank = peers_->place_of(root);
  gloo_->broadcast(bytes, options)->wait();
}

void Exchange::swap_among_live(const Tensors& received, const Tensors& sent) const {
  if (!gloo_) return fill_with(received[peers_->own], sent[peers_->own]);
  Tensors outgoing;
  std::vector<std::int64_t> sent_sizes;
  std::vector<std::int64_t> received_sizes;
  for (const int rank : peers_->live) {
    sent_sizes.push_back(outgoing.emplace_back(flat_bytes(sent[rank])).numel());
    received_sizes.push_back(flat_bytes(received[rank]).numel());
  }
  at::Tensor input = at::cat(outgoing);
  at::Tensor output =
      at::empty({std::accumulate(received_sizes.begin(), received_sizes.end(), std::int64_t{0})}, at::kByte);
  const Tensors pieces = output.split_with_sizes(received_sizes);
  gloo_->alltoall_base(output, input, received_sizes, sent_sizes)->wait();
  for (std::size_t place = 0; place < pieces.size(); ++place)
    flat_bytes(received[peers_->live[place]]).copy_(pieces[place]);
}

void Exchange::all_to_all(const Tensors& received, const Tensors& sent) const {
  swap_among_live(received, sent);
  for (int rank = 0; rank < peers_->size; ++rank) {
    if (peers_->is_implied(rank)) fill_with(received[rank], received[peers_->live[peers_->place_of(rank)]]);
  }
}

Tensors Exchange::gathered(const at::Tensor& bytes) const {
  Tensors own{bytes};
  if (!gloo_) return own;
  std::vector<Tensors> all{at::empty({gloo_->getSize(), bytes.numel()}, at::kByte).unbind()};
  gloo_->allgather(all, own)->wait();
  return all[0];
}

void Exchange::send(const at::Tensor& tensor, int peer, int tag) const {
  Tensors bytes{flat_bytes(tensor)};
  if (tensor.numel() > 0 && !peers_->is_implied(peer)) gloo_->send(bytes, peers_->place_of(peer), tag)->wait();
}

void Exchange::receive(const at::Tensor& tensor, int peer, int tag) const {
  Tensors bytes{flat_bytes(tensor)};
  if (tensor.numel() == 0 || peers_->is_implied(peer)) return static_cast<void>(bytes[0].zero_());
  gloo_->recv(bytes, peers_->place_of(peer), tag)->wait();
}

at::Tensor Exchange::swapped(const at::Tensor& bytes, int peer, int out_tag, int in_tag) const {
  Tensors own{bytes};
  Tensors theirs{at::empty_like(bytes)};
  const auto receiving = gloo_->recv(theirs, peers_->place_of(peer), in_tag);
  gloo_->send(own, peers_->place_of(peer), out_tag)->wait();
  receiving->wait();
  return theirs[0];
}

}  // namespace foothill
