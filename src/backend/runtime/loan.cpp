#include "backend/runtime/loan.h"

#include <c10/core/CPUAllocator.h>

#include <atomic>
#include <cstring>
#include <unordered_map>

#include "backend/runtime/allocator.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

// Below this, a copy is cheaper than the bookkeeping.
constexpr std::size_t kSmallestLoan = 32 << 10;
// Below this, malloc reuses warm pages, and a fresh segment for what may be scratch would be slower.
constexpr std::size_t kSmallestFreshLoan = 32 << 20;

c10::Allocator* cpu_allocator = nullptr;
std::atomic<int> loan_count{0};

thread_local Lender* current_lender = nullptr;

// Guarded by the machine's lock.
std::unordered_map<void*, Block*>& loans() {
  static auto* all = new std::unordered_map<void*, Block*>;
  return *all;
}

Block* end_loan(void* data) {
  const auto loan = loans().extract(data);
  if (loan.empty()) return nullptr;
  --loan_count;
  return loan.mapped();
}

// Libraries that allocate raw pointers give all of them, lent or not, to this one function.
void free_buffer(void* data) {
  if (loan_count > 0) {
    const auto locked = machine().lock();
    if (Block* block = end_loan(data)) return locked->memory.give_back(*block);
  }
  cpu_allocator->raw_deleter()(data);
}

// Address space alone, which unlike malloc's may exceed the host's memory.
c10::DataPtr reserve(std::size_t bytes) {
  auto* mapping = new Mapping(static_cast<std::int64_t>(bytes));
  return {pointer_to(mapping->start()), mapping, [](void* own) { delete static_cast<Mapping*>(own); }, c10::kCPU};
}

struct LendingAllocator final : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes >= kSmallestFreshLoan && skips({})) return reserve(bytes);
    void* data = bytes >= kSmallestLoan && current_lender != nullptr ? current_lender->provide(bytes) : nullptr;
    return data != nullptr ? c10::DataPtr(data, data, free_buffer, c10::kCPU) : cpu_allocator->allocate(bytes);
  }
  c10::DeleterFnPtr raw_deleter() const override { return free_buffer; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }
};

}  // namespace

void register_loans() {
  cpu_allocator = c10::GetCPUAllocator();
  if (cpu_allocator->raw_deleter() != nullptr) c10::SetCPUAllocator(new LendingAllocator);
}

Lender::Lender(int device, bool lends, c10::function_ref<void()> when_short)
    : device_(device), lends_(lends), when_short_(when_short), outer_(std::exchange(current_lender, this)) {}

Lender::~Lender() { current_lender = outer_; }

void* Lender::provide(std::size_t bytes) {
  const Request request = request_for(static_cast<std::int64_t>(bytes), device_, kNoSite);
  const bool is_large = bytes >= kSmallestFreshLoan;
  if (is_large) large_bytes_ += request.bytes;
  if (is_large && when_short_ && large_bytes_ > bytes_left(device_)) std::exchange(when_short_, {})();
  if (!lends_) return nullptr;
  const auto locked = machine().lock();
  // One at a time, so that scratch never decides where a result lands.
  if (loans().contains(latest_loan_)) return nullptr;
  Block* block = locked->memory.borrow(request, is_large);
  if (block == nullptr) return nullptr;
  latest_loan_ = pointer_to(block->start);
  loans().emplace(latest_loan_, block);
  ++loan_count;
  return latest_loan_;
}

c10::DataPtr move_to_device(c10::StorageImpl& buffer, int device, Site site) {
  const Request request = request_for(static_cast<std::int64_t>(buffer.nbytes()), device, site);
  if (buffer.data_ptr().get_deleter() == free_buffer) {
    void* data = buffer.mutable_data_ptr().release_context();
    const auto locked = machine().lock();
    Block& block = *end_loan(data);
    locked->memory.commit(block, request);
    return own(block);
  }
  c10::DataPtr data = allocate(request);
  if (buffer.data() == nullptr || request.bytes == 0) return data;
  if (skips_values()) {
    move_contents(data.get(), buffer.data(), request.bytes);
  } else {
    std::memcpy(data.get(), buffer.data(), request.bytes);
  }
  return data;
}

}  // namespace foothill
