#pragma once

#include "backend/aten.h"
#include "launch/launch.h"

// Which bytes of a tensor are unwritten, as a tensor on the CPU, and back.
namespace foothill {

using Runs = std::vector<Residue::Run>;

// Of the tensor's shape and item size, with bytes other than 0 where the tensor's are unwritten.
at::Tensor byte_marks(const at::Tensor& tensor);
// Whether each element has such a byte.
at::Tensor element_marks(const at::Tensor& tensor);

// Adds the bytes of the tensor under the marks, which are of either sort and may broadcast.
void add_marked(Residue& residue, const at::Tensor& tensor, const at::Tensor& marks);

// All that the operand touches.
Runs runs_of(const Operand& operand);
// Those of its elements that have an unwritten byte.
Runs unwritten_runs(const Operand& operand);

}  // namespace foothill
