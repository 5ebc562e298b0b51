#pragma once

#include <vector>

#include "ops/work.h"

// Work that is known by its sizes, where those are more than a number of elements.
namespace foothill {

// The kernels that a layer launches.
std::vector<Work> kernels_of(const Work& layer);

// Keeps the best `kept` of each row of 16-bit scores.
Work top_k_work(double scores, double kept);
// A convolution of each 16-bit channel with its own last few values.
Work short_convolution_work(double elements, double width);

}  // namespace foothill
