#pragma once

#include <string_view>
#include <vector>

#include "ops/row.h"

namespace foothill {

// All the built-in rows.
const std::vector<const OpRow*>& rows();

// The built-in row for a name such as "aten::add_.Tensor", or null. Every operator of aten has one.
const OpRow* find_row(std::string_view op);
// Throws std::invalid_argument if there is none.
const OpRow& row_of(std::string_view op);

// For operators that have none: one of the device's, and one that falls back to the CPU.
extern const OpRow kUnlistedRow;
extern const OpRow kForeignRow;

// The operator's formula, applied.
Work work_of(const Launch& launch);
// The work of a vector kernel, from the number of elements of its largest tensor and the bytes that it moves.
// Its `rows` matter to norms, softmax and the like: each costs a core some time, and few of them leave cores idle.
Work work_of(const OpRow& row, double elements, double bytes, DType dtype, double rows = 0);

// For an operator without a formula: adds the products or the attention of one that it has called.
void add_inner_work(Measures& outer, const Launch& inner);

}  // namespace foothill
