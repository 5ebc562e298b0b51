#include "machine/machine.h"

#include <algorithm>
#include <utility>

namespace foothill {
namespace {

HeapSettings heap_of(const Settings& settings) {
  HeapSettings heap = settings.heap;
  heap.is_sparse = settings.skips_values;
  return heap;
}

// Tasks have addresses that no memory has.
constexpr Address kFirstTask = -(Address{1} << 40);

std::shared_ptr<Fate> fate_of(Block& block) { return block.fate ? block.fate : block.fate = std::make_shared<Fate>(); }

bool has_host_lengths(const Launch& launch) {
  return std::ranges::any_of(launch.attributes, [&](const Attribute& attribute) {
    return launch.op->arguments[attribute.position].starts_with("actual_seq");
  });
}

}  // namespace

Machine::Machine(Settings given)
    : settings(std::move(given)),
      contents(settings.skips_values),
      streams(settings.costs, findings, outbox, settings.trace_limit),
      held(streams),
      memory(settings.costs.chip(), settings.devices, heap_of(settings), streams, contents, unwritten, outbox),
      pinned(catalog, streams),
      pooled_(settings.devices),
      private_(settings.devices) {
  streams.detector.add_region(kFirstTask, -kFirstTask);
}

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
  run(launch, streams.dispatch(launch));
  if (settings.launch_blocking) synchronize(streams.mark(launch.stream), launch.site);
}

void Machine::run(const Launch& launch, Interval dispatched) {
  const std::int64_t allocated = memory.heap(launch.stream.device).stats[MemoryStats::allocated_bytes];
  const Tick tick = streams.run(launch, dispatched, allocated);
  unwritten.run(launch);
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
  return capture != nullptr ? capture->record(stream) : held.mark(stream);
}

void Machine::wait(Stream stream, const Mark& mark, Site site) {
  if (mark.capture == 0) return held.wait(stream, mark, site);
  if (Capture* capture = capture_of(mark)) capture->wait(stream, mark);
}

void Machine::synchronize(const Mark& mark, Site site, bool blocks) {
  forbid_in_capture(capture_of(mark));
  if (mark.capture != 0) return;
  mark.behind.empty() ? streams.synchronize(mark, site, blocks) : streams.synchronize(resolved(mark), site, blocks);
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
  streams.keep_up();
  if (!streams.timeline.poll(resolved(mark).time)) return false;
  synchronize(mark, site, false);
  return true;
}

void Machine::vet_blocking(Stream stream, Site site) {
  forbid_in_capture(capture_of(stream));
  for (const Capture& capture : captures_) {
    if (capture.mode == CaptureMode::relaxed) continue;
    const bool is_sure = capture.mode == CaptureMode::global || capture.thread == std::this_thread::get_id();
    note({&rule(is_sure ? "blocking-in-capture" : "blocking-beside-capture"),
          {{"capture", capture.site}, {"at", site}},
          "a blocking call"});
  }
}

Block& Machine::allocate(Request request) {
  if (const Capture* capture = capture_of(request.stream)) {
    request.pool = capture->pool();
    request.in_graph = true;
  }
  try {
    return memory.allocate(request);
  } catch (const OutOfMemory& failure) {
    const bool is_first = memory.heap(request.stream.device).overdraft_bytes == 0;
    Block* block = settings.is_sizing ? memory.overdraw(request) : nullptr;
    if (block == nullptr) throw;
    if (is_first) note(rule("out-of-memory"), "", request.site, failure.what());
    return *block;
  }
}

void Machine::free(Block& block, Site site) {
  for (const Stream stream : block.recorded) {
    if (Capture* capture = capture_of(stream)) return capture->held.push_back(&block);
  }
  if (!held.empty()) {
    const auto is_held = [&](Stream stream) { return held.puts_off(stream); };
    if (is_held(block.allocation.stream) || std::ranges::any_of(block.recorded, is_held))
      return static_cast<void>(kept_.emplace_back(&block, site));
  }
  if (block.fate) std::exchange(block.fate, {})->freed = site;
  writes_.erase(block.allocation.id);
  memory.free(block, site);
}

void Machine::leave_unwritten(Block& block) {
  const Footprint bytes(block.start, block.requested_bytes);
  unwritten.add(bytes, block.allocation.site);
  if (Capture* capture = capture_of(block.allocation.stream))
    capture->scratch.push_back({bytes, block.allocation.site, fate_of(block)});
}

void Machine::finish(const std::shared_ptr<Hold>& hold, Time ready) {
  held.finish(hold, ready);
  if (held.puts_off(hold->stream)) return;
  for (const auto& [block, site] : std::exchange(kept_, {})) free(*block, site);
}

void Machine::note(const Rule& rule, std::string_view op, Site site, std::string detail) {
  note({&rule, {{"at", site}}, std::string(op), std::move(detail)});
}

