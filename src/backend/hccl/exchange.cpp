#include "backend/hccl/exchange.h"

#include "backend/aten.h"

namespace foothill {

using c10d::ReduceOp;

namespace {

// An undefined tensor has no bytes.
at::Tensor flat_bytes(const at::Tensor& tensor) {
  return tensor.defined() && tensor.numel() > 0 ? tensor.view(at::kByte) : at::empty({0}, at::kByte);
}

}  // namespace

Exchange Exchange::for_marks() const {
  Exchange own = *this;
  own.has_marks_ = true;
  return own;
}

at::Tensor Exchange::reduced(const at::Tensor& values, const ReduceOp& op) const {
  const at::ScalarType type = values.scalar_type();
  Tensors sum{values.to(values.is_floating_point() ? at::promote_types(type, at::kFloat) : at::kLong, false, true)};
  c10d::AllreduceOptions options;
  options.reduceOp = op == ReduceOp::AVG || has_marks_ ? ReduceOp(ReduceOp::SUM) : op;
  gloo_->allreduce(sum, options)->wait();
  return (op == ReduceOp::AVG ? sum[0] / gloo_->getSize() : sum[0]).to(type);
}

void Exchange::broadcast(const at::Tensor& tensor, int root) const {
  Tensors bytes{flat_bytes(tensor)};
  c10d::BroadcastOptions options;
  options.rootRank = root;
  gloo_->broadcast(bytes, options)->wait();
}

void Exchange::all_to_all(const Tensors& received, const Tensors& sent) const {
  Tensors outgoing;
  std::vector<std::int64_t> sent_sizes;
  std::vector<std::int64_t> received_sizes;
  for (const at::Tensor& piece : sent) sent_sizes.push_back(outgoing.emplace_back(flat_bytes(piece)).numel());
  for (const at::Tensor& piece : received) received_sizes.push_back(flat_bytes(piece).numel());
  at::Tensor input = at::cat(outgoing);
  at::Tensor output =
      at::empty({std::accumulate(received_sizes.begin(), received_sizes.end(), std::int64_t{0})}, at::kByte);
  const Tensors pieces = output.split_with_sizes(received_sizes);
  gloo_->alltoall_base(output, input, received_sizes, sent_sizes)->wait();
  for (std::size_t rank = 0; rank < received.size(); ++rank) flat_bytes(received[rank]).copy_(pieces[rank]);
}

Tensors Exchange::gathered(const at::Tensor& bytes) const {
  std::vector<Tensors> all{at::empty({gloo_->getSize(), bytes.numel()}, at::kByte).unbind()};
  Tensors own{bytes};
  gloo_->allgather(all, own)->wait();
  return all[0];
}

void Exchange::send(const at::Tensor& tensor, int peer, int tag) const {
  Tensors bytes{flat_bytes(tensor)};
  if (tensor.numel() > 0) gloo_->send(bytes, peer, tag)->wait();
}

void Exchange::receive(const at::Tensor& tensor, int peer, int tag) const {
  Tensors bytes{flat_bytes(tensor)};
  if (tensor.numel() > 0) gloo_->recv(bytes, peer, tag)->wait();
}

at::Tensor Exchange::swapped(const at::Tensor& bytes, int peer, int out_tag, int in_tag) const {
  Tensors own{bytes};
  Tensors theirs{at::empty_like(bytes)};
  const auto receiving = gloo_->recv(theirs, peer, in_tag);
  gloo_->send(own, peer, out_tag)->wait();
  receiving->wait();
  return theirs[0];
}

}  // namespace foothill
