#include "backend/runtime/contents.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "backend/dispatch/compute.h"
#include "backend/dispatch/describe.h"
#include "backend/runtime/device.h"

namespace foothill {
namespace {

// Disjoint ranges of addresses. Whatever is in none is known.
class Ranges {
 public:
  Content worst(Address start, Address end) {
    Content found = Content::known;
    for (auto at = first_after(start); at != by_end_.end() && at->second.start < end; ++at)
      found = std::max(found, at->second.content);
    return found;
  }

  void assign(Address start, Address end, Content content) {
    for (auto at = first_after(start); at != by_end_.end() && at->second.start < end;) {
      if (at->second.start < start) by_end_.emplace(start, at->second);
      if (at->first > end) {
        at->second.start = end;
        break;
      }
      at = by_end_.erase(at);
    }
    if (content != Content::known) by_end_.emplace(end, Range{start, content});
  }

  std::mutex mutex;

 private:
  struct Range {
    Address start;
    Content content;
  };

  std::map<Address, Range>::iterator first_after(Address address) { return by_end_.upper_bound(address); }

  std::map<Address, Range> by_end_;
};

// Never destroyed: tensors outlive static destructors.
Ranges& ranges() {
  static auto* all = new Ranges;
  return *all;
}

thread_local std::vector<std::pair<c10::Storage, Footprint>> buffers;

Content content_of(const Footprint& footprint) {
  if (footprint.empty()) return Content::known;
  const std::lock_guard lock(ranges().mutex);
  return ranges().worst(footprint.start(), footprint.end());
}

void set_content(const Footprint& footprint, Content content) {
  if (footprint.empty()) return;
  const std::lock_guard lock(ranges().mutex);
  // The gaps of a strided view count as part of it, so they must not get any better.
  if (!footprint.contiguous()) content = std::max(content, ranges().worst(footprint.start(), footprint.end()));
  ranges().assign(footprint.start(), footprint.end(), content);
}

// Control flow runs on indices and masks. The other types also hold weights, of which there are thousands.
std::int64_t most_elements(at::ScalarType type) {
  if (type == at::kLong || type == at::kBool) return 1 << 24;
  return type == at::kInt || type == at::kByte ? 1 << 20 : 1 << 16;
}

bool has_memory(const at::Tensor& tensor) { return tensor.has_storage() && tensor.storage().data() != nullptr; }

}  // namespace

bool skips_values() {
  static const bool skips = [] {
    const char* flag = std::getenv("FOOTHILL_NO_VALUES");
    return flag != nullptr && std::string_view(flag) == "1";
  }();
  return skips;
}

bool is_large(const at::Tensor& tensor) {
  std::int64_t elements = 1;
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim)
    elements *= tensor.stride(dim) == 0 ? std::min<std::int64_t>(1, tensor.size(dim)) : tensor.size(dim);
  return elements > most_elements(tensor.scalar_type());
}

Content content_of(const at::Tensor& tensor) {
  if (!has_memory(tensor)) return Content::known;
  const Content content = content_of(footprint_of(tensor));
  return is_absent(content) || !is_large(tensor) ? content : Content::zeros;
}

void set_content(const at::Tensor& tensor, Content content) {
  if (!has_memory(tensor)) return;
  const Footprint footprint = footprint_of(tensor);
  set_content(footprint, content);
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
    if (operand.writes() && operand.place == Place::device) set_content(operand.footprint, Content::zeros);
  }
}

void forget_contents(Address start, std::int64_t bytes) { set_content(Footprint(start, bytes), Content::known); }

void forget_buffers() {
  for (const auto& [storage, footprint] : std::exchange(buffers, {}))
    forget_contents(footprint.start(), footprint.extent());
}

void move_contents(void* to, const void* from, std::int64_t bytes) {
  Content content = content_of(Footprint(address_of(from), bytes));
  if (!is_absent(content) && bytes > most_elements(at::kLong) * 8) content = Content::zeros;
  if (!is_absent(content)) std::memcpy(to, from, bytes);
  set_content(Footprint(address_of(to), bytes), content);
}

void note_skipped_read(Site site) { ++machine()->skipped_reads[site]; }

}  // namespace foothill
