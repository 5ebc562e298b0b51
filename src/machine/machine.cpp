#include "machine/machine.h"

#include <algorithm>

namespace foothill {
namespace {

HeapSettings heap_of(const Settings& settings) {
  HeapSettings heap = settings.heap;
  heap.is_sparse = settings.skips_values;
  return heap;
}

}  // namespace

Machine::Machine(Settings given)
    : settings(std::move(given)),
      contents(settings.skips_values),
      streams(settings.costs, findings, outbox, settings.trace_limit),
      memory(settings.costs.chip(), settings.devices, heap_of(settings), streams, contents, outbox),
      pinned(catalog, streams),
      pooled_(settings.devices),
      private_(settings.devices) {}

Stream Machine::pooled_stream(int device, Site site) {
  int& last = pooled_.at(device);
  last = last % settings.streams_per_device + 1;
  if (site != kNoSite) stream_sites[handle({device, last})].insert(site);
  outbox.post("stream_creation", {handle({device, last})});
  return {device, last};
}

Stream Machine::private_stream(int device, std::string label) {
  const Stream stream{device, settings.streams_per_device + ++private_.at(device)};
  labels[handle(stream)] = std::move(label);
  return stream;
}

void Machine::submit(const Launch& launch) {
  run(launch, streams.dispatch(), falls_back(launch));
  if (settings.launch_blocking) synchronize(streams.mark(launch.stream), launch.site);
}

bool Machine::falls_back(const Launch& launch) const {
  const auto found = fallbacks_.find(launch.op->name);
  return found != fallbacks_.end() && (found->second->holds == nullptr || found->second->holds(launch));
}

void Machine::run(const Launch& launch, Interval dispatched, bool on_cpu) {
  const std::int64_t allocated = memory.heap(launch.stream.device).stats[MemoryStats::allocated_bytes];
  const Tick tick = streams.run(launch, dispatched, allocated, on_cpu);
  contents.run(launch);
  for (const Operand& operand : launch.accesses()) {
    if (operand.place == Place::pinned && streams.checking && !operand.footprint.empty()) pinned.watch(operand, tick);
    if (writes_.empty() || operand.place != Place::device || !operand.writes()) continue;
    if (const auto known = writes_.find(operand.allocation.id); known != writes_.end()) ++known->second;
  }
}

void Machine::touch(Launch& launch, const Footprint& footprint, Picks picks, Use use) {
  const Address first = footprint.start() + (picks && !picks->empty() ? picks->front() : 0);
  const auto holds = [&](const Operand& given) {
    return given.footprint.start() <= first && first < given.footprint.end() && (use == Use::read || given.writes());
  };
  const auto argument = std::ranges::find_if(launch.operands, holds);
  Operand touched;
  if (argument != launch.operands.end()) {
    touched = *argument;
  } else {
    const Block* block = memory.find(first);
    const std::optional<Allocation> allocation = block != nullptr ? block->allocation : pinned.find(first);
    touched.place = block != nullptr ? Place::device : allocation ? Place::pinned : Place::host;
    touched.allocation = allocation.value_or(Allocation{});
    touched.dtype = DType::uint8;
    touched.shape = {footprint.bytes() * (picks ? std::ssize(*picks) : 1)};
  }
  touched.footprint = footprint;
  touched.picks = std::move(picks);
  touched.use = use;
  if (argument == launch.operands.end()) launch.operands.push_back(touched);
  if (!launch.touched) launch.touched.emplace();
  launch.touched->push_back(std::move(touched));
}

std::pair<std::uint64_t, std::uint64_t> Machine::version_of(Address address) {
  const Block* block = memory.find(address);
  const std::uint64_t id = block != nullptr ? block->allocation.id : 0;
  return {id, writes_[id]};
}

Mark Machine::record(Stream stream) {
  Capture* capture = capture_of(stream);
  return capture != nullptr ? capture->record(stream) : streams.mark(stream);
}

void Machine::wait(Stream stream, const Mark& mark, Site site) {
  if (mark.capture == 0) return streams.wait(stream, mark, site);
  if (Capture* capture = capture_of(mark)) capture->wait(stream, mark);
}

void Machine::synchronize(const Mark& mark, Site site) {
  forbid_in_capture(capture_of(mark));
  if (mark.capture != 0) return;
  streams.synchronize(mark, site);
  pinned.settle();
}

void Machine::synchronize(Stream stream, Site site) {
  forbid_in_capture(capture_of(stream));
  synchronize(streams.mark(stream), site);
  outbox.post("stream_synchronization", {handle(stream)});
}

void Machine::synchronize_device(int device, Site site) {
  for (Capture& capture : captures_) {
    if (capture.graph().origin.device == device) forbid_in_capture(&capture);
  }
  synchronize(streams.mark_device(device), site);
  outbox.post("device_synchronization", {});
}

bool Machine::query(const Mark& mark, Site site) {
  forbid_in_capture(capture_of(mark));
  if (!streams.timeline.poll(mark.time)) return false;
  synchronize(mark, site);
  return true;
}

Block& Machine::allocate(Request request) {
  if (const Capture* capture = capture_of(request.stream)) {
    request.pool = capture->pool();
    request.in_graph = true;
  }
  return memory.allocate(request);
}

void Machine::free(Block& block, Site site) {
  for (const Stream stream : block.recorded) {
    if (Capture* capture = capture_of(stream)) return capture->held.push_back(&block);
  }
  writes_.erase(block.allocation.id);
  memory.free(block, site);
}

void Machine::declare(const std::string& op, const OpRow& like, std::string hidden_writes) {
  catalog.declare(op, like, std::move(hidden_writes));
  std::erase_if(fallbacks_, [&](const auto& met) {
    return !catalog.row_for(met.first).has(trait::kForeign) && base_name(met.first) == base_name(op);
  });
}

void Machine::note(const Rule& rule, std::string_view op, Site site, std::string detail) {
  if (!holds_on(rule, settings.costs.chip()) || waived.contains(&rule)) return;
  findings.add({&rule, {{"at", site}}, std::string(op), std::move(detail)}, streams.timeline.now());
  if (rule.detour != Detour::none) fallbacks_.emplace(op, &rule);
  if (rule.effect == Effect::refused) {
    throw Refused("[" + std::string(op) + "] " + settings.costs.chip().name +
                  " refuses this: " + std::string(rule.reason) + ". To fix it, " + std::string(rule.remedy) + ".");
  }
}

Capture* Machine::capture_of(Stream stream) {
  const auto found = std::find_if(captures_.begin(), captures_.end(), [&](Capture& c) { return c.includes(stream); });
  return found == captures_.end() ? nullptr : &*found;
}

Capture* Machine::capture_of(const Mark& mark) {
  const auto found =
      std::find_if(captures_.begin(), captures_.end(), [&](Capture& c) { return c.id() == mark.capture; });
  return found == captures_.end() ? nullptr : &*found;
}

void Machine::forbid_in_capture(Capture* capture) {
  if (capture == nullptr) return;
  capture->spoiled = true;
  throw Refused(
      "The host cannot synchronize with a stream while it is capturing an NPU graph. item(), cpu(), a blocking "
      "copy, nonzero(), a boolean mask and query() all synchronize; move the call out of the capture.");
}

void Machine::begin_capture(const std::shared_ptr<Graph>& graph, Stream origin, PoolId pool) {
  if (origin.index == 0) {
    throw Refused("NPU graphs must be captured on a non-default stream; torch.npu.graph() switches to one.");
  }
  if (capture_of(origin) != nullptr) throw Refused("This stream is already capturing an NPU graph.");
  graph->origin = origin;
  captures_.emplace_back(++capture_count_, graph, pool);
}

void Machine::capture(Graph::Kernel kernel) {
  Capture* capture = capture_of(kernel.launch.stream);
  if (capture == nullptr) throw Refused("The capture ended while another thread was still adding to it.");
  auto& mappings = capture->graph().mappings;
  for (const Operand& operand : kernel.launch.operands) {
    const Block* block = operand.place == Place::device ? memory.find(operand.footprint.start()) : nullptr;
    if (block != nullptr && std::find(mappings.begin(), mappings.end(), block->segment->mapping) == mappings.end()) {
      mappings.push_back(block->segment->mapping);
    }
  }
  capture->add(std::move(kernel));
}

void Machine::end_capture(const Graph& graph, Stream current) {
  const auto capture =
      std::find_if(captures_.begin(), captures_.end(), [&](Capture& c) { return &c.graph() == &graph; });
  if (capture == captures_.end()) throw Refused("capture_end() was called without capture_begin().");
  if (current != graph.origin) throw Refused("Capture must end on the same stream it began on.");
  const bool spoiled = capture->spoiled;
  const bool joined = capture->joined();
  const std::vector<Block*> held = std::move(capture->held);
  captures_.erase(capture);
  for (Block* block : held) free(*block, kNoSite);
  if (spoiled) throw Refused("The NPU graph is invalid: the host synchronized with its stream during capture.");
  if (!joined) {
    throw Refused("The NPU graph has unjoined work: the capturing stream must wait for every stream that it forked.");
  }
}

Stream Machine::branch_for(Stream captured) {
  const auto [branch, fresh] = branches_.try_emplace(handle(captured));
  if (fresh) branch->second = private_stream(captured.device, "graph branch " + std::to_string(captured.index));
  return branch->second;
}

}  // namespace foothill
