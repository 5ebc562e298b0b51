#include "backend/hccl/exchange.h"

#include "backend/aten.h"

namespace foothill {

using c10d::ReduceOp;

at::Tensor bytes_of(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.numel() == 0) return at::empty({0}, at::kByte);
  return tensor.as_strided({tensor.numel()}, {1}).view(at::kByte);
}

at::Tensor Exchange::reduced(const at::Tensor& values, const ReduceOp& op) const {
  const at::ScalarType type = values.scalar_type();
  const at::ScalarType wide = values.is_floating_point() ? at::kFloat : at::kLong;
  Tensors sum{values.to(wide, false, true)};
  c10d::AllreduceOptions options;
  options.reduceOp = op == ReduceOp::AVG || op == ReduceOp::PREMUL_SUM ? ReduceOp(ReduceOp::SUM) : op;
  TORCH_CHECK(op != ReduceOp::PREMUL_SUM, "hccl has no PREMUL_SUM reduction; scale the tensor first");
  gloo_->allreduce(sum, options)->wait();
  return (op == ReduceOp::AVG ? sum[0] / gloo_->getSize() : sum[0]).to(type);
}

void Exchange::broadcast(const at::Tensor& tensor, int root) const {
  Tensors bytes{bytes_of(tensor)};
  c10d::BroadcastOptions options;
  options.rootRank = root;
  gloo_->broadcast(bytes, options)->wait();
}

void Exchange::all_to_all(const Tensors& received, const Tensors& sent) const {
  Tensors outgoing;
  std::vector<std::int64_t> sent_sizes;
  std::vector<std::int64_t> received_sizes;
  for (const at::Tensor& piece : sent) sent_sizes.push_back(outgoing.emplace_back(bytes_of(piece)).numel());
  for (const at::Tensor& piece : received) received_sizes.push_back(bytes_of(piece).numel());
  at::Tensor input = at::cat(outgoing);
  at::Tensor output =
      at::empty({std::accumulate(received_sizes.begin(), received_sizes.end(), std::int64_t{0})}, at::kByte);
  const Tensors pieces = output.split_with_sizes(received_sizes);
  gloo_->alltoall_base(output, input, received_sizes, sent_sizes)->wait();
  for (std::size_t rank = 0; rank < received.size(); ++rank) bytes_of(received[rank]).copy_(pieces[rank]);
}

std::int64_t Exchange::largest(std::int64_t value) const {
  return reduced(at::full({1}, value, at::kLong), ReduceOp::MAX).item<std::int64_t>();
}

c10::intrusive_ptr<c10d::Work> Exchange::send(const at::Tensor& tensor, int peer, int tag) const {
  Tensors bytes{bytes_of(tensor).clone()};  // as they are now, in program order
  return gloo_->send(bytes, peer, tag);
}

c10::intrusive_ptr<c10d::Work> Exchange::receive(const at::Tensor& tensor, int peer, int tag) const {
  Tensors bytes{bytes_of(tensor)};
  return gloo_->recv(bytes, peer, tag);
}

}  // namespace foothill
