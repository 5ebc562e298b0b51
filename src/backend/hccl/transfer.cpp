#include "backend/hccl/transfer.h"

#include <c10/util/ScopeExit.h>

#include "backend/dispatch/marks.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

using at::Tensor;

// Tags of one message.
enum TagPart : std::uint8_t { kFromSender, kFromReceiver, kData, kTagParts };

std::function<SourceLine(Site)>* line_finder = nullptr;

template <typename Convert>
Tensors each_as(const Tensors& tensors, Convert convert) {
  Tensors converted(tensors.size());
  std::ranges::transform(tensors, converted.begin(), convert);
  return converted;
}

Tensor flat_copy(const Tensor& tensor) { return tensor.clone(at::MemoryFormat::Contiguous).view(-1); }
Tensor flat_marks(const Tensor& tensor) { return flat_copy(element_marks(tensor)); }
Tensor flat_room(const Tensor& tensor) { return at::empty({tensor.numel()}, tensor.dtype()); }
Tensor no_marks(const Tensor& tensor) { return at::zeros({tensor.numel()}, at::kBool); }

}  // namespace

SourceLine line_of(Site site) { return (*line_finder)(site); }

void find_lines_with(std::function<SourceLine(Site)> finder) {
  line_finder = new std::function<SourceLine(Site)>(std::move(finder));
}

Site site_of(const SourceLine& line) { return machine()->catalog.add({kNoSite, line.file.data(), line.line}); }

Transfer::Transfer(std::shared_ptr<const Collecting> given) : call_(std::move(given)), signature_(call_->signature) {
  const Collecting& call = *call_;
  const c10::InferenceMode off(false);  // another thread writes to the copies
  const KernelScope scope(call.kernel.launch.stream.device);
  const NoSkipping plainly;
  if (call.tag_source) tag_ = call.tag_source() * kTagParts;

  Content& worst = signature_.head.content;
  if (skips_values()) {
    for (const Tensor& tensor : call.read) worst = std::max(worst, content_of(tensor));
    for (const Tensor& tensor : call.written) {
      if (call.in_place || is_large(tensor)) worst = std::max(worst, content_of(tensor));
    }
  }
  if (skips_values() && call.kernel.launch.traffic.is_implied) worst = Content::zeros;
  if (is_absent(worst)) return;
  read_ = each_as(call.read, flat_copy);
  if (call.in_place) written_ = each_as(call.written, flat_copy);

  for (const Operand& operand : call.kernel.launch.operands) {
    if (lineage_ || operand.use == Use::write || !machine().has_unwritten()) continue;
    const auto locked = machine().lock();
    if (locked->unwritten.share_of(operand) != Share::none) lineage_ = locked->unwritten.lineage_of(operand);
  }
  if (!lineage_) return;
  signature_.head.has_unwritten = true;
  signature_.head.unwritten_from = line_of(lineage_->origin);
  read_marks_ = each_as(call.read, flat_marks);
  if (call.in_place) written_marks_ = each_as(call.written, flat_marks);
}

std::vector<Signature> Transfer::meet(const Exchange& exchange) const {
  std::vector<Signature> all;
  if (call_->peer == Signature::kNone) {
    for (const Tensor& bytes : exchange.gathered(signature_.packed())) all.push_back(Signature::unpacked(bytes));
    return all;
  }
  if (exchange.peers().is_implied(call_->peer)) return {signature_, signature_};
  const bool sends = call_->written.empty();
  const Tensor theirs = exchange.swapped(signature_.packed(), call_->peer, tag_ + (sends ? kFromSender : kFromReceiver),
                                         tag_ + (sends ? kFromReceiver : kFromSender));
  all = {signature_, Signature::unpacked(theirs)};
  if (!sends) std::swap(all[0], all[1]);
  return all;
}

void Transfer::perform(const Exchange& exchange, Time ready, std::atomic<int>& moving) {
  const Collecting& call = *call_;
  const bool is_collective = call.peer == Signature::kNone;
  signature_.head.ready = ready;
  const std::vector<Signature> all = meet(exchange);
  const std::size_t own = is_collective ? exchange.peers().place_of(exchange.peers().own) : call.written.size();
  fault_ = disagreement(all, own);
  if (fault_) return;
  if (!call.kernel.launch.traffic.is_implied) fault_ = shared_device(all, own);

  ++moving;
  const auto stopping = c10::make_scope_exit([&] { --moving; });
  for (const Signature& each : all) {
    start_ = std::max(start_, each.head.ready);
    signature_.head.content = std::max(signature_.head.content, each.head.content);
    if (each.head.has_unwritten) unwritten_from_ = each.head.unwritten_from;
  }
  if (is_absent(signature_.head.content)) return;

  const auto move = [&](const Exchange& by, const Tensors& written, const Tensors& read) {
    if (is_collective) return call.values(by, written, read);
    written.empty() ? by.send(read[0], call.peer, tag_ + kData) : by.receive(written[0], call.peer, tag_ + kData);
  };
  if (!call.in_place) written_ = each_as(call.written, flat_room);
  move(exchange, written_, std::exchange(read_, {}));
  if (!unwritten_from_) return;
  if (read_marks_.empty()) read_marks_ = each_as(call.read, no_marks);
  if (written_marks_.empty()) written_marks_ = each_as(call.written, no_marks);
  move(exchange.for_marks(), written_marks_, read_marks_);
}

std::shared_ptr<Residue> Transfer::deliver() {
  const Collecting& call = *call_;
  const KernelScope scope(call.kernel.launch.stream.device);
  const NoSkipping plainly;
  const Content content = signature_.head.content;
  const Tensors values = std::exchange(written_, {});
  const bool has_marks = unwritten_from_ && machine().follows_unwritten();
  auto residue = has_marks ? std::make_shared<Residue>() : nullptr;
  if (has_marks) residue->lineage = lineage_ ? *lineage_ : Lineage{site_of(*unwritten_from_)};
  for (std::size_t index = 0; index < call.written.size(); ++index) {
    const std::shared_ptr<Fate>& fate = call.kernel.fates[index];
    if (const auto locked = machine().lock(); fate && fate->freed) continue;
    const Tensor& tensor = call.written[index];
    if (!is_absent(content)) tensor.copy_(values[index].view(tensor.sizes()));
    if (skips_values()) set_content(tensor, is_absent(content) ? Content::zeros : content);
    if (has_marks) add_marked(*residue, tensor, written_marks_[index].view(tensor.sizes()));
  }
  return residue;
}

}  // namespace foothill
