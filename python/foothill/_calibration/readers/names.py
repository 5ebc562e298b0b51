"""Which operator a vector kernel runs, by its type."""

import re
from collections.abc import Mapping
from typing import TypeVar

from foothill import _core

T = TypeVar("T")

# Kernels that are not named after their operator, or whose inputs are not all its tensors. After the operator come the
# names of the kernel's inputs: `-` is no tensor of the operator's, `!` is written too, and `...` takes the rest. Where
# one has a `*`, larger tensors are caches or tables, of which only as many rows are touched as it has.
_KERNELS = {
    # Moving.
    "aten::copy self": "Cast TensorMove Transpose TransData BroadcastTo Expand Identity ConfusionTranspose "
    "Slice StridedSlice AsStrided",
    "aten::copy - - - - *self": "ViewCopy",
    "aten::copy - *self": "Assign StridedSliceAssign",
    "aten::cat": "Concat",
    "aten::stack": "Pack",
    "aten::split_with_sizes_copy self": "SplitV Unpack",
    "aten::split_with_sizes_copy": "Split fused_qkvzba_split_reshape_cat",
    "aten::repeat self": "Tile TileWithAxis",
    "aten::flip self": "Reverse",
    "aten::constant_pad_nd self": "Pad",
    "aten::reflection_pad2d self": "MirrorPad",
    "aten::reflection_pad2d_backward self": "PadV3Grad PadV4Grad",
    "aten::slice_backward": "StridedSliceGrad",
    "aten::pixel_shuffle": "DepthToSpace",
    "aten::pixel_unshuffle": "SpaceToDepth",
    "aten::fill -": "Fill Fills OnesLike",
    "aten::zero -": "ZerosLike MemSet AtomicAddrClean",
    "aten::arange -": "Range",
    # Element by element.
    "aten::add": "Adds Axpy AddN BiasAdd AssignAdd",
    "aten::sub": "Subs Rsub Rsubs",
    "aten::mul": "Muls DropOutDoMask",
    "aten::div": "RealDiv Divs temperature",
    "aten::floor_divide": "FloorDiv",
    "aten::remainder": "FloorMod",
    "aten::fmod": "Mod",
    "aten::pow": "Pows Power Square",
    "aten::eq": "Equal",
    "aten::equal": "TensorEqual",
    "aten::ne": "NotEqual",
    "aten::ge": "GreaterEqual",
    "aten::gt": "Greater",
    "aten::le": "LessEqual",
    "aten::lt": "Less",
    "aten::bitwise_not": "Invert",
    "aten::bitwise_left_shift": "LeftShift",
    "aten::bitwise_right_shift": "RightShift",
    "aten::where": "Select",
    "aten::clamp": "ClipByValue",
    "aten::hardtanh": "Relu6",
    "aten::threshold_backward": "ReluGrad ThresholdGrad",
    "aten::_prelu_kernel": "PRelu",
    "aten::silu": "Swish",
    "aten::silu_backward": "SwishGrad",
    "aten::binary_cross_entropy_with_logits": "SigmoidCrossEntropyWithLogits",
    "aten::uniform -": "StatelessRandomUniform RandomUniform",
    "aten::normal -": "StatelessRandomNormal",
    "aten::bernoulli -": "StatelessBernoulli",
    "aten::exponential -": "SimThreadExponential",
    "npu::_npu_dropout_gen_mask -": "StatelessDropOutGenMask DropOutGenMask",
    "npu::npu_quantize": "AscendQuant",
    "npu::npu_anti_quant": "AscendAntiQuant",
    "npu::npu_fast_gelu": "FastGelu",
    "npu::npu_rotary_mul": "RotaryPositionEmbedding PartialRotaryMul",
    "npu::npu_rotary_mul_backward": "RotaryPositionEmbeddingGrad",
    # Along rows.
    "aten::native_layer_norm": "LayerNorm layer_norm_fwd",
    "aten::native_layer_norm_backward": "LayerNormGrad LayerNormXBackprop",
    "aten::native_group_norm": "GroupNorm GroupNormSilu GroupNormSwish",
    "aten::native_group_norm_backward": "GroupNormGrad GroupNormSwishGrad",
    "aten::native_batch_norm": "BatchNorm BNInfer",
    "aten::native_batch_norm_backward": "BatchNormGrad BNInferGrad",
    "aten::batch_norm_stats": "BNTrainingReduce BN3DTrainingReduce",
    "aten::batch_norm_elemt": "BNTrainingUpdate BN3DTrainingUpdate",
    "aten::batch_norm_backward_reduce": "BNTrainingUpdateGrad BN3DTrainingUpdateGrad",
    "aten::batch_norm_backward_elemt": "BNTrainingReduceGrad BN3DTrainingReduceGrad",
    "mindiesd::adaln": "AdaLayerNorm",
    "npu::npu_add_rms_norm": "AddRmsNormBias",
    "npu::npu_rms_norm": "RmsNormCast triton_rms l2norm_fwd l2norm_fwd_kernel2_loop l2norm_fwd_persistent "
    "l2norm_fwd_tiled",
    "npu::npu_rms_norm_quant": "RmsNormDynamicQuant",
    "npu::gated_rms_norm": "layer_norm_gated_fwd layer_norm_fwd_1pass",
    "aten::_softmax": "ScaledMaskedSoftmax",
    "aten::_softmax_backward_data": "SoftmaxGrad ScaledMaskedSoftmaxGrad",
    "aten::_log_softmax_backward_data": "LogSoftmaxGrad",
    "aten::nll_loss_forward self target weight": "NLLLoss",
    "npu::npu_moe_gating_top_k_softmax": "MoeGatingTopK MoeGatingTopKHash MoeGatingTopKSoftmax",
    "npu::npu_moe_init_routing_v2": "MoeInitRouting",
    "npu::npu_top_k_top_p": "ApplyTopKTopP ApplyTopKTopPWithSorted TopKTopPSample",
    # Windows.
    "aten::max_pool2d_with_indices self": "MaxPool MaxPoolWithArgmax",
    "aten::max_pool2d_with_indices_backward": "MaxPoolGrad MaxPoolGradWithArgmax",
    "aten::max_pool3d_with_indices self": "MaxPool3D MaxPool3DWithArgmax",
    "aten::max_pool3d_with_indices_backward": "MaxPool3DGrad MaxPool3DGradWithArgmax",
    "aten::avg_pool2d self": "AvgPool Pooling",
    "aten::avg_pool2d_backward": "AvgPoolGrad AvgPoolV2Grad",
    "aten::upsample_nearest2d self": "ResizeNearestNeighbor UpsampleNearest",
    "aten::upsample_nearest2d_backward self": "ResizeNearestNeighborV2Grad",
    "aten::upsample_bilinear2d self": "ResizeBilinear",
    "aten::upsample_bilinear2d_backward self": "ResizeBilinearV2Grad",
    "aten::upsample_bicubic2d self": "ResizeBicubic",
    "aten::grid_sampler_2d": "GridSample",
    # By indices.
    "aten::embedding weight indices": "Gather",
    "aten::embedding_dense_backward grad_output indices": "EmbeddingDenseGrad",
    "aten::gather self index": "GatherElements",
    "aten::index self - - indices...": "Index",
    "aten::index self indices": "GatherNd",
    "aten::_index_put_impl self! values - - indices...": "IndexPut",
    "aten::scatter self! index src": "ScatterElements",
    "aten::scatter_add self! index src": "ScatterAdd ScatterAddWithSorted ScatterNdAdd",
    "aten::index_add self! index source": "IndexAdd",
    "aten::index_add self! source index": "IndexAddWithSorted",
    "aten::index_copy self! index source": "ScatterUpdate",
    "npu::linear_index self": "LinearIndex",
    # Caches and tables.
    "npu::scatter_update self indices *updates": "Scatter",
    "npu::npu_scatter_nd_update self indices *updates": "ScatterNdUpdate ScatterNdUpdateSk",
    "npu::npu_scatter_pa_kv_cache *key other...": "ScatterPaKvCache",
    "npu::npu_scatter_pa_cache *key other...": "ScatterPaCache StoreKVBlock",
    "atb::_npu_reshape_and_cache *key other...": "ReshapeAndCache ReshapeAndCacheNz ReshapeAndCacheBnsd",
    "atb::_npu_reshape_and_cache_siso *key other...": "ReshapeAndCacheSiso ReshapeAndCacheNdSiso",
    "atb::npu_paged_cache_load - - - - key! value!": "PagedCacheLoad",
    "npu::npu_gather_pa_kv_cache - - - - key! value!": "GatherPaKvCache",
    "npu::npu_kv_rmsnorm_rope_cache *kv other...": "KvRmsNormRopeCache",
    "npu::npu_mrope positions *query key other...": "Mrope RopeWithSinCosCache",
    "atb::_npu_rotary_embedding *query other...": "Rope AtbRope triton_rope triton_rope_siso",
    "npu::npu_rms_norm *self other...": "split_qkv_rmsnorm_rope split_qkv_rmsnorm_mrope split_qkv_rmsnorm_rope_simt "
    "split_qkv_rmsnorm_rope_vnorm QkvRmsNormRopeCache",
    "npu::causal_conv1d *x other...": "CausalConv1d causal_conv1d_update causal_conv1d_fwd",
    "npu::gdn_gating": "FusedGdnGating",
    "npu::rejection_sample": "rejection_greedy_sample rejection_greedy_sample_spec_len_1",
    # Ordering and reductions.
    "aten::topk self": "TopK",
    "aten::sum self": "ReduceSum",
    "aten::mean self": "ReduceMean GlobalAveragePool",
    "aten::prod self": "ReduceProd",
    "aten::max self": "ArgMaxWithValue",
    "aten::amax self": "ReduceMax",
    "aten::min self": "ArgMinWithValue",
    "aten::amin self": "ReduceMin",
    "aten::argmax self": "ArgMax",
    "aten::argmin self": "ArgMin",
    "aten::any self": "ReduceAny",
    "aten::all self": "ReduceAll",
    "aten::std self": "ReduceStd ReduceStdWithMean ReduceStdV2Update",
    "aten::logsumexp self": "ReduceLogSumExp",
    "aten::linalg_vector_norm self": "LpNorm LpNormReduce",
    "aten::sqrt": "LpNormUpdate",
    "aten::histc": "Histogram",
    "aten::_fused_adamw self! exp_avgs! exp_avg_sqs! grads...": "ApplyAdamW",
    "aten::_fused_adam self! exp_avgs! exp_avg_sqs! grads...": "ApplyAdam",
}
# PyTorch's operators that have kernels of their own name, and that a row serves only by a pattern.
_NAMESAKES = """
abs acos acosh _adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d add addcdiv addcmul
asin asinh atan atan2 atanh avg_pool3d bitwise_and bitwise_or bitwise_xor ceil celu complex copy cos cosh cummax cummin
cumprod cumsum div elu erf erfc erfinv exp expm1 eye floor gelu glu grid_sampler_2d grid_sampler_3d hardshrink
hardsigmoid hardswish hardtanh isclose isfinite isinf isnan isneginf isposinf leaky_relu lerp linspace log log1p
log_sigmoid logical_and logical_not logical_or logical_xor logit masked_fill masked_scatter masked_select maximum
minimum mish mse_loss mul nan_to_num neg nll_loss nonzero norm pow real reciprocal reflection_pad1d reflection_pad3d
relu replication_pad2d replication_pad3d round rsqrt searchsorted selu sigmoid sign silu sin sinh smooth_l1_loss
softplus softshrink sqrt sub tan tanh trunc upsample_bicubic2d _upsample_bicubic2d_aa upsample_bilinear2d
_upsample_bilinear2d_aa upsample_linear1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact2d
_upsample_nearest_exact3d upsample_trilinear3d
"""
# Their work does not follow from a list of tensors.
_OTHER_FAMILIES = ("matmul", "convolution", "attention", "collective", "tile kernel", "sleep")
# What a version, a library, a data type or a compiler adds to a name.
_ENDING = re.compile(
    r"(v\d+|custom|vllm|aicore|mixai[cv]|kernel|operation|triton|npu|forward|b?f16|f32|i8|scalar|tensor|list|dim"
    r"|(?<=\D)\d+|d)$"
)


