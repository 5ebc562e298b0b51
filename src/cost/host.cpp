#include "cost/host.h"

#include <algorithm>

#include "ops/row.h"

namespace foothill {
namespace {

// These and the two doubts are what tools/fit_host.py prints, from the eager loops of GroundUpScale and the
// api_statistic.csv of msinsight's training step.
constexpr HostShare kShares[]{
    {"simple", 1},     {"plain_copy", 0.38}, {"matmul", 0.9}, {"fused", 1.5}, {"several", 3.6},
    {"counting", 5.7}, {"collective", 17},   {"light", 0.65}, {"sync", 2.85},
};
constexpr Doubt kOfAKnownHost{0.24, 0.66, 1.75};
constexpr Doubt kOfAnyHost{0.4, 0.45, 2.2};

// A launch on lists pays for each tensor beyond those of an ordinary one. Both are assumed.
constexpr std::int64_t kOrdinaryOperands = 8;
constexpr double kUnitsPerOperand = 0.2;

struct Listing {
  HostCall call;
  std::string_view names;
};

// Any other operator is simple if it is aten's, and otherwise fused.
constexpr Listing kListings[]{
    {HostCall::simple, "_sleep tile_* graph_task_update"},
    {HostCall::matmul, "mm bmm"},
    {HostCall::fused,
     "_scaled_dot_product_* _softmax* _safe_softmax _log_softmax* native_layer_norm* native_group_norm* "
     "native_batch_norm* _native_batch_norm* _batch_norm* _fused_rms_norm* nll_loss*"},
    {HostCall::several,
     "convolution* _convolution index_put _index_put_impl embedding_dense_backward _fused_adamw npu_apply_adam_w"},
    {HostCall::counting, "nonzero masked_select _unique* unique_*"},
};

bool is_plain_copy(const Launch& launch) {
  if (launch.op->name != "aten::copy_" || launch.operands.size() != 2) return false;
  const Operand& to = launch.operands[0];
  const Operand& from = launch.operands[1];
  return to.place == from.place && to.dtype == from.dtype && to.footprint.bytes() == from.footprint.bytes();
}

// x[mask] = scalar is a masked fill, which needs no count.
bool counts_a_mask(const Launch& launch) {
  if (launch.op->row->sync != Sync::with_mask) return false;
  const Operand* values = launch.operand("values");
  const auto is_mask = [](const Operand& operand) { return operand.position == 1 && item_bytes(operand.dtype) == 1; };
  return std::ranges::any_of(launch.operands, is_mask) && (values == nullptr || values->shape.elements() != 1);
}

}  // namespace

std::span<const HostShare> host_shares() { return kShares; }

HostCall host_call_of(std::string_view op) {
  if (op.starts_with("hccl::")) return HostCall::collective;
  for (const Listing& listing : kListings) {
    if (listed(listing.names, base_name(op))) return listing.call;
  }
  return op.starts_with("aten::") ? HostCall::simple : HostCall::fused;
}

double host_seconds(const Chip& chip, HostCall call) {
  return chip.host_dispatch_seconds * kShares[static_cast<std::size_t>(call)].units;
}

double host_seconds(const Chip& chip, HostCall call, const Launch& launch) {
  const auto more = static_cast<double>(std::max<std::int64_t>(0, std::ssize(launch.operands) - kOrdinaryOperands));
  return host_seconds(chip, is_plain_copy(launch) ? HostCall::plain_copy : call) +
         (counts_a_mask(launch) ? host_seconds(chip, HostCall::counting) : 0) +
         more * kUnitsPerOperand * chip.host_dispatch_seconds;
}

Doubt host_doubt(const Chip& chip) {
  return chip.host_dispatch_seconds == Chip().host_dispatch_seconds ? kOfAnyHost : kOfAKnownHost;
}

}  // namespace foothill
