// What A2 and A3 have no kernel for, with PyTorch 2.13. docs/reference/findings.md credits the sources.
#include <algorithm>

#include "ops/support.h"

namespace foothill {
namespace {

using enum DType;

constexpr DTypes kNarrow = dtypes(uint8, int8, int16);
constexpr DTypes kWhole = kNarrow | dtypes(boolean, int32, int64);
constexpr DTypes kSingles = dtypes(float16, bfloat16, float32);
constexpr DTypes kComplex = dtypes(complex32, complex64, complex128);

struct Group {
  DTypes dtypes;
  std::string_view names;
};

// By overload. Neither the kernel's manual nor its source has the dtype.
constexpr Group kRefused[]{
    {dtypes(complex32),
     "_unique _unique2 acosh acosh.out acosh_ add_.Scalar add_.Tensor asinh asinh.out asinh_ atanh atanh.out atanh_ "
     "channel_shuffle constant_pad_nd cos cos.out cos_ cosh cosh.out cosh_ div_.Scalar div_.Scalar_mode div_.Tensor "
     "div_.Tensor_mode eq.Scalar eq.Scalar_out eq.Tensor eq.Tensor_out exp2 exp2.out exp2_ fill_.Scalar fill_.Tensor "
     "flip frac frac.out frac_ gt.Scalar gt.Scalar_out gt.Tensor gt.Tensor_out index_copy index_copy.out index_copy_ "
     "index_select index_select.out isin.Tensor_Scalar isin.Tensor_Scalar_out kthvalue kthvalue.values le.Scalar "
     "le.Scalar_out le.Tensor le.Tensor_out log log.out log10 log10.out log10_ log2 log2.out log2_ log_ logical_and "
     "logical_and.out logical_and_ logical_or logical_or.out logical_or_ logical_xor logical_xor.out lt.Scalar "
     "lt.Scalar_out lt.Tensor lt.Tensor_out median median.dim median.dim_values mul_.Scalar mul_.Tensor nanmedian "
     "nanmedian.dim ne.Scalar ne.Scalar_out ne.Tensor ne.Tensor_out pow.Scalar pow.Scalar_out pow.Tensor_Scalar "
     "pow.Tensor_Scalar_out pow_.Scalar pow_.Tensor prod prod.dim_int put put_ reciprocal reciprocal.out reciprocal_ "
     "reflection_pad1d reflection_pad1d.out reflection_pad2d reflection_pad2d.out reflection_pad3d "
     "reflection_pad3d.out repeat replication_pad1d replication_pad1d.out replication_pad2d replication_pad2d.out "
     "replication_pad3d replication_pad3d.out rsqrt rsqrt.out rsqrt_ rsub.Scalar rsub.Tensor scatter.src "
     "scatter.value scatter_.src scatter_.value sigmoid sigmoid.out sigmoid_ sin sin.out sin_ sinh sinh.out sinh_ "
     "sqrt sqrt.out sqrt_ stack stack.out take take.out tan tan.out tan_ trace uniform_ unique_consecutive zero_"},
    {kComplex,
     "_aminmax _aminmax.dim _cummax_helper _cummin_helper acos acos.out acos_ addmv_ addr addr.out addr_ all "
     "all.all_out all.dim all.out amax amax.out amin amin.out aminmax aminmax.out any any.all_out any.dim any.out "
     "asin asin.out asin_ atan atan.out atan2_ atan_ ceil ceil.out ceil_ equal floor_divide_.Scalar "
     "floor_divide_.Tensor gather gather.out index.Tensor isclose isfinite log1p log1p.out log1p_ logaddexp "
     "logaddexp.out logaddexp2 logaddexp2.out logical_not logical_not.out logical_not_ masked_scatter "
     "masked_scatter_ masked_select masked_select.out max max.dim max.dim_max max.out min min.dim nonzero "
     "nonzero.out normal_ round round.out round_ sort sort.stable sort.values sort.values_stable unique_dim"},
    {kWhole | kComplex | dtypes(float64),
     "_adaptive_avg_pool3d _cdist_forward _prelu_kernel addmm addmm.dtype addmm.dtype_out addmm.out addmm_ "
     "affine_grid_generator avg_pool2d avg_pool2d.out batch_norm_elemt batch_norm_elemt.out "
     "batch_norm_gather_stats_with_counts batch_norm_stats binary_cross_entropy_with_logits cdist celu celu_ col2im "
     "col2im.out hardshrink hardshrink.out hardswish hardswish.out hardswish_ kl_div linalg_cholesky "
     "linalg_cholesky.out log_sigmoid_forward log_sigmoid_forward.output matmul matmul.out mish mish.out mish_ mm "
     "mm.dtype mm.dtype_out mm.out native_batch_norm native_batch_norm.out native_group_norm native_layer_norm silu "
     "silu.out silu_ soft_margin_loss soft_margin_loss.out softplus softplus.out softshrink softshrink.out "
     "upsample_bicubic2d upsample_bicubic2d.out upsample_linear1d upsample_linear1d.out"},
    {kWhole | kComplex,
     "_log_softmax _log_softmax.out _softmax _softmax.out adaptive_max_pool2d adaptive_max_pool2d.out elu elu.out "
     "elu_ glu glu.out grid_sampler_2d grid_sampler_3d leaky_relu leaky_relu.out leaky_relu_ lerp.Scalar "
     "lerp.Scalar_out lerp.Tensor lerp.Tensor_out lerp_.Scalar lerp_.Tensor multinomial multinomial.out "
     "rrelu_with_noise rrelu_with_noise.out rrelu_with_noise_ upsample_bilinear2d upsample_bilinear2d.out "
     "upsample_trilinear3d upsample_trilinear3d.out"},
    {kComplex | dtypes(boolean),
     "argmin argmin.out clamp clamp.Tensor clamp.Tensor_out clamp.out clamp_ clamp_.Tensor clamp_max "
     "clamp_max.Tensor clamp_max.Tensor_out clamp_max.out clamp_max_ clamp_max_.Tensor clamp_min clamp_min.Tensor "
     "clamp_min.Tensor_out clamp_min.out clamp_min_ clamp_min_.Tensor floor floor.out floor_ hardtanh hardtanh.out"},
    {kComplex | dtypes(float64),
     "erfinv erfinv.out erfinv_ logsumexp logsumexp.out nan_to_num nan_to_num.out nan_to_num_ "
     "repeat_interleave.Tensor repeat_interleave.self_Tensor repeat_interleave.self_int roll tanh tanh.out tanh_ "
     "trunc trunc.out trunc_"},
    {kComplex | dtypes(boolean, uint8, int8, float64),
     "addbmm addbmm.out baddbmm baddbmm.dtype baddbmm.dtype_out baddbmm.out bmm bmm.dtype bmm.dtype_out bmm.out"},
    {dtypes(complex128), "abs abs.out abs_ tril tril.out tril_ triu triu.out triu_"},
    {kComplex | kSingles | dtypes(float64),
     "bitwise_and_.Scalar bitwise_and_.Tensor bitwise_not bitwise_not.out bitwise_not_ bitwise_xor_.Scalar "
     "bitwise_xor_.Tensor"},
    {kComplex | dtypes(boolean, bfloat16),
     "max_unpool2d max_unpool2d.out max_unpool3d max_unpool3d.out searchsorted.Scalar searchsorted.Tensor "
     "searchsorted.Tensor_out"},
    {kComplex | kSingles | dtypes(boolean, float64),
     "__ilshift__.Scalar __ilshift__.Tensor __irshift__.Scalar __irshift__.Tensor __rshift__.Scalar "
     "__rshift__.Tensor"},
    {kNarrow | kComplex | dtypes(int32), "erf erf.out erf_ erfc erfc.out erfc_"},
    {kComplex | dtypes(boolean, int8, int16, int32, int64),
     "upsample_nearest1d upsample_nearest1d.out upsample_nearest2d upsample_nearest2d.out upsample_nearest3d "
     "upsample_nearest3d.out"},
    {kComplex | dtypes(boolean, float64), "_add_relu.Tensor _add_relu.out _add_relu_.Tensor relu relu_"},
    {kComplex | dtypes(boolean, int16, int64, float64), "dot dot.out vdot vdot.out"},
    {kComplex | dtypes(boolean, int16), "fmod.Scalar fmod.Scalar_out fmod_.Scalar fmod_.Tensor"},
    {kWhole | dtypes(bfloat16, complex32), "inverse inverse.out linalg_qr linalg_qr.out"},
    {kComplex | dtypes(uint8, int16, float64),
     "masked_fill.Scalar masked_fill.Tensor masked_fill_.Scalar masked_fill_.Tensor"},
    {kNarrow | kComplex | dtypes(boolean, float64), "multilabel_margin_loss_forward.output renorm renorm.out renorm_"},
    {kComplex | dtypes(boolean, int8, int16, float64),
     "nll_loss2d_forward nll_loss2d_forward.output nll_loss_forward nll_loss_forward.output"},
    {kWhole | dtypes(float16, bfloat16, complex32), "_linalg_svd.U slogdet triangular_solve.X"},
    {kNarrow | dtypes(int32, complex32), "exp exp.out exp_"},
    {kNarrow | kComplex | dtypes(int32, float64), "expm1 expm1.out expm1_"},
    {kNarrow | kComplex | dtypes(boolean, int64, float64), "hardsigmoid hardsigmoid.out hardsigmoid_"},
    {dtypes(boolean, uint8, int16, complex32), "neg neg.out neg_"},
    {kNarrow | kComplex | dtypes(boolean), "round.decimals round.decimals_out round_.decimals"},
    {kNarrow | kComplex | dtypes(boolean, int32, float64), "_fused_adamw_ l1_loss"},
    {kWhole | kComplex | dtypes(bfloat16, float64), "_pdist_forward _thnn_fused_lstm_cell"},
    {kComplex | dtypes(boolean, uint8, int16, int64, float64), "_scaled_mm _scaled_mm_v2"},
    {kComplex | dtypes(boolean, bfloat16, float64), "histc histc.out"},
    {dtypes(boolean, complex32), "linalg_cross linalg_cross.out"},
    {kNarrow | kComplex, "_ctc_loss"},
    {kComplex | dtypes(bfloat16), "bincount"},
    {dtypes(complex32, complex128), "fill_diagonal_"},
};

// By overload. Its source has the dtype, and its manual does not.
constexpr Group kUnlisted[]{
    {kWhole,
     "acos_ asin_ atan_ cos_ erfinv_ isfinite log10_ log1p_ log2_ log_ reciprocal_ rsqrt_ sigmoid_ sinh_ sqrt_ tan_ "
     "tanh_"},
    {dtypes(float64),
     "elu leaky_relu lerp.Scalar lerp.Tensor lerp_.Scalar lerp_.Tensor rrelu_with_noise rrelu_with_noise_ sort "
     "sort.stable sort.values sort.values_stable"},
    {dtypes(complex64, complex128),
     "_unique _unique2 asinh atanh exp2 gt.Scalar gt.Tensor le.Scalar le.Tensor lt.Scalar lt.Tensor"},
    {dtypes(boolean, float64, complex64, complex128),
     "frac frac_ kthvalue kthvalue.values median median.dim median.dim_values nanmedian nanmedian.dim"},
    {dtypes(boolean),
     "pow.Scalar pow_.Scalar pow_.Tensor replication_pad1d replication_pad2d replication_pad3d rsub.Scalar "
     "rsub.Tensor"},
    {kWhole | dtypes(complex64, complex128), "acosh acosh_ asinh_ atanh_ cosh cosh_ exp2_"},
    {dtypes(int16, int32, int64), "addbmm baddbmm baddbmm.dtype bmm bmm.dtype"},
    {kWhole | kComplex | dtypes(float64),
     "_amp_foreach_non_finite_check_and_unscale_ _amp_update_scale_ exponential_ mv"},
    {dtypes(boolean, int64), "erf_ erfc_ exp_ expm1_"},
    {dtypes(uint8, int32, int64),
     "nll_loss2d_forward nll_loss2d_forward.output nll_loss_forward nll_loss_forward.output"},
    {dtypes(complex32), "embedding scatter_add scatter_add_"},
    {dtypes(int32, int64), "multilabel_margin_loss_forward.output renorm renorm_"},
    {kComplex, "bernoulli_.Tensor bernoulli_.float"},
    {kWhole | dtypes(float64, complex64, complex128), "sigmoid sin_"},
    {kComplex | dtypes(boolean), "topk topk.values"},
    {dtypes(boolean, int32, int64), "_ctc_loss"},
    {dtypes(int64), "_fused_adamw_"},
    {dtypes(float64, complex32, complex128), "angle"},
    {dtypes(boolean, float64), "bincount"},
    {dtypes(float64, complex64, complex128), "inverse"},
    {dtypes(uint8, int16), "relu"},
    {dtypes(int16), "relu_"},
    {dtypes(boolean, complex64, complex128), "uniform_"},
};

// By base name.
constexpr Group kOnAiCpu[]{
    {dtypes(float64, complex128), "abs add eq equal fill mul ne repeat rsub sub zero"},
    {dtypes(float64, complex64, complex128),
     "_log_softmax _softmax acos acosh addcdiv amax amin arange argmax argmin asin asinh atan atan2 atanh ceil "
     "clamp* constant_pad_nd cos cosh erf erfc exp flip floor ge gt le leaky_relu log1p lt masked_scatter max "
     "maximum mean min minimum neg prod reciprocal round rsqrt sigmoid sin sinh sort sum tan uniform where"},
    {dtypes(int64, float64, complex64, complex128),
     "addcmul cumsum div floor_divide fmod linspace masked_fill nonzero pow scatter scatter_add sign"},
};

constexpr std::string_view kWithoutKernel =
    "_assert_async _batch_norm_with_update _batch_norm_with_update_functional _cholesky_solve_helper "
    "_compute_linear_combination _conj_physical _dirichlet_grad _embedding_bag_backward "
    "_embedding_bag_dense_backward _fake_quantize_learnable_per_channel_affine "
    "_fake_quantize_learnable_per_channel_affine_backward _fake_quantize_learnable_per_tensor_affine "
    "_fake_quantize_learnable_per_tensor_affine_backward _fake_quantize_per_tensor_affine_cachemask_tensor_qparams "
    "_functional_assert_async _fused_adagrad _fused_adam _fused_moving_avg_obs_fq_helper "
    "_fused_moving_avg_obs_fq_helper_functional _histogramdd_bin_edges _histogramdd_from_bin_cts "
    "_histogramdd_from_bin_tensors _int_mm _linalg_det _linalg_eigh _linalg_eigvals _linalg_slogdet "
    "_linalg_solve_ex _logcumsumexp _masked_softmax_backward _pdist_backward _sample_dirichlet "
    "_segment_reduce_backward _standard_gamma _standard_gamma_grad _transformer_encoder_layer_fwd "
    "_upsample_lanczos2d_aa _upsample_lanczos2d_aa_backward _weight_int8pack_mm batch_norm_backward "
    "batch_norm_update_stats binomial cauchy cholesky cholesky_inverse conj_physical copysign digamma "
    "fake_quantize_per_channel_affine_cachemask fake_quantize_per_tensor_affine_cachemask fmax fmin "
    "fractional_max_pool2d fractional_max_pool2d_backward fractional_max_pool3d fractional_max_pool3d_backward "
    "frexp geometric geqrf glu_backward_jvp glu_jvp hash_tensor heaviside histogram huber_loss huber_loss_backward "
    "hypot i0 igamma igammac index_reduce lcm lgamma linalg_cholesky_ex linalg_eig linalg_eigvals "
    "linalg_householder_product linalg_inv_ex linalg_ldl_factor_ex linalg_ldl_solve linalg_lstsq linalg_lu "
    "linalg_lu_factor_ex linalg_lu_solve linalg_matrix_exp log_normal logcumsumexp lu_unpack mode multi_margin_loss "
    "multi_margin_loss_backward multilabel_margin_loss_backward mvlgamma narrow_copy nextafter nonzero_static ormqr "
    "poisson polygamma segment_reduce slow_conv_dilated3d slow_conv_transpose3d special_* unique_dim_consecutive";

// Other overloads of these have one.
constexpr std::string_view kOverloadsWithoutKernel =
    "_add_relu.Scalar _add_relu_.Scalar _ctc_loss.Tensor _ctc_loss_backward.Tensor _fused_adamw_.tensor_lr "
    "_native_batch_norm_legit.no_stats _native_batch_norm_legit.no_stats_out _native_batch_norm_legit.out "
    "_scaled_mm.out _scaled_mm_v2.out _slow_conv2d_backward.grad_input gelu_backward.grad_input "
    "hardsigmoid_backward.grad_input index.Tensor_out max.unary_out min.unary_out nanmedian.dim_values "
    "scatter.reduce scatter.reduce_out scatter.value_reduce scatter.value_reduce_out scatter_.reduce "
    "scatter_.value_reduce scatter_add.out searchsorted.Scalar_out threshold_backward.grad_input "
    "upsample_linear1d_backward.grad_input";

DTypes dtypes_in(std::span<const Group> groups, std::string_view name) {
  const auto found = std::ranges::find_if(groups, [&](const Group& group) { return listed(group.names, name); });
  return found == groups.end() ? 0 : found->dtypes;
}

}  // namespace

Support support_of(std::string_view op) {
  constexpr std::string_view kSpace = "aten::";
  if (!op.starts_with(kSpace)) return {};
  const std::string_view overload = op.substr(kSpace.size());
  return {.refused = dtypes_in(kRefused, overload),
          .unlisted = dtypes_in(kUnlisted, overload),
          .on_ai_cpu = dtypes_in(kOnAiCpu, base_name(op)),
          .falls_back = listed(kWithoutKernel, base_name(op)) || listed(kOverloadsWithoutKernel, overload)};
}

}  // namespace foothill
