#include "machine/memory.h"

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <utility>

namespace foothill {
namespace {

constexpr std::int64_t kMostOverdrawn = 64;  // devices

std::string readable(std::int64_t bytes) {
  const bool large = bytes >= (std::int64_t{1} << 30);
  std::ostringstream text;
  text << std::fixed << std::setprecision(2) << static_cast<double>(bytes) / (large ? 1 << 30 : 1 << 20)
       << (large ? " GiB" : " MiB");
  return text.str();
}

}  // namespace

Memory::Memory(const Chip& chip, int devices, HeapSettings settings, Streams& streams, Contents& contents,
               Unwritten& unwritten, Outbox& outbox)
    : chip_(chip),
      streams_(streams),
      contents_(contents),
      unwritten_(unwritten),
      outbox_(outbox),
      occupancies_(devices) {
  for (int device = 0; device < devices; ++device) {
    heaps_.emplace_back(chip.memory_bytes, settings, [&streams](const Segment& segment, bool added) {
      if (added) {
        streams.detector.add_region(segment.mapping->start(), segment.mapping->bytes());
      } else {
        streams.detector.drop_region(segment.mapping->start());
      }
    });
    set_aside(device, static_cast<std::int64_t>(chip.reserved_bytes(static_cast<double>(chip.memory_bytes))));
  }
}

Block* Memory::borrow(const Request& request, bool grow) {
  release_drained();
  return heap(request.stream.device).take(request.bytes, request.stream, request.pool, grow);
}

Block& Memory::allocate(const Request& request) {
  Block* block = borrow(request, true);
  if (block == nullptr) {
    ++heap(request.stream.device).stats.retries;
    empty_cache(request.stream.device);
    block = borrow(request, true);
  }
  if (block == nullptr) {
    Heap& full = heap(request.stream.device);
    ++full.stats.failures;
    full.lacking_bytes =
        std::max<std::int64_t>(1, full.stats[MemoryStats::reserved_bytes] + request.bytes - full.usable_bytes());
    throw OutOfMemory(explain_failure(request));
  }
  commit(*block, request);
  return *block;
}

Block* Memory::overdraw(const Request& request) {
  Heap& full = heap(request.stream.device);
  const std::int64_t before = std::exchange(full.overdraft_bytes, kMostOverdrawn * chip_.memory_bytes);
  Block* block = borrow(request, true);
  if (block != nullptr) commit(*block, request);
  full.overdraft_bytes = std::max(before, -full.least_room_bytes);
  return block;
}

void Memory::set_aside(int device, std::int64_t bytes) {
  Heap& own = heap(device);
  own.outside_bytes += bytes;
  if (own.free_bytes() < 0) empty_cache(device);
  own.note_room();
}

void Memory::recast(Block& block, Role role) {
  const Allocation& own = block.allocation;
  if (const Role before = std::exchange(block.role, role); before != role)
    occupancies_[own.stream.device].recast({own.site, before}, own.id, block.bytes, role);
}

void Memory::age(std::int64_t step) {
  if (std::exchange(aged_step_, step) != step) step_ends_[1] = step_ends_[0];
  step_ends_[0] = allocation_count_;
  for (Heap& each : heaps_) {
    each.each_allocated([&](Block& block) {
      if (block.role == Role::activations && block.allocation.id <= step_ends_[1]) recast(block, Role::buffers);
    });
  }
}

void Memory::commit(Block& block, const Request& request) {
  heap(request.stream.device).commit(block);
  block.allocation = {++allocation_count_, block.start, request.stream, request.site, request.in_graph};
  block.role = streams_.training.has_multiplied() ? Role::activations : Role::buffers;
  contents_.set({block.start, block.bytes}, Content::known);
  unwritten_.forget({block.start, block.bytes});
  account(block, block.bytes);
  outbox_.post("memory_allocation", {block.start, handle(request.stream)}, request.site);
}

void Memory::account(const Block& block, std::int64_t bytes) {
  const int device = block.allocation.stream.device;
  const std::int64_t reserved = heap(device).stats[MemoryStats::reserved_bytes];
  occupancies_[device].add({block.allocation.site, block.role}, block.allocation.id, bytes, reserved,
                           streams_.timeline.now());
}

void Memory::free(Block& block, Site site) {
  Heap& own = heap(block.allocation.stream.device);
  if (streams_.detector.shared_between_streams(block.allocation)) {
    for (const Stream stream : block.recorded) streams_.trace.add(Journal::Kind::shield, stream, block.allocation);
    streams_.trace.add(Journal::Kind::free, block.allocation.stream, block.allocation);
  }
  unwritten_.forget({block.start, block.bytes});
  account(block, -block.bytes);
  streams_.free(block.allocation, block.recorded, site);
  outbox_.post("memory_deallocation", {block.start});
  own.retire(block);
  if (block.recorded.empty()) return own.release(block);

  Mark until = streams_.mark(block.recorded.front());
  for (const Stream stream : block.recorded) {
    const Mark mark = streams_.mark(stream);
    until.clock.join(mark.clock);
    until.time = std::max(until.time, mark.time);
  }
  const Time time = until.time;
  draining_.emplace(time, Draining{&block, std::move(until)});
}

// The allocator's own polling protects its block and nothing else: were it to order the host too,
// a race would be found or missed by the luck of predicted timing.
void Memory::release_drained() {
  while (!draining_.empty() && draining_.begin()->first <= streams_.timeline.now()) {
    const auto& [block, until] = draining_.begin()->second;
    streams_.detector.forget({block->start, block->bytes}, until.clock);
    heap(block->allocation.stream.device).release(*block);
    draining_.erase(draining_.begin());
  }
}

void Memory::record_stream(Block& block, Stream stream) {
  outbox_.post("record_stream", {block.start, handle(stream)});
  const bool known = std::find(block.recorded.begin(), block.recorded.end(), stream) != block.recorded.end();
  if (!known && stream != block.allocation.stream) block.recorded.push_back(stream);
}

void Memory::erase_stream(Block& block, Stream stream) {
  outbox_.post("erase_stream", {block.start, handle(stream)});
  std::erase(block.recorded, stream);
}

void Memory::empty_cache() {
  for (int device = 0; device < static_cast<int>(heaps_.size()); ++device) empty_cache(device);
}

void Memory::empty_cache(int device) {
  for (const auto& [time, draining] : draining_) {
    if (draining.block->allocation.stream.device == device) streams_.timeline.stall(time);
  }
  release_drained();
  heap(device).trim([this](PoolId pool) { return pool_users_.contains(pool); });
}

void Memory::leave_pool(PoolId pool) {
  if (--pool_users_.at(pool) == 0) pool_users_.erase(pool);
}

Block* Memory::find(Address address) {
  for (Heap& each : heaps_) {
    Block* block = each.find(address);
    if (block != nullptr && block->state == Block::State::allocated) return block;
  }
  return nullptr;
}

std::vector<Access> Memory::unrecorded_uses() {
  std::vector<Access> all;
  for (Heap& each : heaps_) {
    each.each_allocated([&](const Block& block) {
      const auto uses = streams_.detector.unrecorded_uses(block.allocation, block.recorded, streams_.order);
      all.insert(all.end(), uses.begin(), uses.end());
    });
  }
  return all;
}

std::string Memory::explain_failure(const Request& request) {
  const Heap& full = heap(request.stream.device);
  const std::int64_t reserved = full.stats[MemoryStats::reserved_bytes];
  std::string text = "NPU out of memory. Tried to allocate " + readable(request.bytes) + " (NPU " +
                     std::to_string(request.stream.device) + ", " + chip_.name + "; " + readable(chip_.memory_bytes) +
                     " total capacity; " + readable(full.stats[MemoryStats::allocated_bytes]) + " already allocated; " +
                     readable(std::max<std::int64_t>(0, full.free_bytes())) + " free; " + readable(reserved) +
                     " reserved; " + readable(full.outside_bytes) + " for the driver and process groups";
  if (full.limit_bytes < chip_.memory_bytes) text += "; " + readable(full.limit_bytes) + " allowed";
  return text + ")";
}

}  // namespace foothill
