#include "backend/runtime/allocator.h"

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <torch/version.h>

#include <cstring>

#include "backend/runtime/device.h"
#include "backend/runtime/site.h"
#include "backend/runtime/sync.h"

namespace foothill {
namespace {

thread_local PoolId current_pool = 0;

void free_block(void* context) {
  Block& block = *static_cast<Block*>(context);
  {
    // The line of a free matters only where a graph or another stream has used the block, and is dear to find.
    const auto locked = machine().lock();
    if (!block.fate && !(machine().checking() && locked->streams.detector.shared_between_streams(block.allocation)))
      return locked->free(block, kNoSite);
  }
  const Site site = here().site;
  machine()->free(block, site);
}

Block* block_of(Machine& locked, const c10::DataPtr& data) {
  if (data.get_deleter() == free_block) return static_cast<Block*>(data.get_context());
  return locked.memory.find(address_of(data.get()));
}

Site allocation_site() { return machine().wants_sites() ? here().site : kNoSite; }

struct DeviceAllocator final : c10::DeviceAllocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    return foothill::allocate(request_for(static_cast<std::int64_t>(bytes), current_device(), allocation_site()));
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }

  bool initialized() override { return foothill::initialized(); }
  void emptyCache(c10::MempoolId_t /*pool*/) override { empty_cache(); }
  void recordStream(const c10::DataPtr& data, c10::Stream stream) override { record_stream(data, from_torch(stream)); }
  void resetAccumulatedStats(c10::DeviceIndex device) override {
    const int index = checked_device(device);
    machine()->memory.heap(index).stats.reset_totals();
  }
  void resetPeakStats(c10::DeviceIndex device) override {
    const int index = checked_device(device);
    machine()->memory.heap(index).stats.reset_peaks();
  }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    const int index = checked_device(device);
    const MemoryStats own = machine()->memory.heap(index).stats;
    c10::CachingDeviceAllocator::DeviceStats stats;
    const std::array arrays{
        &stats.allocation,      &stats.segment,        &stats.active,       &stats.inactive_split,
        &stats.allocated_bytes, &stats.reserved_bytes, &stats.active_bytes, &stats.inactive_split_bytes,
        &stats.requested_bytes};
    for (std::size_t quantity = 0; quantity < arrays.size(); ++quantity) {
      for (std::size_t pool = 0; pool < MemoryStats::kPools.size(); ++pool) {
        const Counter& counter = own.counters[quantity][pool];
        (*arrays[quantity])[pool] = {counter.current, counter.peak, counter.allocated, counter.freed};
      }
    }
    stats.num_alloc_retries = own.retries;
    stats.num_ooms = own.failures;
    return stats;
  }

#if TORCH_VERSION_MINOR >= 10
  std::pair<std::size_t, std::size_t> getMemoryInfo(c10::DeviceIndex device) override {
    const int index = checked_device(device);
    const std::int64_t total = machine().settings().costs.chip().memory_bytes;
    return {std::max<std::int64_t>(0, machine()->memory.heap(index).free_bytes()), total};
  }
#endif
};

void free_pinned(void* data) {
  if (data != nullptr) machine()->pinned.free(address_of(data));
}

struct PinnedAllocator final : at::HostAllocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    initialize();
    const Site site = allocation_site();
    void* data = bytes == 0 ? nullptr : pointer_to(machine()->pinned.allocate(static_cast<std::int64_t>(bytes), site));
    return {data, data, free_pinned, c10::kCPU};
  }
  c10::DeleterFnPtr raw_deleter() const override { return free_pinned; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }

  // Every launch that touches pinned memory keeps it from reuse, and none is cached that a program could give back.
  bool record_event(void* /*data*/, void* /*context*/, c10::Stream /*stream*/) override { return true; }
  void empty_cache() override {}
  at::HostStats get_stats() override {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "foothill does not support statistics of pinned memory");
  }
  void reset_accumulated_stats() override {}
  void reset_peak_stats() override {}
};

// It outlives static destructors, as tensors do.
PinnedAllocator* host_allocator() {
  static auto* allocator = new PinnedAllocator;
  return allocator;
}

}  // namespace

// Likewise.
c10::Allocator* device_allocator() {
  static auto* allocator = new DeviceAllocator;
  return allocator;
}

c10::Allocator* pinned_allocator() { return host_allocator(); }

void register_allocator() {
  c10::SetAllocator(kNpu, device_allocator());
  at::setHostAllocator(kNpu, host_allocator());
}

Request request_for(std::int64_t bytes, int device, Site site) {
  return {.bytes = bytes, .stream = current_stream(device), .pool = current_pool, .site = site};
}

c10::DataPtr allocate(const Request& request) {
  initialize();
  if (request.bytes == 0) return {nullptr, npu(request.stream.device)};
  try {
    return own(machine()->allocate(request));
  } catch (const OutOfMemory& error) {
    C10_THROW_ERROR(OutOfMemoryError, error.what());
  }
}

std::int64_t bytes_left(int device) {
  const auto locked = machine().lock();
  const Heap& heap = locked->memory.heap(device);
  if (locked->settings.is_sizing) return std::numeric_limits<std::int64_t>::max();
  return heap.usable_bytes() - heap.stats[MemoryStats::allocated_bytes];
}

c10::DataPtr own(Block& block) {
  return {pointer_to(block.start), &block, free_block, npu(block.allocation.stream.device)};
}

c10::Storage make_storage(c10::DataPtr data, std::int64_t bytes) {
  return {c10::Storage::use_byte_size_t(), static_cast<std::size_t>(bytes), std::move(data), device_allocator(), true};
}

PoolId exchange_pool(PoolId pool) { return std::exchange(current_pool, pool); }

Allocation allocation_of(const c10::DataPtr& data) {
  if (data.get_deleter() == free_block) return static_cast<Block*>(data.get_context())->allocation;
  if (data.get() == nullptr) return {};
  const auto locked = machine().lock();
  const Block* block = block_of(*locked, data);
  return block != nullptr ? block->allocation : Allocation{};
}

void leave_unwritten(const c10::DataPtr& data) {
  if (machine().follows_unwritten() && data.get_deleter() == free_block)
    machine()->leave_unwritten(*static_cast<Block*>(data.get_context()));
}

void set_format(const c10::DataPtr& data, Format format) {
  const auto locked = machine().lock();
  if (Block* block = block_of(*locked, data)) block->allocation.format = format;
}

void recast(const c10::DataPtr& data, Role role) {
  const auto locked = machine().lock();
  if (Block* block = block_of(*locked, data)) locked->memory.recast(*block, role);
}

void record_stream(const c10::DataPtr& data, Stream stream) {
  const auto locked = machine().lock();
  if (Block* block = block_of(*locked, data)) locked->memory.record_stream(*block, stream);
}

void erase_stream(const c10::DataPtr& data, Stream stream) {
  const auto locked = machine().lock();
  if (Block* block = block_of(*locked, data)) locked->memory.erase_stream(*block, stream);
}

}  // namespace foothill
