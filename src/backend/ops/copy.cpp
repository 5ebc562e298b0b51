// Copies: the one operator that joins the host to a device, and one device to another.
#include "backend/dispatch/aliases.h"
#include "backend/dispatch/capture.h"
#include "backend/dispatch/describe.h"
#include "backend/dispatch/follow.h"
#include "backend/dispatch/observer.h"
#include "backend/dispatch/vet.h"
#include "backend/runtime/calls.h"
#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"
#include "backend/runtime/site.h"
#include "backend/runtime/skipped_reads.h"
#include "backend/runtime/sync.h"

namespace foothill {
namespace {

// It needs no kernel, and so has none of their limits.
bool is_plain_transfer(const at::Tensor& to, const at::Tensor& from) {
  return on_npu(to) != on_npu(from) && to.dtype() == from.dtype() && to.sizes() == from.sizes() && to.is_contiguous() &&
         from.is_contiguous();
}

at::Tensor& copy(at::Tensor& self, const at::Tensor& source, bool non_blocking) {
  if (self.is_same(source) || self.is_meta()) return self;
  TORCH_CHECK_NOT_IMPLEMENTED(!source.is_meta(), "Cannot copy out of meta tensor; no data!");
  if (self.dim() > kMaxDims && is_plain_transfer(self, source)) {
    self.view(-1).copy_(source.view(-1), non_blocking);
    return self;
  }
  static const Plan& plan = plan_for(c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", ""));
  initialize();
  pay_for_autograd();
  const Origin origin = here();
  const Stream stream = current_stream((on_npu(source) ? source : self).get_device());
  Launch launch{.op = plan.op, .stream = stream, .site = origin.site, .backward = origin.backward};
  add_operand(launch, self, 0, Use::write);
  add_operand(launch, source, 1, Use::read);
  vet(launch, plan, {});

  // Only pinned memory lets the host go on while the copy is in flight.
  const Place far = launch.operands[on_npu(self) ? 1 : 0].place;
  const bool waits = self.numel() > 0 && (far == Place::host || (far == Place::pinned && !non_blocking));
  if (waits && non_blocking)
    machine()->note(rule("unpinned-copy"), plan.op->name, origin.site, source.dim() == 0 ? "a scalar" : "");
  if (waits) prepare_to_block(stream, origin.site);

  const Stream other = on_npu(self) ? current_stream(self.get_device()) : stream;
  if (other != stream) machine()->wait(stream, other);
  Aliases aliases;
  // A tensor of the graph's own, so that the owners of its memory can be counted.
  const bool is_captured_upload = launch.operands[1].place == Place::pinned && capturing(stream);
  const at::Tensor kept = is_captured_upload ? source.tensor_data() : aliases.of(source);
  issue(launch, [to = aliases.of(self), from = kept, stream, is_captured_upload](Launch& own) {
    if (is_captured_upload && from.storage().use_count() == 1)
      machine()->note({&rule("frozen-upload"), {{"captured", own.site}, {"at", own.replay_site}}, plan.op->name});
    std::optional<Follower> follower;
    if (Follower::is_needed(own)) follower.emplace(plan, own, torch::jit::Stack{to, from});
    const KernelScope scope(stream.device);
    if (skips_values() && own.operands[0].place != Place::device) return download_skipped(to, from, own.site);
    to.copy_(from);
    if (follower) follower->finish({to, from}, {to});
  });
  if (other != stream) machine()->wait(other, stream);

  if (waits) {
    synchronize(stream, origin.site);
  } else if (far == Place::pinned) {
    observe_host_accesses();
  }
  return self;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) { library.impl("copy_", TORCH_FN(copy)); }

}  // namespace foothill
