#include "backend/hccl/group.h"

#include <numeric>

#include "backend/dispatch/vet.h"
#include "backend/hccl/work.h"
#include "backend/runtime/device.h"
#include "backend/runtime/sync.h"

namespace foothill {
namespace {

using at::Tensor;
using c10d::ReduceOp;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;
using Counts = std::vector<std::int64_t>;

// With its factor as a number.
ReduceOp plain(ReduceOp op) {
  if (op != ReduceOp::PREMUL_SUM) return op;
  const Tensor factor = static_cast<const c10d::NCCLPreMulSumSupplement&>(*op.supplement_).tensor_factor;
  if (factor.defined()) op.supplement_ = c10::make_intrusive<c10d::NCCLPreMulSumSupplement>(factor.item<double>());
  return op;
}

Tensors tensors_of(const std::vector<Parcel>& parcels) {
  Tensors all;
  for (const Parcel& parcel : parcels) {
    all.insert(all.end(), parcel.written.begin(), parcel.written.end());
    all.insert(all.end(), parcel.read.begin(), parcel.read.end());
  }
  return all;
}

const Tensors& only(const std::vector<Tensors>& lists) {
  static const Tensors none;
  TORCH_CHECK(lists.size() <= 1, "hccl takes one list of tensors in each process, but got ", lists.size());
  return lists.empty() ? none : lists[0];
}

Counts counts_of(const Tensors& tensors) {
  Counts counts;
  for (const Tensor& tensor : tensors) counts.push_back(tensor.numel());
  return counts;
}

void check_dtypes(const Tensors& outputs, const Tensors& inputs) {
  for (const Tensor& output : outputs) {
    for (const Tensor& input : inputs) {
      TORCH_CHECK_TYPE(output.dtype() == input.dtype(), "input and output must have the same dtype, but got ",
                       input.dtype(), " and ", output.dtype());
    }
  }
}

void check_sizes(const Tensors& wholes, const Tensors& parts, int ranks) {
  TORCH_CHECK(wholes.size() == parts.size() && !parts.empty(), "hccl needs as many inputs as outputs");
  for (std::size_t index = 0; index < parts.size(); ++index) {
    check_dtypes({wholes[index]}, {parts[index]});
    TORCH_CHECK_VALUE(wholes[index].numel() == parts[index].numel() * ranks, "the whole tensor must have world_size (",
                      ranks, ") times the ", parts[index].numel(), " elements of a part, but has ",
                      wholes[index].numel());
  }
}

Tensors equal_pieces(const Tensor& whole, int count) { return whole.view({count, whole.numel() / count}).unbind(); }

// In elements. Without rows, the pieces are equal.
Counts split_counts(const Tensor& whole, const Counts& rows, int ranks) {
  if (rows.empty()) {
    TORCH_CHECK(whole.numel() % ranks == 0, "a tensor of ", whole.numel(), " elements does not split over ", ranks,
                " ranks");
    return Counts(ranks, whole.numel() / ranks);  // NOLINT(modernize-return-braced-init-list): that would be a list
  }
  const bool is_sound = std::ssize(rows) == ranks && std::ranges::min(rows) >= 0 && whole.dim() > 0 &&
                        std::reduce(rows.begin(), rows.end()) == whole.size(0);
  TORCH_CHECK(is_sound, "the split sizes ", at::IntArrayRef(rows), " do not divide a tensor of shape ", whole.sizes(),
              " among ", ranks, " ranks");
  Counts counts = rows;
  for (std::int64_t& count : counts) count *= c10::multiply_integers(whole.sizes().slice(1));
  return counts;
}

// Checks each call, and makes a parcel of it.
class Group : public c10d::Backend {
 public:
  explicit Group(Exchange exchange)
      : Backend(exchange.peers().own, exchange.peers().size), exchange_(std::move(exchange)) {}