def key_of(name: str) -> str:
    return name.lower().replace("_", "").removeprefix("inplace").replace("backward", "grad")


def keyed(table: Mapping[T, str]) -> dict[str, T]:
    """From lists of kernel types, for `look_up`."""
    return {key_of(name): value for value, names in table.items() for name in names.split()}


def look_up(table: Mapping[str, T], kernel_type: str) -> T | None:
    """Takes endings off the name until the table has it."""
    key = key_of(kernel_type[:200])
    while key not in table:
        # ATB's kernels end in their format, where another "Nd" makes another operator.
        shorter = key.removesuffix("ndkernel")
        if shorter == key and (shorter := _ENDING.sub("", key)) == key:
            return None
        key = shorter
    return table[key]


def _namesakes() -> dict[str, str]:
    forms = ("aten::{}", "aten::{}_backward", "aten::_foreach_{}")
    ops = [form.format(name) for name in _NAMESAKES.split() for form in forms]
    ops += [signature.split()[0] for signature in _KERNELS if signature.startswith("aten::")]
    for row in _core.rows():
        space, _, names = row.names.partition("::")
        if row.is_one_launch and row.family not in _OTHER_FAMILIES:
            ops += [f"{space}::{name}" for name in names.split() if "*" not in name]
    # Of two with one name, PyTorch's is the one that programs call, and after it torch_npu's.
    ops.sort(key=lambda op: (op.startswith("aten::"), not op.startswith("_C_ascend::")))
    return {key_of(op.partition("::")[2].lstrip("_").removeprefix("npu_")): op for op in ops}


# An operator, and the names of the kernel's inputs if they need any.
SIGNATURES = _namesakes() | keyed(_KERNELS)
