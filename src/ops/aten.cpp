// PyTorch's own operators. The first row that has a name holds for it.
#include "ops/rows.h"

namespace foothill {
namespace {

using namespace formulas;
using namespace trait;

constexpr Limit kFloat64{"float64-kernel", dtypes(DType::float64)};
constexpr Limit kHf32{"hf32-convolution", dtypes(DType::float32)};
constexpr Limit kComplexIndex{"complex-index", dtypes(DType::complex64)};
constexpr Limit kComplexRandom{"complex32-random", dtypes(DType::complex32)};
constexpr Limit kIntegerSort{"ai-cpu-sort", kIntegers};
constexpr Limit kCastOnCpu{"cast-through-cpu"};
constexpr Limit kUnsorted{"unsorted-topk"};
constexpr Limit kNotOnA2{"unlisted-operator", kAnyDType, "A2"};

constexpr OpRow kRows[]{
    {.names = "aten::empty* _empty* new_empty* _efficientzerotensor from_file _make_dep_token resize* _resize* set "
              "set_data is_set_to _fused_sdp_choice _unsafe_view _reshape_alias unsafe_split* unsafe_chunk lift "
              "lift_fresh detach record_stream squeeze unsqueeze t transpose as_strided _validate_*",
     .traits = kFree},
    {.names = "aten::_to_copy _copy_from* copy_sparse_to_sparse new_* _new_zeros* _pin_memory _nested* _test_* "
              "_functional_* _sparse_coo* _sparse_compressed* _to_sparse",
     .traits = kInParts},
    {.names = "aten::_pack_padded_sequence", .host_arguments = "lengths", .traits = kInParts},

    // Moving.
    {.names = "aten::copy",
     .formula = &kCopy,
     .traits = kInParts | kOverwrites | kKeepsUniform,
     .limits = {kCastOnCpu}},
    {.names = "aten::_local_scalar_dense", .formula = &kScalarDownload},
    {.names = "aten::clone", .formula = &kClone, .traits = kTakesFormat | kKeepsUniform},
    {.names = "aten::cat", .formula = &kMovement},
    {.names = "aten::fill", .formula = &kMovement, .traits = kOverwrites | kKeepsUniform},
    {.names = "aten::zero", .formula = &kMovement, .traits = kOverwrites},
    {.names = "aten::slice_* select_*", .formula = &kMovement, .traits = kRightInHalf},
    {.names = "aten::stack repeat constant_pad_nd as_strided_* _chunk_cat split_with_sizes_copy",
     .formula = &kMovement},
    {.names = "aten::roll flip tril triu reflection_pad* replication_pad* pixel_* im2col", .formula = &kShuffle},

    // The cube.
    {.names = "aten::addmv", .formula = &kMatmul, .traits = kSlowInHalf, .limits = {kFloat64}},
    {.names = "aten::mm bmm addmm baddbmm mv addbmm _addmm_activation _grouped_mm",
     .formula = &kMatmul,
     .traits = kSlowInHalf},
    {.names = "aten::dot vdot _int_mm _scaled_mm", .formula = &kMatmul},
    {.names = "aten::convolution _convolution",
     .formula = &kConvolution,
     .traits = kSlowInHalf,
     .limits = {kHf32, kFloat64}},
    {.names = "aten::convolution_backward", .formula = &kConvolutionBackward, .traits = kSlowInHalf},
    {.names = "aten::_scaled_dot_product_fused_attention_overrideable_backward "
              "_scaled_dot_product_efficient_attention_backward _scaled_dot_product_flash_attention_for_cpu_backward "
              "_scaled_dot_product_flash_attention_backward _scaled_dot_product_cudnn_attention_backward",
     .formula = &kAttentionBackward,
     .traits = kRightInHalf},
    {.names = "aten::_scaled_dot_product_*", .formula = &kAttention, .traits = kRightInHalf},
    {.names = "aten::_native_multi_head_attention _transformer_encoder_layer_fwd",
     .formula = &kTransformerLayer,
     .traits = kSlowInHalf},

    // Along rows.
    {.names = "aten::native_layer_norm", .formula = &kLayerNorm},
    {.names = "aten::native_layer_norm_backward", .formula = &kNormBackward},
    {.names = "aten::native_group_norm_backward native_batch_norm_backward batch_norm_backward",
     .formula = &kBatchNormBackward},
    {.names = "aten::_fused_rms_norm_backward", .formula = &kNormBackward},
    {.names = "aten::_fused_rms_norm", .formula = &kRmsNorm, .traits = kOneLaunch | kComposed},
    {.names = "aten::native_batch_norm _native_batch_norm_legit",
     .formula = &kBatchNorm,
     .hidden_writes = "running_mean running_var",
     .traits = kWritesToTrain},
    {.names = "aten::batch_norm_update_stats batch_norm_gather_stats*",
     .hidden_writes = "running_mean running_var",
     .traits = kWritesToTrain},
    {.names = "aten::_native_batch_norm* _batch_norm*", .formula = &kBatchNorm},
    {.names = "aten::native_group_norm", .formula = &kGroupNorm},
    {.names = "aten::_softmax", .formula = &kSoftmax},
    {.names = "aten::_log_softmax", .formula = &kSoftmax, .traits = kSumsInHalf},
    {.names = "aten::_softmax_backward_data", .formula = &kSoftmax, .traits = kRightInHalf},
    {.names = "aten::_log_softmax_backward_data _safe_softmax logsumexp", .formula = &kSoftmax, .traits = kRightInHalf},

    // Element by element.
    {.names = "aten::add"},
    {.names = "aten::sub"},
    {.names = "aten::mul"},
    {.names = "aten::div"},
    {.names = "aten::neg"},
    {.names = "aten::abs"},
    {.names = "aten::sqrt"},
    {.names = "aten::rsqrt"},
    {.names = "aten::relu"},
    {.names = "aten::eq"},
    {.names = "aten::ge"},
    {.names = "aten::gt"},
    {.names = "aten::le"},
    {.names = "aten::lt"},
    {.names = "aten::logical_and"},
    {.names = "aten::logical_not"},
    {.names = "aten::logical_or"},
    {.names = "aten::masked_fill"},
    {.names = "aten::where"},
    {.names = "aten::gelu", .formula = &kPolynomial},
    {.names = "aten::silu", .formula = &kActivation},
    {.names = "aten::sigmoid", .formula = &kActivation},
    {.names = "aten::tanh", .formula = &kActivation},
    {.names = "aten::silu* elu* sigmoid* tanh* glu* _thnn_fused_* native_dropout", .formula = &kActivation},
    {.names = "aten::gelu* erf* softplus* log_sigmoid*", .formula = &kPolynomial},
    {.names = "aten::mish*", .formula = &kLongActivation},
    {.names = "aten::exp", .formula = &kTranscendental},
    {.names = "aten::pow", .formula = &kTranscendental, .traits = kSumsInHalf},
    {.names = "aten::exp2 expm1 log log2 log10 log1p", .formula = &kTranscendental},
    {.names = "aten::sin cos tan asin* acos* atan* special_*", .formula = &kTrigonometric},

    // Drawing.
    {.names = "aten::normal", .formula = &kRandom, .traits = kOverwrites, .limits = {kComplexRandom}},
    {.names = "aten::uniform bernoulli exponential random", .formula = &kRandom, .traits = kOverwrites},
    {.names = "aten::multinomial", .formula = &kRandom, .choosing = Choosing::several},
    {.names = "aten::randperm", .formula = &kRandom},
    {.names = "aten::cauchy geometric log_normal", .traits = kOverwrites},

    // Windows.
    {.names = "aten::avg_pool* _adaptive_avg_pool* adaptive_avg_pool*", .formula = &kPooling, .traits = kSumsInHalf},
    {.names = "aten::max_pool* _adaptive_* adaptive_*", .formula = &kPooling},
    {.names = "aten::upsample_linear* upsample_bi* upsample_tri* _upsample_bi*",
     .formula = &kInterpolation,
     .traits = kSumsInHalf},
    {.names = "aten::upsample_* _upsample_*", .formula = &kNearest},

    // By indices. A gather reads the chosen elements; the others write them in place, and otherwise copy everything.
    {.names = "aten::embedding", .formula = &kLookup, .indexing = Indexing::by_rows},
    {.names = "aten::index _unsafe_index",
     .formula = &kIndex,
     .indexing = Indexing::by_list,
     .sync = Sync::with_mask,
     .limits = {kComplexIndex}},
    {.names = "aten::index_select", .formula = &kLookup, .indexing = Indexing::along_dim},
    {.names = "aten::gather", .formula = &kGather, .indexing = Indexing::per_element},
    {.names = "aten::take", .formula = &kIndex, .indexing = Indexing::flat},
    {.names = "aten::index_put _index_put_impl",
     .formula = &kPutRows,
     .indexing = Indexing::by_list,
     .sync = Sync::with_mask,
     .traits = kSumsInHalf},
    {.names = "aten::index_copy index_fill", .formula = &kPutRows, .indexing = Indexing::along_dim},
    {.names = "aten::index_add index_reduce",
     .formula = &kAddRows,
     .indexing = Indexing::along_dim,
     .traits = kSumsInHalf},
    {.names = "aten::scatter", .formula = &kScatter, .indexing = Indexing::per_element},
    {.names = "aten::scatter_add scatter_reduce",
     .formula = &kScatter,
     .indexing = Indexing::per_element,
     .traits = kSumsInHalf},
    {.names = "aten::put", .formula = &kPutRows, .indexing = Indexing::flat, .traits = kSumsInHalf},
    {.names = "aten::one_hot", .sync = Sync::without_size, .traits = kOneLaunch},
    {.names = "aten::repeat_interleave", .sync = Sync::without_size},

    // Ordering.
    {.names = "aten::sort", .formula = &kSort, .choosing = Choosing::several, .limits = {kIntegerSort}},
    {.names = "aten::argsort", .limits = {kIntegerSort}},
    {.names = "aten::topk", .formula = &kSort, .choosing = Choosing::several, .limits = {kUnsorted}},
    {.names = "aten::kthvalue median", .formula = &kSort, .choosing = Choosing::one_after_value},
    {.names = "aten::nanmedian mode", .choosing = Choosing::one_after_value},
    {.names = "aten::_unique* unique_*", .formula = &kSort},

    // Reductions.
    {.names = "aten::sum", .formula = &kReduction},
    {.names = "aten::mean", .formula = &kReduction},
    {.names = "aten::max min", .formula = &kArgmax, .choosing = Choosing::one_after_value},
    {.names = "aten::argmax argmin", .formula = &kArgmax, .choosing = Choosing::one},
    {.names = "aten::any all", .formula = &kReduction, .traits = kKeepsUniform},
    {.names = "aten::nll_loss_forward nll_loss2d_forward", .formula = &kPickedLoss, .traits = kSumsInHalf},
    {.names = "aten::prod nll_loss*", .formula = &kReduction, .traits = kSumsInHalf},
    {.names = "aten::amax amin aminmax", .formula = &kReduction},
    {.names = "aten::cumsum", .formula = &kRunningSum},
    {.names = "aten::cumprod", .formula = &kScan, .traits = kSumsInHalf},
    {.names = "aten::cum* _cummax_helper _cummin_helper", .formula = &kScan},
    {.names = "aten::linalg_vector_norm", .formula = &kSquaresReduction},
    {.names = "aten::var* std* norm", .formula = &kSquaresReduction},
    // It counts tokens for routing, and its parts pass through floats that would be skipped.
    {.names = "aten::histc", .traits = kKeptWhole},

    // Algebra.
    {.names = "aten::_fft_*", .formula = &kFourier},
    {.names = "aten::linalg_matrix_exp", .formula = &kFactorisation, .traits = kSumsInHalf},
    {.names = "aten::linalg_* _linalg_* cholesky* triangular_solve", .formula = &kFactorisation},

    // On lists.
    {.names = "aten::_fused_adamw", .formula = &kOptimizer},
    {.names = "aten::_fused_adam _fused_sgd _fused_adagrad", .formula = &kOptimizer},
    {.names = "aten::_foreach_copy _foreach_zero", .formula = &kMovement, .traits = kOnLists | kComposed | kOverwrites},
    {.names = "aten::_foreach_addc* _foreach_lerp",
     .formula = &kForeach,
     .host_arguments = "scalars",
     .traits = kOnLists | kComposed | kSumsInHalf},
    {.names = "aten::_foreach_*", .formula = &kForeach, .host_arguments = "scalars", .traits = kOnLists | kComposed},
    {.names = "aten::_amp_foreach_*", .formula = &kForeach},

    // Irregular.
    {.names = "aten::_ctc_loss*",
     .formula = &kIrregular,
     .host_arguments = "targets input_lengths target_lengths",
     .traits = kSumsInHalf},
    {.names = "aten::segment_reduce _segment_reduce_backward",
     .formula = &kIrregular,
     .host_arguments = "lengths",
     .traits = kSumsInHalf},
    {.names = "aten::histogram* _histogram* grid_sampler* fractional_max_pool* col2im",
     .formula = &kIrregular,
     .traits = kSumsInHalf},
    {.names = "aten::masked_select masked_scatter bincount searchsorted bucketize max_unpool*", .formula = &kIrregular},

    // The rest are priced element by element.
    {.names = "aten::_embedding_bag _embedding_bag_forward_only", .traits = kSumsInHalf, .limits = {kNotOnA2}},
    {.names = "aten::_unsafe_index_put _unsafe_masked_index_put_accumulate _trilinear affine_grid_generator slow_conv* "
              "_slow_conv* conv_tbc binary_cross_entropy* soft_margin_loss multi_margin_loss multilabel_margin_loss* "
              "mse_loss smooth_l1_loss huber_loss polygamma",
     .traits = kSumsInHalf},
    {.names = "aten::_euclidean_dist", .traits = kSlowInHalf},
    {.names = "aten::_flash* _efficient*", .traits = kRightInHalf},
    {.names = "aten::heaviside poisson nanquantile _pdist_forward", .limits = {kNotOnA2}},
    {.names = "aten::*"},
};

}  // namespace

std::span<const OpRow> aten_rows() { return kRows; }

}  // namespace foothill
