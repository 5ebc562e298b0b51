#include "backend/dispatch/marks.h"

#include <cstring>

#include "backend/runtime/device.h"
#include "backend/runtime/tensors.h"

namespace foothill {
namespace {

// The same view as the tensor's, of a buffer as long as its extent.
at::Tensor laid_over(const at::Tensor& buffer, const at::Tensor& tensor) {
  constexpr std::array kByLog{at::kByte, at::kShort, at::kInt, at::kLong, at::kComplexDouble};
  const at::ScalarType carrier = kByLog.at(std::countr_zero(static_cast<unsigned>(tensor.element_size())));
  return buffer.view(carrier).as_strided(tensor.sizes(), tensor.strides());
}

}  // namespace

at::Tensor byte_marks(const at::Tensor& tensor) {
  const Footprint footprint = footprint_of(tensor);
  const at::Tensor buffer = at::empty({footprint.extent()}, at::kByte);
  auto* const first = buffer.data_ptr<std::uint8_t>();
  const auto locked = machine().lock();
  const auto paint = [&](Address start, std::int64_t bytes) {
    std::memset(first + (start - footprint.start()), 0, bytes);
    for (const Residue::Run& run : locked->unwritten.runs_in(start, bytes))
      std::memset(first + (run.start - footprint.start()), 1, run.bytes);
  };
  if (footprint.extent() > 64 * footprint.bytes()) {  // the rest of the buffer's pages are then never touched
    footprint.each_run([&](Address start) { paint(start, footprint.run()); });
  } else if (!footprint.empty()) {
    paint(footprint.start(), footprint.extent());
  }
  return laid_over(buffer, tensor);
}

at::Tensor element_marks(const at::Tensor& tensor) { return byte_marks(tensor).ne(0); }

void add_marked(Residue& residue, const at::Tensor& tensor, const at::Tensor& marks) {
  if (tensor.numel() == 0) return;
  const Footprint footprint = footprint_of(tensor);
  Runs& runs = residue.parts.emplace_back(Residue::Part{address_of(tensor.storage().data())}).runs;
  const bool by_element = marks.scalar_type() == at::kBool;
  if (by_element && marks.all().item<bool>())
    return footprint.each_run([&](Address start) { runs.push_back({start, footprint.run()}); });

  const at::Tensor buffer = at::empty({footprint.extent()}, at::kByte);
  const at::Tensor view = laid_over(buffer, tensor);
  const at::Tensor whole = at::ones({tensor.element_size()}, at::kByte).view(view.scalar_type())[0];
  view.copy_(by_element ? at::where(marks, whole, at::zeros_like(whole)) : marks);
  const auto* const first = buffer.const_data_ptr<std::uint8_t>();
  footprint.each_run([&](Address start) {
    const auto* next = first + (start - footprint.start());
    const auto* const end = next + footprint.run();
    while ((next = std::find(next, end, 1)) != end) {
      const auto* const from = std::exchange(next, std::find(next, end, 0));
      runs.push_back({footprint.start() + (from - first), next - from});
    }
  });
}

Runs runs_of(const Operand& operand) {
  Runs runs;
  const std::vector<std::int64_t> once{0};
  for (const std::int64_t pick : operand.picks ? *operand.picks : once)
    operand.footprint.each_run([&](Address start) { runs.push_back({start + pick, operand.footprint.run()}); });
  return runs;
}

Runs unwritten_runs(const Operand& operand) {
  const std::int64_t item = item_bytes(operand.dtype);
  Runs found;
  const auto locked = machine().lock();
  for (const Residue::Run& touched : runs_of(operand)) {
    for (const auto& [start, bytes] : locked->unwritten.runs_in(touched.start, touched.bytes)) {
      const Address first = start - (start - touched.start) % item;
      found.push_back({first, (start + bytes - first + item - 1) / item * item});
    }
  }
  return found;
}

}  // namespace foothill
