#include "backend/hccl/group.h"

#include <map>

#include "backend/dispatch/aliases.h"
#include "backend/dispatch/capture.h"
#include "backend/dispatch/describe.h"
#include "backend/hccl/exchange.h"
#include "backend/hccl/messages.h"
#include "backend/hccl/work.h"
#include "backend/runtime/allocator.h"
#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"
#include "backend/runtime/site.h"
#include "backend/runtime/sync.h"

namespace foothill {
namespace {

using at::Tensor;
using c10d::ReduceOp;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;

void vet_reduction(const Tensors& tensors, const ReduceOp& op, const char* name) {
  if (op == ReduceOp::BAND || op == ReduceOp::BOR || op == ReduceOp::BXOR) note_rule("hccl-bitwise", name);
  for (const Tensor& tensor : tensors) {
    const at::ScalarType type = tensor.scalar_type();
    if (!at::isIntegralType(type, true) && type != at::kHalf && type != at::kBFloat16 && type != at::kFloat) {
      note_rule("hccl-dtype", name);
    }
  }
}

const Tensors& only(const std::vector<Tensors>& lists) {
  static const Tensors none;
  TORCH_CHECK(lists.size() <= 1, "hccl takes one list of tensors in each process, but got ", lists.size());
  return lists.empty() ? none : lists[0];
}

Tensors equal_pieces(const Tensor& whole, int count) {
  TORCH_CHECK(whole.numel() % count == 0, "a tensor of ", whole.numel(), " elements does not split over ", count,
              " ranks");
  return whole.reshape({count, whole.numel() / count}).unbind();
}

void check_sizes(const Tensors& wholes, const Tensors& parts, int ranks) {
  TORCH_CHECK(wholes.size() == parts.size(), "hccl needs as many inputs as outputs");
  for (std::size_t index = 0; index < parts.size(); ++index) {
    TORCH_CHECK_TYPE(wholes[index].dtype() == parts[index].dtype(),
                     "input and output must have the same dtype, but got ", parts[index].dtype(), " and ",
                     wholes[index].dtype());
    TORCH_CHECK_VALUE(wholes[index].numel() == parts[index].numel() * ranks, "the whole tensor must have world_size (",
                      ranks, ") times the ", parts[index].numel(), " elements of a part, but has ",
                      wholes[index].numel());
  }
}

// Without values, ranks exchange only what is present on them all.
Content shared_content(const Exchange& exchange, const Tensors& written, const Tensors& read, bool in_place) {
  Content worst = Content::known;
  for (const Tensor& tensor : read) worst = std::max(worst, content_of(tensor));
  for (const Tensor& tensor : written) {
    if (in_place || is_large(tensor)) worst = std::max(worst, content_of(tensor));
  }
  return static_cast<Content>(exchange.largest(static_cast<std::int64_t>(worst)));
}

class Group final : public c10d::Backend {
 public:
  Group(c10::intrusive_ptr<c10d::Backend> gloo, std::string name, std::vector<int> members)
      : Backend(gloo->getRank(), gloo->getSize()),
        exchange_(std::move(gloo)),
        name_(std::move(name)),
        members_(std::make_shared<std::vector<int>>(std::move(members))) {}

  const std::string getBackendName() const override { return "hccl"; }  // NOLINT(readability-const-return-type)
  void setSequenceNumberForGroup() override {}                          // it starts at 0 on every rank
  std::uint64_t getSequenceNumberForGroup() override { return issued_; }
  void setTimeout(std::chrono::milliseconds timeout) override { exchange_.gloo().setTimeout(timeout); }

  // Everything on the group's one stream is in order already, so the last work stands for all.
  void startCoalescing() override {}
  WorkPtr endCoalescing() override {
    return c10::make_intrusive<HcclWork>(stream_on(current_device()), Tensors(), finish_receives);
  }

  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override {
    vet_reduction(tensors, options.reduceOp, "hccl::all_reduce");
    return run("all_reduce", tensors, {},
               [op = options.reduceOp](const Exchange& x, const Tensors& out, const Tensors&) {
                 for (const Tensor& tensor : out) tensor.copy_(x.reduced(tensor, op));
               });
  }
  WorkPtr allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override {
    return allreduce(tensors, options);
  }

  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override {
    vet_reduction(tensors, options.reduceOp, "hccl::reduce");
    return run_rooted("reduce", tensors, options.rootRank == rank_,
                      [op = options.reduceOp](const Exchange& x, const Tensors& out, const Tensors& in) {
                        for (const Tensor& tensor : out) tensor.copy_(x.reduced(tensor, op));
                        for (const Tensor& tensor : in) x.reduced(tensor, op);
                      });
  }

  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override {
    return run_rooted(
        "broadcast", tensors, options.rootRank != rank_,
        [root = static_cast<int>(options.rootRank)](const Exchange& x, const Tensors& out, const Tensors& in) {
          for (const Tensor& tensor : out.empty() ? in : out) x.broadcast(tensor, root);
        });
  }

