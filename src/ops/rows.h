#pragma once

#include "ops/row.h"

// One table for each namespace but those of ops/fused/.
namespace foothill {

std::span<const OpRow> aten_rows();
std::span<const OpRow> mindiesd_rows();
std::span<const OpRow> vllm_ascend_rows();
std::span<const OpRow> hccl_rows();

}  // namespace foothill