  void setSequenceNumberForGroup() override {}  // it starts at 0 on every rank
  std::uint64_t getSequenceNumberForGroup() override { return issued_; }
  void setTimeout(std::chrono::milliseconds timeout) override {
    if (exchange_.gloo() != nullptr) exchange_.gloo()->setTimeout(timeout);
  }

  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    return run({.name = "all_reduce",
                .written = tensors,
                .in_place = true,
                .alike = tensors,
                .reduction = vet_reduction(tensors, options.reduceOp, "hccl::all_reduce"),
                .values = reducing(options.reduceOp)});
  }
  WorkPtr allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override {
    return allreduce(tensors, options);
  }

  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    return run_rooted({.name = "reduce",
                       .in_place = true,
                       .alike = tensors,
                       .reduction = vet_reduction(tensors, options.reduceOp, "hccl::reduce"),
                       .root = checked(options.rootRank),
                       .values = reducing(options.reduceOp)},
                      options.rootRank == rank_);
  }

  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    const int root = checked(options.rootRank);
    const auto values = [root](const Exchange& x, const Tensors& out, const Tensors& in) {
      for (const Tensor& tensor : out.empty() ? in : out) x.broadcast(tensor, root);
    };
    return run_rooted({.name = "broadcast",
                       .in_place = exchange_.peers().stands_for(root),
                       .alike = tensors,
                       .root = root,
                       .values = values},
                      root != rank_);
  }

  WorkPtr allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& /*options*/) override {
    check_count(only(outputs));
    check_dtypes(only(outputs), inputs);
    return run({.name = "all_gather",
                .written = only(outputs),
                .read = inputs,
                .sends = Counts(size_, inputs.at(0).numel()),
                .receives = counts_of(only(outputs)),
                .values = [](const Exchange& x, const Tensors& out, const Tensors& in) {
                  x.all_to_all(out, Tensors(out.size(), in[0]));
                }});
  }
  WorkPtr allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& /*options*/) override {
    check_sizes(outputs, inputs, size_);
    const auto values = [ranks = size_](const Exchange& x, const Tensors& out, const Tensors& in) {
      for (std::size_t index = 0; index < in.size(); ++index)
        x.all_to_all(equal_pieces(out[index], ranks), Tensors(ranks, in[index]));
    };
    return run_in_parts({.name = "all_gather", .written = outputs, .read = inputs, .values = values}, inputs);
  }
  WorkPtr _allgather_base(Tensor& output, Tensor& input, const c10d::AllgatherOptions& options) override {
    Tensors outputs{output};
    Tensors inputs{input};
    return allgather_into_tensor_coalesced(outputs, inputs, options);
  }

  WorkPtr reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                         const c10d::ReduceScatterOptions& options) override {
    check_count(only(inputs));
    check_dtypes(outputs, only(inputs));
    const Counts counts = counts_of(only(inputs));
    return run({.name = "reduce_scatter",
                .written = outputs,
                .read = only(inputs),
                .sends = counts,
                .receives = Counts(size_, outputs.at(0).numel()),
                .reduction = vet_reduction(outputs, options.reduceOp, "hccl::reduce_scatter"),
                .values = [op = plain(options.reduceOp), own = rank_, counts](const Exchange& x, const Tensors& out,
                                                                              const Tensors& in) {
                  out[0].copy_(x.reduced(at::cat(in), op).split_with_sizes(counts)[own]);
                }});
  }
  WorkPtr reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override {
    check_sizes(inputs, outputs, size_);
    const auto values = [op = plain(options.reduceOp), own = rank_, ranks = size_](
                            const Exchange& x, const Tensors& out, const Tensors& in) {
      for (std::size_t index = 0; index < in.size(); ++index)
        out[index].copy_(equal_pieces(x.reduced(in[index], op), ranks)[own]);
    };
    const int reduction = vet_reduction(outputs, options.reduceOp, "hccl::reduce_scatter");
    return run_in_parts(
        {.name = "reduce_scatter", .written = outputs, .read = inputs, .reduction = reduction, .values = values},
        outputs);
  }
  WorkPtr _reduce_scatter_base(Tensor& output, Tensor& input, const c10d::ReduceScatterOptions& options) override {
    Tensors outputs{output};
    Tensors inputs{input};
    return reduce_scatter_tensor_coalesced(outputs, inputs, options);
  }

  WorkPtr alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& /*options*/) override {
    check_count(outputs);
    check_count(inputs);
    check_dtypes(outputs, inputs);
    return run({.name = "all_to_all",
                .written = outputs,
                .read = inputs,
                .sends = counts_of(inputs),
                .receives = counts_of(outputs),
                .values = [](const Exchange& x, const Tensors& out, const Tensors& in) { x.all_to_all(out, in); }});
  }
  WorkPtr alltoall_base(Tensor& output, Tensor& input, Counts& output_rows, Counts& input_rows,
                        const c10d::AllToAllOptions& /*options*/) override {
    check_dtypes({output}, {input});
    const Counts sends = split_counts(input, input_rows, size_);
    const Counts receives = split_counts(output, output_rows, size_);
    return run({.name = "all_to_all",
                .written = {output},
                .read = {input},
                .sends = sends,
                .receives = receives,
                .values = [sends, receives](const Exchange& x, const Tensors& out, const Tensors& in) {
                  x.all_to_all(out[0].split_with_sizes(receives), in[0].split_with_sizes(sends));
                }});
  }

  WorkPtr gather(std::vector<Tensors>& outputs, Tensors& inputs, const c10d::GatherOptions& options) override {
    const int root = checked(options.rootRank);
    if (root == rank_) check_count(only(outputs));
    check_dtypes(only(outputs), inputs);
    return run({.name = "gather_to_root",
                .written = only(outputs),
                .read = inputs,
                .sends = only_at(root, inputs.at(0).numel()),
                .receives = counts_of(only(outputs)),
                .root = root,
                .values = [root, ranks = size_](const Exchange& x, const Tensors& out, const Tensors& in) {
                  Tensors sent(ranks);
                  sent[root] = in[0];
                  x.all_to_all(out.empty() ? Tensors(ranks) : out, sent);
                }});
  }
  WorkPtr scatter(Tensors& outputs, std::vector<Tensors>& inputs, const c10d::ScatterOptions& options) override {
    const int root = checked(options.rootRank);
    if (root == rank_) check_count(only(inputs));
    check_dtypes(outputs, only(inputs));
    return run({.name = "scatter_from_root",
                .written = outputs,
                .read = only(inputs),
                .sends = counts_of(only(inputs)),
                .receives = only_at(root, outputs.at(0).numel()),
                .root = root,
                .values = [root, ranks = size_](const Exchange& x, const Tensors& out, const Tensors& in) {
                  Tensors received(ranks);
                  received[root] = out[0];
                  x.all_to_all(received, in.empty() ? Tensors(ranks) : in);
                }});
  }

 protected:
  virtual WorkPtr carry(const Parcel& parcel) = 0;
  virtual int vet_reduction(const Tensors& tensors, const ReduceOp& op, const char* name) const = 0;

  const Exchange& exchange() const { return exchange_; }

  WorkPtr run(const Parcel& parcel) {
    ++issued_;
    return carry(parcel);
  }

  int checked(std::int64_t rank) const {
    TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "there is no rank ", rank, " among ", size_);
    return static_cast<int>(rank);
  }

 private:
  static Collecting::Values reducing(const ReduceOp& op) {
    return [op = plain(op)](const Exchange& x, const Tensors& out, const Tensors& in) {
      for (const Tensor& tensor : out) tensor.copy_(x.reduced(tensor, op));
      for (const Tensor& tensor : in) x.reduced(tensor, op);
    };
  }

  void check_count(const Tensors& tensors) const {
    TORCH_CHECK_VALUE(static_cast<int>(tensors.size()) == size_, "hccl needs one tensor for each of the ", size_,
                      " ranks, but got ", tensors.size());
  }

  Counts only_at(int rank, std::int64_t count) const {
    Counts counts(size_);
    counts[rank] = count;
    return counts;
  }

  // For a collective that on each rank either reads its tensors or writes them.
  WorkPtr run_rooted(Parcel parcel, bool writes) {
    (writes ? parcel.written : parcel.read) = parcel.alike;
    return run(parcel);
  }

  // For one in which each of the tensors is a rank's part of a whole. One of them is as the call with a list.
  WorkPtr run_in_parts(Parcel parcel, const Tensors& parts) {
    if (parts.size() > 1) {
      parcel.alike = parts;
    } else {
      parcel.sends = parcel.receives = Counts(size_, parts[0].numel());
    }
    return run(parcel);
  }

  Exchange exchange_;
  std::atomic<std::uint64_t> issued_{0};
};

