#include "backend/runtime/skipped_reads.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "backend/runtime/allocator.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/device.h"
#include "machine/mapping.h"

namespace foothill {
namespace {

thread_local const void* last_comparison = nullptr;
thread_local ScalarRead last_scalar = ScalarRead::none;

// Pages that are given back read as zeros only if they are the process's own: not shared, and not a file's.
bool has_own_pages(const at::Tensor& tensor) {
  const std::array own{c10::GetDefaultCPUAllocator()->raw_deleter(), pinned_allocator()->raw_deleter()};
  return std::ranges::find(own, tensor.storage().data_ptr().get_deleter()) != own.end();
}

bool give_back_pages(const at::Tensor& tensor) {
  if (!has_own_pages(tensor) || !tensor.is_non_overlapping_and_dense()) return false;
  const Address start = address_of(tensor.data_ptr());
  const Address end = start + static_cast<Address>(tensor.nbytes());
  const Address first = round_up(start, page_bytes());
  const Address last = end / page_bytes() * page_bytes();
  if (first >= last || madvise(pointer_to(first), last - first, MADV_DONTNEED) != 0) return false;
  std::memset(pointer_to(start), 0, first - start);
  std::memset(pointer_to(last), 0, end - last);
  return true;
}

}  // namespace

bool ranks_floats(const Launch& launch) {
  constexpr std::array<std::string_view, 4> kRanking{"aten::lt", "aten::le", "aten::gt", "aten::ge"};
  const std::string_view op = launch.op->name;
  return std::ranges::find(kRanking, op.substr(0, op.find('.'))) != kRanking.end() &&
         !among(launch.operands[0].dtype, kIntegers | dtypes(DType::boolean));
}

void watch_result(const std::vector<c10::IValue>& results, bool ranks_skipped_floats) {
  if (results.size() != 1 || !results[0].isTensor() || !results[0].toTensor().has_storage()) return;
  const at::Tensor& result = results[0].toTensor();
  if (result.numel() != 1) return;
  if (ranks_skipped_floats) {
    last_comparison = result.data_ptr();
  } else if (last_comparison == result.data_ptr()) {
    last_comparison = nullptr;
  }
}

void note_skipped_read(const at::Tensor& whole, Site site) {
  ++machine()->skipped_reads[site];
  last_scalar = ScalarRead::none;
  if (!whole.defined() || whole.numel() != 1) return;
  if (whole.is_floating_point()) last_scalar = ScalarRead::number;
  if (whole.scalar_type() == at::kBool && whole.data_ptr() == last_comparison) last_scalar = ScalarRead::comparison;
  // Whether the program goes on to compare a number is found in its source.
  if (last_scalar != ScalarRead::none)
    machine()->note(rule("skipped-branch"), "", site, last_scalar == ScalarRead::number ? "number" : "");
}

ScalarRead take_skipped_scalar() { return std::exchange(last_scalar, ScalarRead::none); }

void download_skipped(const at::Tensor& to, const at::Tensor& from, Site site) {
  const NoSkipping plainly;
  const Content content = content_of(from);
  if (content != Content::known) note_skipped_read(from, site);
  if (content != Content::zeros || !give_back_pages(to)) to.copy_(readable(from));
}

}  // namespace foothill