void Machine::note(const Finding& finding) {
  const Rule& rule = *finding.rule;
  if (!holds_on(rule, settings.costs.chip()) || waived.contains(&rule)) return;
  findings.add(finding, streams.timeline.now());
  if (rule.effect != Effect::refused || (settings.keeps_going && !rule.is_fatal)) return;
  throw Refused("[" + finding.op + "] " + settings.costs.chip().name +
                " refuses this: " + (finding.detail.empty() ? "" : finding.detail + ": ") + std::string(rule.reason) +
                ". To fix it, " + std::string(finding.fix()) + ".");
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

void Machine::forbid_in_capture(const Capture* capture) {
  if (capture == nullptr) return;
  throw Refused(
      "The host cannot synchronize with a stream while it is capturing an NPU graph. item(), cpu(), a blocking "
      "copy, nonzero(), a boolean mask, query() and an operator that falls back to the CPU all "
      "synchronize; move the call out of the capture.");
}

void Machine::begin_capture(const std::shared_ptr<Graph>& graph, Stream origin, PoolId pool, CaptureMode mode,
                            Site site) {
  if (origin.index == 0) {
    throw Refused("NPU graphs must be captured on a non-default stream; torch.npu.graph() switches to one.");
  }
  if (capture_of(origin) != nullptr) throw Refused("This stream is already capturing an NPU graph.");
  graph->origin = origin;
  Capture& capture = captures_.emplace_back(++capture_count_, graph, pool);
  capture.mode = mode;
  capture.site = site;
}

void Machine::capture(const std::shared_ptr<Graph::Kernel>& kernel) {
  Capture* capture = capture_of(kernel->launch.stream);
  if (capture == nullptr) throw Refused("The capture ended while another thread was still adding to it.");
  retain(*kernel);
  capture->add(kernel);
}

Capture& Machine::capturing(Stream stream, std::string_view call) {
  Capture* capture = capture_of(stream);
  if (capture == nullptr) throw Refused(std::string(call) + " needs a stream that is capturing an NPU graph.");
  return *capture;
}

void Machine::begin_task_group(Stream stream, Site site) {
  Capture& capture = capturing(stream, "graph_task_group_begin()");
  if (capture.group) throw Refused("Task groups cannot be nested; call graph_task_group_end() first.");
  const Address address = kFirstTask + task_count_++;
  const Allocation allocation{static_cast<std::uint64_t>(address), address, stream, site, true};
  capture.group = {std::make_shared<Graph::Task>(Graph::Task{allocation}), {}};
}

TaskGroup Machine::end_task_group(Stream stream) {
  std::optional<TaskGroup> group = std::exchange(capturing(stream, "graph_task_group_end()").group, {});
  if (!group) throw Refused("graph_task_group_end() was called without graph_task_group_begin().");
  return *std::move(group);
}

void Machine::retain(Graph::Kernel& kernel) {
  for (const Operand& operand : kernel.launch.operands) {
    Block* block = operand.place == Place::device ? memory.find(operand.footprint.start()) : nullptr;
    kernel.fates.push_back(block != nullptr && !block->allocation.in_graph ? fate_of(*block) : nullptr);
    if (block != nullptr && std::ranges::find(kernel.mappings, block->segment->mapping) == kernel.mappings.end())
      kernel.mappings.push_back(block->segment->mapping);
  }
}

void Machine::prepare(const Graph::Kernel& kernel, Site replay_site) {
  for (const auto& [footprint, site, fate] : kernel.scratch) {
    if (fate->freed) unwritten.add(footprint, site);  // one that lives on keeps what the program wrote there
  }
  if (replay_site == kNoSite) return;
  const Launch& launch = kernel.launch;
  const Finding::Place captured{"captured", launch.site};
  const Finding::Place replayed{"at", replay_site};
  for (std::size_t index = 0; index < kernel.fates.size(); ++index) {
    if (!kernel.fates[index]) continue;
    const std::optional<Site> freed = kernel.fates[index]->freed;
    if (!freed) continue;
    const Operand& operand = launch.operands[index];
    note({&rule("stale-graph-tensor"),
          {{"allocated", operand.allocation.site}, captured, {"freed", *freed}, replayed},
          launch.op->name,
          operand.writes() ? "it writes a tensor that was freed" : "it reads a tensor that was freed"});
  }
  if (kernel.task && !kernel.task->is_updated && has_host_lengths(launch))
    note({&rule("frozen-lengths"), {captured, replayed}, launch.op->name});
}

void Machine::end_capture(const Graph& graph, Stream current) {
  const auto capture =
      std::find_if(captures_.begin(), captures_.end(), [&](Capture& c) { return &c.graph() == &graph; });
  if (capture == captures_.end()) throw Refused("capture_end() was called without capture_begin().");
  if (current != graph.origin) throw Refused("Capture must end on the same stream it began on.");
  const bool joined = capture->joined();
  const std::vector<Block*> recorded = std::move(capture->held);
  captures_.erase(capture);
  for (Block* block : recorded) free(*block, kNoSite);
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