class HcclGroup final : public Group {
 public:
  HcclGroup(const Exchange& exchange, Roster roster) : Group(exchange), courier_(exchange, std::move(roster)) {}

  const std::string getBackendName() const override { return "hccl"; }  // NOLINT(readability-const-return-type)
  void shutdown() override { courier_.leave(); }

  bool supportsCoalescing() const override { return true; }
  void startCoalescing() override { batch_.emplace(); }
  // Everything on the group's stream is in order, so the last work stands for all.
  WorkPtr endCoalescing() override {
    const std::vector<Parcel> batch = std::exchange(batch_, {}).value_or(std::vector<Parcel>());
    const Stream stream = batch.empty() ? courier_.group_stream(current_device()) : courier_.carry(batch, true);
    return c10::make_intrusive<HcclWork>(stream, Tensors(), tensors_of(batch));
  }

  WorkPtr send(Tensors& tensors, int peer, int /*tag*/) override {
    return transmit({.name = "send", .read = tensors, .alike = tensors, .peer = checked(peer)});
  }
  WorkPtr recv(Tensors& tensors, int peer, int /*tag*/) override {
    return transmit({.name = "recv", .written = tensors, .alike = tensors, .peer = checked(peer)});
  }

  // The one collective that blocks the host, and it waits for the whole device.
  WorkPtr barrier(const c10d::BarrierOptions& /*options*/) override {
    WorkPtr work = run({.name = "barrier", .values = [](const Exchange&, const Tensors&, const Tensors&) {}});
    synchronize_device(-1);
    return work;
  }

