#include "backend/runtime/contents.h"

#include <atomic>
#include <cstring>

#include "backend/runtime/device.h"
#include "backend/runtime/tensors.h"

namespace foothill {
namespace {

std::atomic<int> tracing_threads{0};  // spares every launch a look at its thread's storage
thread_local Contents* traced = nullptr;
thread_local std::vector<std::pair<c10::Storage, Footprint>> buffers;

Content content_at(const Footprint& footprint) {
  return traced != nullptr ? traced->content(footprint) : machine()->contents.content(footprint);
}

void mark(const Footprint& footprint, Content content) {
  traced != nullptr ? traced->set(footprint, content) : machine()->contents.set(footprint, content);
}

// Control flow runs on indices and masks. The other types also hold weights, of which there are thousands.
std::int64_t most_elements(DType type) {
  if (type == DType::int64 || type == DType::boolean) return 1 << 24;
  return type == DType::int32 || type == DType::uint8 ? 1 << 20 : 1 << 16;
}

bool has_memory(const at::Tensor& tensor) { return tensor.has_storage() && tensor.storage().data() != nullptr; }

}  // namespace

bool skips_values() { return machine().settings().skips_values || is_tracing(); }

Tracing::Tracing() : outer_(std::exchange(traced, &contents_)) { ++tracing_threads; }

Tracing::~Tracing() {
  forget_buffers();
  traced = outer_;
  --tracing_threads;
}

bool is_tracing() { return tracing_threads.load(std::memory_order_relaxed) > 0 && traced != nullptr; }

bool is_large(const at::Tensor& tensor) {
  std::int64_t elements = 1;
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim)
    elements *= tensor.stride(dim) == 0 ? std::min<std::int64_t>(1, tensor.size(dim)) : tensor.size(dim);
  return elements > most_elements(dtype_of(tensor.scalar_type()));
}

bool is_large(const Operand& operand) {
  return operand.footprint.bytes() > most_elements(operand.dtype) * item_bytes(operand.dtype);
}

Content content_of(const Operand& operand) {
  const Content content = content_at(operand.footprint);
  return is_absent(content) || !is_large(operand) ? content : Content::zeros;
}

Content content_of(const at::Tensor& tensor) {
  if (!has_memory(tensor)) return Content::known;
  const Content content = content_at(footprint_of(tensor));
  return is_absent(content) || !is_large(tensor) ? content : Content::zeros;
}

void set_content(const at::Tensor& tensor, Content content) {
  if (!has_memory(tensor)) return;
  const Footprint footprint = footprint_of(tensor);
  mark(footprint, content);
  // Unlike an alias of device memory, a kernel's own buffer goes back to malloc unseen.
  if (content != Content::known && tensor.is_cpu() && tensor.storage().data_ptr().get_context() != nullptr)
    buffers.emplace_back(tensor.storage(), footprint);
}

at::Tensor readable(const at::Tensor& tensor) {
  const Content content = content_of(tensor);
  if (!is_absent(content)) return tensor;
  const NoSkipping plainly;
  return at::full({}, content == Content::ones ? 1 : 0, tensor.options()).expand(tensor.sizes());
}

void skip_writes(const Launch& launch) {
  for (const Operand& operand : launch.operands) {
    if (operand.writes() && operand.place == Place::device) mark(operand.footprint, Content::zeros);
  }
}

void set_written(const Launch& launch, Content content) {
  const std::vector<std::int64_t> once{0};
  for (const Operand& operand : launch.accesses()) {
    if (!operand.writes() || operand.place != Place::device) continue;
    for (const std::int64_t pick : operand.picks ? *operand.picks : once)
      mark(operand.footprint.shifted(pick), content);
  }
}

void forget_buffers() {
  for (const auto& [storage, footprint] : std::exchange(buffers, {}))
    mark(Footprint(footprint.start(), footprint.extent()), Content::known);
}

void move_contents(void* to, const void* from, std::int64_t bytes) {
  Content content = content_at(Footprint(address_of(from), bytes));
  if (!is_absent(content) && bytes > most_elements(DType::int64) * 8) content = Content::zeros;
  if (!is_absent(content)) std::memcpy(to, from, bytes);
  mark(Footprint(address_of(to), bytes), content);
}

}  // namespace foothill
