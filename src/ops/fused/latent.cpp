// Latent, sparse and linear attention, and the caches that they read.
#include "ops/fused/family.h"

namespace foothill::fused {
namespace {

// A cache or a table is the largest tensor of these operators, but their work goes by the new tokens.
template <int kOpsPerElement>
void per_token_element(const Launch& launch, Work& work) {
  work.elements = 0;
  for (const std::string_view name : {"kv", "query", "key"}) {
    if (const Operand* tokens = launch.operand(name)) work.elements += static_cast<double>(tokens->shape.elements());
  }
  work.vector_ops = kOpsPerElement * work.elements;
}

// The vector cores work on the results of the products.
void after_products(const Launch& launch, Work& work) {
  kSeveralSteps.refine(launch, work);
  const Measures::OfProducts& all = launch.measures.products;
  work.elements = all.weights > 0 ? all.multiply_adds * all.columns / all.weights : 0;
  work.vector_ops = kSeveralSteps.ops_per_element * work.elements;
}

// Each token has a state of its own, out of a large pool.
void recurrence(const Launch& launch, Work& work) {
  const Operand* value = launch.operand("value");
  const Operand* pool = launch.operand("state");
  if (value == nullptr || pool == nullptr) return;
  const std::string_view op = work.op;
  const auto rows = static_cast<double>(value->shape[0] * value->shape[1]);
  const auto key_size = static_cast<double>(pool->shape[-1]);
  const auto value_size = static_cast<double>(pool->shape[-2]);
  work = delta_rule_work({rows, 1, key_size, value_size, rows * key_size * value_size * item_bytes(pool->dtype)});
  work.op = op;
}

constexpr Formula kNormAndStore{"normalisation", Kind::rowwise, 0, per_token_element<5>, &Constants::norm};
constexpr Formula kRotaryByTable{"rotary", Kind::vector, 0, per_token_element<3>, &Constants::fused};
constexpr Formula kProducts{"attention", Kind::cube, 0, after_products};
constexpr Formula kRecurrence{"attention", Kind::cube, 0, recurrence};

constexpr OpRow kRows[]{
    {.names = "npu::npu_kv_rmsnorm_rope_cache", .formula = &kNormAndStore, .hidden_writes = "k_cache ckv_cache"},
    {.names = "npu::npu_kv_rmsnorm_rope_cache_v2", .formula = &kNormAndStore},
    {.names = "npu::npu_kv_rmsnorm_rope_cache_v2_functional", .formula = &kNormAndStore},
    {.names = "npu::npu_mla_prolog", .formula = &kProducts, .hidden_writes = "kv_cache kr_cache"},
    {.names = "npu::npu_mla_prolog_v2", .formula = &kProducts, .hidden_writes = "kv_cache kr_cache"},
    {.names = "npu::npu_mla_prolog_v3", .formula = &kProducts},
    {.names = "npu::npu_mla_prolog_v3_functional", .formula = &kProducts},
    {.names = "npu::npu_mrope", .formula = &kRotaryByTable},

    {.names = "npu::npu_lightning_indexer", .formula = &kProducts},
    {.names = "npu::npu_lightning_indexer_grad", .formula = &kProducts},
    {.names = "npu::npu_quant_lightning_indexer", .formula = &kProducts},
    {.names = "npu::npu_sparse_lightning_indexer_grad_kl_loss", .formula = &kProducts},
    {.names = "npu::npu_sparse_flash_attention", .formula = &kAttention},
    {.names = "npu::npu_sparse_flash_attention_grad", .formula = &kAttentionBackward},
    {.names = "npu::npu_kv_quant_sparse_flash_attention", .formula = &kAttention},

    {.names = "npu::npu_chunk_gated_delta_rule", .formula = &kDeltaRule},
    {.names = "npu::npu_recurrent_gated_delta_rule", .formula = &kRecurrence},
    {.names = "npu::npu_recurrent_gated_delta_rule_functional", .formula = &kRecurrence},

    {.names = "npu::scatter_update", .formula = &kCacheWrite, .traits = kOverwrites},
    {.names = "npu::npu_scatter_nd_update", .formula = &kCacheWrite, .traits = kOverwrites},
    {.names = "npu::npu_scatter_pa_kv_cache", .formula = &kCacheWrite, .traits = kOverwrites},
    {.names = "npu::npu_scatter_pa_kv_cache_functional", .formula = &kMovement},
    {.names = "npu::npu_scatter_pa_cache", .formula = &kCacheWrite, .traits = kOverwrites},
    {.names = "npu::npu_gather_pa_kv_cache", .formula = &kMovement, .traits = kOverwrites},
    {.names = "npu::npu_gather_pa_kv_cache_functional", .formula = &kMovement},
    {.names = "npu::npu_confusion_transpose", .formula = &kShuffle},
    {.names = "npu::npu_confusion_transpose_backward", .formula = &kShuffle},
};

constexpr std::string_view kStore = "npu_kv_rmsnorm_rope_cache npu_kv_rmsnorm_rope_cache_v2";
constexpr std::string_view kProlog = "npu_mla_prolog npu_mla_prolog_v2 npu_mla_prolog_v3";
constexpr std::string_view kSparse =
    "npu_lightning_indexer npu_quant_lightning_indexer npu_sparse_flash_attention npu_kv_quant_sparse_flash_attention";
constexpr std::string_view kLinear = "npu_chunk_gated_delta_rule npu_recurrent_gated_delta_rule";

constexpr Takes kTakes[]{
    {kStore, "kv gamma cos sin", kHalves},
    {kStore, "index", dtypes(int64)},
    {kStore, "k_cache ckv_cache", kHalves | dtypes(int8)},
    {kStore, "k_rope_scale c_kv_scale k_rope_offset c_kv_offset", dtypes(float32)},
    {kProlog, "token_x weight_dq weight_uq_qr weight_dkv_kr kv_cache", dtypes(int8, bfloat16) | kFloat8s},
    {kProlog, "kr_cache", dtypes(int8, bfloat16)},
    {kProlog, "weight_uk rmsnorm_gamma_cq rmsnorm_gamma_ckv rope_sin rope_cos", dtypes(bfloat16)},
    {kProlog, "cache_index", dtypes(int64)},
    {kProlog, "dequant_scale_x dequant_scale_w_dq dequant_scale_w_uq_qr dequant_scale_w_dkv_kr",
     dtypes(float32) | kFloat8s},
    {kProlog, "quant_scale_ckv quant_scale_ckr smooth_scales_cq", dtypes(float32)},
    {"npu_mrope", "positions", dtypes(int32, int64)},
    {"npu_mrope", "query key cos_sin_cache", kFloats},

    {kSparse, "sparse_indices block_table", dtypes(int32)},
    {kSparse, "actual_seq_lengths_query actual_seq_lengths_key actual_seq_lengths_kv", dtypes(int32)},
    {"npu_lightning_indexer npu_sparse_flash_attention", "query key value query_rope key_rope", kHalves},
    {"npu_lightning_indexer", "weights", kFloats},
    {"npu_quant_lightning_indexer", "query key", dtypes(int8)},
    {"npu_quant_lightning_indexer", "weights", kHalves},
    {"npu_quant_lightning_indexer", "query_dequant_scale key_dequant_scale", dtypes(float16, float32)},
    {"npu_kv_quant_sparse_flash_attention", "query", kHalves},
    {"npu_kv_quant_sparse_flash_attention", "key value", dtypes(int8)},
    {"npu_sparse_lightning_indexer_grad_kl_loss", "query key query_index key_index query_rope key_rope", kHalves},

    {kLinear, "query key value beta", dtypes(bfloat16), any, true},
    {kLinear, "initial_state state", dtypes(bfloat16, float32), any, true},
    {kLinear, "actual_seq_lengths ssm_state_indices", dtypes(int32), any, true},
    {kLinear, "num_accepted_tokens", dtypes(int32)},
    {kLinear, "g gk", dtypes(float32)},

    {"scatter_update", "indices", dtypes(int32, int64)},
    {"npu_scatter_nd_update", "self updates", kFloats | dtypes(boolean, int8, int64)},
    {"npu_scatter_nd_update", "indices", dtypes(int32, int64)},
    {"npu_scatter_pa_kv_cache", "key", kFloats | dtypes(uint8, int8, int16, int32, uint16, uint32) | kFloat8s},
    {"npu_scatter_pa_kv_cache npu_scatter_pa_cache", "slot_mapping", dtypes(int32, int64)},
};

}  // namespace

Family latent() { return {kRows, kTakes}; }

}  // namespace foothill::fused