 private:
  WorkPtr carry(const Parcel& parcel) override {
    const std::vector<Parcel> alone{parcel};
    const Stream stream = courier_.carry(alone, false);
    return c10::make_intrusive<HcclWork>(stream, parcel.written.empty() ? parcel.alike : parcel.written,
                                         tensors_of(alone));
  }

  int vet_reduction(const Tensors& tensors, const ReduceOp& op, const char* name) const override {
    if (op == ReduceOp::BAND || op == ReduceOp::BOR || op == ReduceOp::BXOR) note_rule("hccl-bitwise", name);
    for (const Tensor& tensor : tensors) {
      const at::ScalarType type = tensor.scalar_type();
      TORCH_CHECK_TYPE(op != ReduceOp::PREMUL_SUM || tensor.is_floating_point(), '[', name,
                       "] PREMUL_SUM takes half, bfloat16, float or double, but got ", type);
      if (type == at::kDouble && machine().settings().costs.chip().generation->reduces_float64) continue;
      if (!at::isIntegralType(type, true) && type != at::kHalf && type != at::kBFloat16 && type != at::kFloat) {
        note_rule("hccl-dtype", name);
      }
    }
    return op.op_;
  }

  WorkPtr transmit(const Parcel& parcel) {
    TORCH_CHECK_VALUE(parcel.alike.size() == 1, "hccl sends and receives one tensor at a time");
    TORCH_CHECK_NOT_IMPLEMENTED(parcel.peer != rank_, "foothill does not support hccl::", parcel.name, " with itself");
    if (!batch_) return run(parcel);
    batch_->push_back(parcel);
    return nullptr;
  }

  Courier courier_;
  std::optional<std::vector<Parcel>> batch_;
};

// Each collective is over when its call returns.
class HostGroup final : public Group {
 public:
  using Group::Group;

  const std::string getBackendName() const override { return "gloo"; }  // NOLINT(readability-const-return-type)

  WorkPtr send(Tensors& tensors, int peer, int tag) override {
    if (exchange().peers().is_implied(checked(peer))) return finished_work(tensors);
    return exchange().gloo()->send(tensors, exchange().peers().place_of(peer), tag);
  }
  WorkPtr recv(Tensors& tensors, int peer, int tag) override {
    if (!exchange().peers().is_implied(checked(peer)))
      return exchange().gloo()->recv(tensors, exchange().peers().place_of(peer), tag);
    for (const Tensor& tensor : tensors) tensor.detach().zero_();
    return finished_work(tensors);
  }
  WorkPtr barrier(const c10d::BarrierOptions& options) override {
    return exchange().gloo() != nullptr ? exchange().gloo()->barrier(options) : finished_work({});
  }
  void monitoredBarrier(const c10d::BarrierOptions& options, bool /*waits_for_all*/) override {
    barrier(options)->wait();
  }

 private:
  WorkPtr carry(const Parcel& parcel) override {
    const at::NoGradGuard no_grad;
    const auto flat = [](Tensors tensors) {
      for (Tensor& tensor : tensors) tensor = tensor.clone(at::MemoryFormat::Contiguous).view(-1);
      return tensors;
    };
    const Tensors results = flat(parcel.written);
    parcel.values(exchange(), results, flat(parcel.read));
    for (std::size_t index = 0; index < results.size(); ++index)
      parcel.written[index].variable_data().copy_(results[index].view_as(parcel.written[index]));
    return finished_work(parcel.written.empty() ? parcel.alike : parcel.written);
  }

  int vet_reduction(const Tensors& /*tensors*/, const ReduceOp& op, const char* /*name*/) const override {
    return op.op_;
  }
};

}  // namespace

c10::intrusive_ptr<c10d::Backend> make_hccl_group(const Exchange& exchange, Roster roster) {
  return c10::make_intrusive<HcclGroup>(exchange, std::move(roster));
}

c10::intrusive_ptr<c10d::Backend> make_host_group(Exchange exchange) {
  return c10::make_intrusive<HostGroup>(std::move(exchange));
}

}  // namespace foothill
