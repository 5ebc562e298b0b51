// Optimizers, losses and the rest of training.
#include "ops/fused/family.h"

namespace foothill::fused {
namespace {

constexpr Formula kAdam{"optimizer", Kind::vector, 12, nullptr, &Constants::fused};

constexpr OpRow kRows[]{
    {.names = "npu::npu_apply_adam", .formula = &kAdam, .hidden_writes = "out"},
    {.names = "npu::npu_apply_adam_w", .formula = &kAdam, .hidden_writes = "out"},
    {.names = "npu::npu_cross_entropy_loss", .formula = &kSoftmax},
    {.names = "npu::npu_cross_entropy_loss_backward", .formula = &kSoftmax},
    {.names = "npu::npu_sign_bits_pack"},
    {.names = "npu::npu_sign_bits_unpack"},
    {.names = "npu::npu_prefetch", .traits = kFree},
};

constexpr Takes kTakes[]{
    {"npu_apply_adam npu_apply_adam_w", "grad max_grad_norm out", kFloats},
    {"npu_cross_entropy_loss", "input", kFloats},
    {"npu_cross_entropy_loss", "target", dtypes(int32, int64)},
    {"npu_cross_entropy_loss", "weight", dtypes(float32)},
    {"npu_sign_bits_pack", "self", dtypes(float16, float32)},
    {"npu_sign_bits_unpack", "input", dtypes(uint8)},
};

}  // namespace

Family training() { return {kRows, kTakes}; }

}  // namespace foothill::fused
