#include "backend/hccl/courier.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/hash.h>

#include "backend/dispatch/aliases.h"
#include "backend/dispatch/capture.h"
#include "backend/dispatch/describe.h"
#include "backend/dispatch/vet.h"
#include "backend/hccl/work.h"
#include "backend/runtime/allocator.h"
#include "backend/runtime/device.h"
#include "backend/runtime/held.h"
#include "backend/runtime/site.h"

namespace foothill {
namespace {

// The device's queue is finite too.
constexpr std::size_t kMostPending = 1024;
constexpr int kTagsOfAKind = 1 << 26;

thread_local double fused_flops = 0;

const at::Tensor* first_tensor(const Parcel& parcel) {
  const Tensors& any = parcel.written.empty() ? parcel.read : parcel.written;
  return any.empty() ? nullptr : any.data();
}

int device_for(const Parcel& parcel) {
  const at::Tensor* tensor = first_tensor(parcel);
  return tensor != nullptr && on_npu(*tensor) ? tensor->get_device() : current_device();
}

Signature signature_of(const Parcel& parcel, const Roster& roster, const Peers& peers) {
  Signature signature;
  for (const int rank : peers.live) {
    signature.sends.push_back(parcel.sends.empty() ? 0 : parcel.sends[rank]);
    signature.receives.push_back(parcel.receives.empty() ? 0 : parcel.receives[rank]);
  }
  Signature::Head& head = signature.head;
  head.rank = roster.ranks[peers.own];
  parcel.name.copy(head.call.data(), head.call.size() - 1);
  head.reduction = parcel.reduction;
  head.root = parcel.root == Signature::kNone ? parcel.root : roster.ranks[parcel.root];
  for (const at::Tensor& tensor : parcel.alike) {
    head.elements += tensor.numel();
    if (parcel.alike.size() > 1) head.layout = c10::get_hash(head.layout, tensor.numel(), tensor.element_size()) | 1U;
  }
  // A barrier finds a device for itself.
  if (const at::Tensor* tensor = first_tensor(parcel)) {
    head.dtype = dtype_of(tensor->scalar_type());
    head.server = roster.server;
    head.device = device_ids().at(device_for(parcel));
  }
  return signature;
}

}  // namespace

void fuse_next_collective(double flops) { fused_flops = flops; }

Courier::Courier(Exchange exchange, Roster roster)
    : exchange_(std::move(exchange)),
      roster_(std::move(roster)),
      devices_(std::make_shared<std::vector<int>>(roster_.devices)) {}

Courier::~Courier() {
  for (const auto& [peer, channel] : channels_) channel->close();
}

Courier::Route& Courier::route(int device, int peer) {
  const std::lock_guard lock(mutex_);
  const auto [found, fresh] = routes_.try_emplace({device, peer});
  if (!fresh) return found->second;
  const std::string whom = peer == Signature::kNone ? "" : c10::str(" with rank ", roster_.ranks[peer]);
  found->second.stream = machine()->private_stream(device, "hccl " + roster_.name + whom);
  found->second.buffer_bytes = peer == Signature::kNone ? roster_.buffer_bytes : roster_.message_buffer_bytes;
  machine()->memory.set_aside(device, found->second.buffer_bytes);
  std::shared_ptr<Channel>& channel = channels_[peer];
  if (!channel) channel = std::make_shared<Channel>(exchange_, roster_.number);
  found->second.channel = channel;
  return found->second;
}

std::shared_ptr<const Collecting> Courier::describe(const Parcel& parcel, Stream stream, bool is_batch) {
  const Origin origin = here();
  const Peers& peers = exchange_.peers();
  const std::string name = "hccl::" + parcel.name;
  const Op& op = machine()->catalog.define(name, name + "(Tensor[] output, Tensor[] input)", {"output", "input"});
  auto call = std::make_shared<Collecting>();
  Launch& launch = call->kernel.launch = {
      .op = &op, .stream = stream, .site = origin.site, .backward = origin.backward, .pass = origin.pass};
  if (parcel.peer == Signature::kNone) {
    launch.traffic = {.ranks = peers.size, .members = devices_, .fused_flops = std::exchange(fused_flops, 0)};
    call->awaited.resize(peers.live.size());
    std::iota(call->awaited.begin(), call->awaited.end(), 0);
  } else {
    const std::vector pair{roster_.devices[peers.own], roster_.devices[parcel.peer]};
    launch.traffic = {
        .ranks = 2, .members = std::make_shared<std::vector<int>>(pair), .is_implied = peers.is_implied(parcel.peer)};
    if (!launch.traffic.is_implied) call->awaited = {peers.place_of(parcel.peer)};
  }

  // Of the others, the vendor takes any order of dimensions.
  const bool is_strict = listed("all_reduce broadcast send recv", parcel.name) ||
                         (parcel.name == "all_gather" && parcel.written.size() == parcel.read.size());
  Aliases aliases;
  for (const bool writes : {true, false}) {
    for (const at::Tensor& tensor : writes ? parcel.written : parcel.read) {
      TORCH_CHECK_VALUE(tensor.device() == npu(stream.device), "[", name, "] expected tensors on ", npu(stream.device),
                        ", but got one on ", tensor.device());
      if (!(is_strict ? tensor.is_contiguous() : tensor.is_non_overlapping_and_dense()))
        note_rule("hccl-strides", name,
                  c10::str("the shape is ", tensor.sizes(), " and the strides ", tensor.strides()));
      add_operand(launch, tensor, writes ? 0 : 1, !writes ? Use::read : parcel.in_place ? Use::update : Use::write);
      if (shield() != Shield::kept_until_wait) record_stream(tensor.storage().data_ptr(), stream);
      (writes ? call->written : call->read).push_back(aliases.of(tensor));
    }
  }
  machine()->retain(call->kernel);
  call->in_place = parcel.in_place;
  call->signature = signature_of(parcel, roster_, peers);
  call->signature.head.at = line_of(origin.site);
  call->values = parcel.values;
  call->peer = parcel.peer;
  if (parcel.peer == Signature::kNone) return call;

  // The device ignores the program's tags: messages are matched in order.
  const std::lock_guard lock(mutex_);
  auto& count = counts_[{parcel.peer, parcel.read.empty(), is_batch}];
  if (!count) count = std::make_shared<std::atomic<int>>(0);
  call->tag_source = [count, is_batch] { return (*count)++ % kTagsOfAKind * 2 + (is_batch ? 1 : 0); };
  return call;
}

// What it reads may be what an earlier exchange of its stream has yet to write.
void Courier::await_inputs(Route& route, const Calls& calls) {
  Holds needed;
  {
    const std::lock_guard lock(mutex_);
    const auto locked = machine().lock();
    std::erase_if(route.pending, [](const Pending& pending) { return pending.hold->end.has_value(); });
    if (route.pending.size() >= kMostPending) needed.push_back(route.pending.front().hold);
    for (const Pending& pending : route.pending) {
      const auto is_written = [&](const Operand& operand) {
        return operand.use != Use::write &&
               std::ranges::any_of(pending.written, [&](const auto& own) { return overlap(own, operand.footprint); });
      };
      const auto reads_it = [&](const auto& call) {
        return std::ranges::any_of(call->kernel.launch.operands, is_written);
      };
      if (std::ranges::any_of(calls, reads_it)) needed.push_back(pending.hold);
    }
  }
  await(needed, calls[0]->kernel.launch.site);
}

void Courier::start(Route& route, const Calls& calls) {
  await_inputs(route, calls);
  const auto errand = std::make_shared<Errand>(route.channel, calls);
  Pending pending;
  std::optional<Time> ready;
  {
    const auto locked = machine().lock();
    for (const auto& call : calls) {
      locked->submit(call->kernel.launch);
      if (!ready) ready = locked->streams.latest().run.start;
      for (const Operand& operand : call->kernel.launch.operands) {
        if (operand.writes()) pending.written.push_back(operand.footprint);
      }
    }
    pending.hold = locked->held.add_exchange(route.stream, calls[0]->kernel.launch.site);
    pending.hold->has_come = [errand] { return errand->has_come(); };
    pending.hold->run = [errand] {
      std::vector<std::shared_ptr<Residue>> residues;
      const Time start = errand->finish(residues);
      for (const auto& residue : residues) machine()->unwritten.add(*residue);
      return start;
    };
  }
  route.channel->post(errand, ready.value_or(Time{}));
  const std::lock_guard lock(mutex_);
  route.pending.push_back(std::move(pending));
}

Stream Courier::carry(const std::vector<Parcel>& parcels, bool is_batch) {
  initialize();
  const int device = device_for(parcels[0]);
  Route& own = route(device, is_batch ? Signature::kNone : parcels[0].peer);
  Calls calls;
  for (const Parcel& parcel : parcels) calls.push_back(describe(parcel, own.stream, is_batch));

  const Stream current = current_stream(device);
  clear_way(current);
  machine()->wait(own.stream, current);
  if (!capturing(own.stream) && !machine()->held.puts_off(own.stream)) {
    start(own, calls);
    return own.stream;
  }
  // Its turn comes when all before it is over, so there is nothing to gain by holding it.
  for (const auto& call : calls) {
    Launch launch = call->kernel.launch;
    issue(launch, [calls, channel = own.channel, is_last = call == calls.back()](Launch& issued) {
      if (!is_last) return;
      const auto errand = std::make_shared<Errand>(channel, calls);
      const Time ready = machine()->streams.timeline.ready(issued.stream);
      channel->post(errand, ready);
      std::vector<std::shared_ptr<Residue>> residues;
      const Time start = errand->finish(residues);
      machine()->streams.timeline.wait(issued.stream, start);
      if (residues.empty()) return;
      for (std::size_t index = 1; index < residues.size(); ++index)
        std::ranges::copy(residues[index]->parts, std::back_inserter(residues[0]->parts));
      issued.residue = residues[0];
    });
  }
  return own.stream;
}

void Courier::leave() {
  Holds open;
  {
    const std::lock_guard lock(mutex_);
    for (auto& [key, own] : routes_) {
      machine()->memory.set_aside(own.stream.device, -std::exchange(own.buffer_bytes, 0));
      if (!own.channel->is_broken() && !own.pending.empty()) open.push_back(own.pending.back().hold);
    }
  }
  const auto leaving = c10::make_scope_exit([&] { overseer().left(roster_.number); });
  await(open, kNoSite);
}

}  // namespace foothill