  WorkPtr allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                    const c10d::AllgatherOptions& /*options*/) override {
    check_count(only(outputs));
    return run("all_gather", only(outputs), inputs, [](const Exchange& x, const Tensors& out, const Tensors& in) {
      x.all_to_all(out, Tensors(out.size(), in.at(0)));
    });
  }
  WorkPtr allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& /*options*/) override {
    check_sizes(outputs, inputs, size_);
    return run("all_gather", outputs, inputs,
               [ranks = size_](const Exchange& x, const Tensors& out, const Tensors& in) {
                 for (std::size_t index = 0; index < in.size(); ++index)
                   x.all_to_all(equal_pieces(out[index], ranks), Tensors(ranks, in[index]));
               });
  }
  WorkPtr _allgather_base(Tensor& output, Tensor& input, const c10d::AllgatherOptions& options) override {
    Tensors outputs{output};
    Tensors inputs{input};
    return allgather_into_tensor_coalesced(outputs, inputs, options);
  }

  WorkPtr reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                         const c10d::ReduceScatterOptions& options) override {
    check_count(only(inputs));
    vet_reduction(outputs, options.reduceOp, "hccl::reduce_scatter");
    return run("reduce_scatter", outputs, only(inputs),
               [op = options.reduceOp, own = rank_](const Exchange& x, const Tensors& out, const Tensors& in) {
                 Tensors sums;
                 for (const Tensor& piece : in) sums.push_back(x.reduced(piece, op));
                 out.at(0).copy_(sums[own].view(out[0].sizes()));
               });
  }
  WorkPtr reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override {
    check_sizes(inputs, outputs, size_);
    vet_reduction(outputs, options.reduceOp, "hccl::reduce_scatter");
    return run(
        "reduce_scatter", outputs, inputs,
        [op = options.reduceOp, own = rank_, ranks = size_](const Exchange& x, const Tensors& out, const Tensors& in) {
          for (std::size_t index = 0; index < in.size(); ++index) {
            out[index].copy_(equal_pieces(x.reduced(in[index], op), ranks)[own].view(out[index].sizes()));
          }
        });
  }
  WorkPtr _reduce_scatter_base(Tensor& output, Tensor& input, const c10d::ReduceScatterOptions& options) override {
    Tensors outputs{output};
    Tensors inputs{input};
    return reduce_scatter_tensor_coalesced(outputs, inputs, options);
  }

  WorkPtr alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& /*options*/) override {
    check_count(outputs);
    check_count(inputs);
    return run("all_to_all", outputs, inputs,
               [](const Exchange& x, const Tensors& out, const Tensors& in) { x.all_to_all(out, in); });
  }
  WorkPtr alltoall_base(Tensor& output, Tensor& input, std::vector<std::int64_t>& output_rows,
                        std::vector<std::int64_t>& input_rows, const c10d::AllToAllOptions& /*options*/) override {
    return run("all_to_all", {output}, {input},
               [output_rows, input_rows, ranks = size_](const Exchange& x, const Tensors& out, const Tensors& in) {
                 const auto split = [&](const Tensor& whole, const std::vector<std::int64_t>& rows) {
                   return rows.empty() ? equal_pieces(whole, ranks) : whole.split_with_sizes(rows);
                 };
                 x.all_to_all(split(out[0], output_rows), split(in[0], input_rows));
               });
  }

  WorkPtr gather(std::vector<Tensors>& outputs, Tensors& inputs, const c10d::GatherOptions& options) override {
    if (options.rootRank == rank_) check_count(only(outputs));
    return run("gather_to_root", only(outputs), inputs,
               [root = options.rootRank, ranks = size_](const Exchange& x, const Tensors& out, const Tensors& in) {
                 Tensors sent(ranks);
                 sent.at(root) = in.at(0);
                 x.all_to_all(out.empty() ? Tensors(ranks) : out, sent);
               });
  }
  WorkPtr scatter(Tensors& outputs, std::vector<Tensors>& inputs, const c10d::ScatterOptions& options) override {
    if (options.rootRank == rank_) check_count(only(inputs));
    return run("scatter_from_root", outputs, only(inputs),
               [root = options.rootRank, ranks = size_](const Exchange& x, const Tensors& out, const Tensors& in) {
                 Tensors received(ranks);
                 received.at(root) = out.at(0);
                 x.all_to_all(received, in.empty() ? Tensors(ranks) : in);
               });
  }

  WorkPtr send(Tensors& tensors, int peer, int tag) override { return transmit(tensors, peer, tag, false); }
  WorkPtr recv(Tensors& tensors, int peer, int tag) override { return transmit(tensors, peer, tag, true); }

  // The one collective that blocks the host.
  WorkPtr barrier(const c10d::BarrierOptions& /*options*/) override {
    WorkPtr work = run("barrier", {}, {}, [](const Exchange&, const Tensors&, const Tensors&) {});
    work->wait();
    synchronize(current_stream(-1), here().site);
    return work;
  }

 private:
  using Values = std::function<void(const Exchange&, const Tensors& written, const Tensors& read)>;

  void check_count(const Tensors& tensors) const {
    TORCH_CHECK_VALUE(static_cast<int>(tensors.size()) == size_, "hccl needs one tensor for each of the ", size_,
                      " ranks, but got ", tensors.size());
  }

  Stream stream_on(int device) {
    const auto locked = machine().lock();
    const auto [stream, fresh] = streams_.try_emplace(device);
    if (fresh) stream->second = locked->private_stream(device, "hccl " + name_);
    return stream->second;
  }

  // Describes the launch, orders it after the current stream, and keeps its tensors from reuse.
  Launch prepare(const std::string& name, const Tensors& written, const Tensors& read, Devices members) {
    initialize();
    const Origin origin = here();
    const Op& op = machine()->catalog.define("hccl::" + name, "hccl::" + name + "(Tensor[] output, Tensor[] input)",
                                             {"output", "input"});
    const Tensors& any = written.empty() ? read : written;
    const int device = any.empty() || !on_npu(any[0]) ? current_device() : any[0].get_device();
    Launch launch{.op = &op, .stream = stream_on(device), .site = origin.site, .backward = origin.backward};
    launch.traffic = {.ranks = static_cast<int>(members->size()), .members = std::move(members)};
    for (const Tensors* tensors : {&written, &read}) {
      for (const Tensor& tensor : *tensors) {
        TORCH_CHECK_VALUE(tensor.device() == npu(device), "[", op.name, "] expected tensors on ", npu(device),
                          ", but got one on ", tensor.device());
        TORCH_CHECK_VALUE(tensor.is_non_overlapping_and_dense(), "[", op.name, "] Tensors must be contiguous");
        add_operand(launch, tensor, tensors == &written ? 0 : 1, tensors == &written ? Use::write : Use::read);
        record_stream(tensor.storage().data_ptr(), launch.stream);
      }
    }
    const Stream current = current_stream(device);
    machine()->wait(launch.stream, current);
    ++issued_;
    return launch;
  }

  WorkPtr run(const std::string& name, const Tensors& written, const Tensors& read, Values values,
              const Tensors* results = nullptr) {
    Launch launch = prepare(name, written, read, members_);
    Aliases aliases;
    const auto on_host = [&](Tensors tensors) {
      for (Tensor& tensor : tensors) tensor = aliases.of(tensor);
      return tensors;
    };
    issue(launch, [exchange = exchange_, values = std::move(values), out = on_host(written),
                   in = on_host(read)](Launch& own) {
      const KernelScope scope(own.stream.device);
      const NoSkipping plainly;
      // No rank starts before the last is ready.
      const Time ready = machine()->streams.timeline.ready(own.stream);
      const Time start(exchange.largest(ready.count()));
      machine()->streams.timeline.wait(own.stream, start);
      if (!skips_values()) return values(exchange, out, in);
      const Content content = shared_content(exchange, out, in, listed("all_reduce reduce", base_name(own.op->name)));
      if (!is_absent(content)) values(exchange, out, in);
      for (const Tensor& tensor : out) set_content(tensor, is_absent(content) ? Content::zeros : content);
    });
    return c10::make_intrusive<HcclWork>(launch.stream, results != nullptr ? *results : written);
  }

  // For a collective that on each rank either reads its tensors or writes them.
  WorkPtr run_rooted(const std::string& name, const Tensors& tensors, bool writes, Values values) {
    return run(name, writes ? tensors : Tensors(), writes ? Tensors() : tensors, std::move(values), &tensors);
  }

  WorkPtr transmit(const Tensors& tensors, int peer, int tag, bool receives) {
    TORCH_CHECK_VALUE(tensors.size() == 1, "hccl sends and receives one tensor at a time");
    TORCH_CHECK_VALUE(peer >= 0 && peer < size_, "there is no rank ", peer, " among ", size_);
    const Devices pair = std::make_shared<std::vector<int>>(std::vector{members_->at(rank_), members_->at(peer)});
    Launch launch = receives ? prepare("recv", tensors, {}, pair) : prepare("send", {}, tensors, pair);
    TORCH_CHECK_NOT_IMPLEMENTED(!capturing(launch.stream), "foothill cannot capture ", launch.op->name, " in a graph");
    auto finish = (receives ? start_receive : start_send)(exchange_, tensors[0], peer, tag);
    machine()->submit(launch);
    return c10::make_intrusive<HcclWork>(launch.stream, tensors, std::move(finish));
  }

  Exchange exchange_;
  std::string name_;
  Devices members_;
  std::map<int, Stream> streams_;  // by device; guarded by the machine's lock
  std::atomic<std::uint64_t> issued_{0};
};

}  // namespace

c10::intrusive_ptr<c10d::Backend> make_hccl_group(c10::intrusive_ptr<c10d::Backend> gloo, const std::string& name,
                                                  std::vector<int> members) {
  before_device_sync(finish_receives);
  return c10::make_intrusive<Group>(std::move(gloo), name, std::move(members));
}

}  // namespace foothill
