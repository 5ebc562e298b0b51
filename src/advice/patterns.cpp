#include "advice/patterns.h"

#include <array>

namespace foothill {

std::span<const Pattern> patterns() {
  static const std::array kPatterns{
      Pattern{.name = "layer-norm",
              .fused = "aten::native_layer_norm",
              .fused_backward = "aten::native_layer_norm_backward",
              .chain = {{"mean"},
                        {"sub"},
                        {"pow mul"},
                        {"mean"},
                        {"add"},
                        {"rsqrt sqrt"},
                        {"mul div"},
                        {"mul", true},
                        {"add", true}}},
      Pattern{.name = "rms-norm",
              .fused = "npu::npu_rms_norm",
              .fused_backward = "npu::npu_rms_norm_backward",
              .chain = {{"pow mul"}, {"mean"}, {"add"}, {"rsqrt sqrt"}, {"mul div"}, {"mul", true}}},
      Pattern{.name = "gelu",
              .fused = "aten::gelu",
              .fused_backward = "aten::gelu_backward",
              .chain = {{"pow"}, {"mul"}, {"add"}, {"mul"}, {"tanh"}, {"add"}, {"mul"}},
              .beside = "mul"},
      Pattern{.name = "exact-gelu",
              .fused = "aten::gelu",
              .fused_backward = "aten::gelu_backward",
              .chain = {{"div mul"}, {"erf"}, {"add"}, {"mul"}},
              .beside = "mul"},
      Pattern{.name = "softmax",
              .fused = "aten::_softmax",
              .fused_backward = "aten::_softmax_backward_data",
              .chain = {{"amax max"}, {"sub"}, {"exp"}, {"sum"}, {"div"}}},
      Pattern{.name = "softmax",
              .fused = "aten::_softmax",
              .fused_backward = "aten::_softmax_backward_data",
              .chain = {{"exp"}, {"sum"}, {"div"}}},
      Pattern{.name = "swiglu",
              .fused = "npu::npu_swiglu",
              .fused_backward = "npu::npu_swiglu_backward",
              .chain = {{"silu"}, {"mul"}}},
      Pattern{.name = "rotary",
              .fused = "npu::npu_rotary_mul",
              .fused_backward = "npu::npu_rotary_mul_backward",
              .chain = {{"neg"}, {"cat stack"}, {"mul"}, {"add"}},
              .beside = "mul"},
      Pattern{.name = "attention",
              .fused = "npu::npu_fusion_attention",
              .fused_backward = "npu::npu_fusion_attention_grad",
              .chain = {{"bmm baddbmm"}, {"_softmax _safe_softmax"}, {"bmm"}},
              .between = "mul div add masked_fill where native_dropout"},
  };
  return kPatterns;
}

}  // namespace foothill
