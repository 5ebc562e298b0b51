// The formulas of convolutions, pooling and resizing. Their kernels take channels in blocks, at the end of a tensor.
#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/formulas.h"
#include "ops/operands.h"

namespace foothill::formulas {
namespace {

constexpr double kClearedBytes = 1 << 17;  // enough to start every core

double block_of(DType dtype) { return item_bytes(dtype) > 2 ? 8 : 16; }

// Of an image or a volume, over the batch.
double positions(const Operand* operand) { return elements(operand) / std::max(1.0, size(operand, 1)); }

void convert(const Operand* operand, double padded_bytes, Work& work) {
  if (operand == nullptr) return;
  const Format format = operand->format();
  const bool is_blocked = format == Format::nc1hwc0 || format == Format::ndc1hwc0 || format == Format::fractal_z ||
                          format == Format::fractal_z_3d;
  if (!is_blocked) work.helpers.push_back(rearranging(&Constants::layout, padded_bytes));
}

void convert(const Operand* operand, Work& work) {
  if (operand == nullptr) return;
  const double channels = padded_channels(size(operand, 1), block_of(operand->dtype));
  convert(operand, positions(operand) * channels * item_bytes(operand->dtype), work);
}

void convert_filters(const Operand* weight, double groups, Work& work) {
  const Product& p = work.product;
  const double padded_bytes = p.count * p.depth * p.columns * item_bytes(weight->dtype);
  convert(weight, padded_bytes, work);
  if (groups > 1) work.helpers.push_back(rearranging(&Constants::groups, padded_bytes, groups));
  if (item_bytes(weight->dtype) <= 2) work.helpers.push_back(rearranging(&Constants::stream, kClearedBytes));
}

// Each position on the narrow side meets every filter. Small groups are merged until they fill a block.
void as_products(const Launch& launch, const Operand* weight, const Operand* narrow, Work& work) {
  const double groups = std::max(1.0, launch.attribute("groups", 1));
  const double inputs = size(weight, 1);
  const double outputs = size(weight, 0) / groups;
  const double block = block_of(weight->dtype);
  const double merged = std::clamp(std::floor(block / std::min(inputs, outputs)), 1.0, groups);
  const double taps = elements(weight) / size(weight, 0) / inputs;
  work.dtype = weight->dtype;
  work.cube_flops = 2 * positions(narrow) * elements(weight);
  work.product = {std::ceil(groups / merged), positions(narrow), padded_channels(merged * inputs, block) * taps,
                  padded_channels(merged * outputs), item_bits(weight->dtype)};
}

void convolution(const Launch& launch, Work& work) {
  const Operand* input = any_of(launch, {"input", "self"});
  const Operand* weight = launch.operand("weight");
  const Operand* output = launch.output();
  if (elements(input) * elements(weight) * elements(output) == 0) return;
  const bool is_transposed = launch.attribute("transposed") != 0;
  as_products(launch, weight, is_transposed ? input : output, work);
  if (is_transposed) {  // it is an input's gradient, which goes over the zeros between the strides too
    work.product.rows = positions(output);
    work.gradients = 1;
  }
  if (launch.operand("bias") != nullptr) work.vector_ops = elements(output);
  convert(input, work);
  convert_filters(weight, launch.attribute("groups", 1), work);
  // The cube stores a dense fp16 image in its plain layout itself.
  if (output->dtype != DType::float16 || output->shape.rank() > 4 || work.product.count > 1) convert(output, work);
}

void convolution_backward(const Launch& launch, Work& work) {
  const auto wanted = static_cast<unsigned>(launch.attribute("output_mask", 3));  // input, weight, bias
  const Operand* input = any_of(launch, {"input", "self"});
  const Operand* weight = launch.operand("weight");
  const Operand* gradient = launch.operand("grad_output");
  if ((wanted & 4U) != 0) work.vector_ops = elements(gradient);
  if (elements(input) * elements(weight) * elements(gradient) == 0) return;
  const Operand* narrow = launch.attribute("transposed") != 0 ? input : gradient;
  as_products(launch, weight, narrow, work);
  work.gradients = std::popcount(wanted & 3U);
  work.cube_flops *= work.gradients;
  work.product.rows = ((wanted & 1U) != 0 ? positions(input) : 0) + ((wanted & 2U) != 0 ? positions(narrow) : 0);
  if (work.gradients == 0) return;
  convert(gradient, work);
  for (int each = 0; each < work.gradients; ++each) {
    convert(input, work);
    convert_filters(weight, launch.attribute("groups", 1), work);
  }
}

// `kTaps` are the elements that make one result, where no window says so.
template <int kTaps>
void windows(const Launch& launch, Work& work) {
  const Operand* input = launch.operands.empty() ? nullptr : &launch.operands.front();
  const Operand* output = launch.output();
  if (elements(input) * elements(output) == 0) return;
  const bool is_volume = launch.op->name.find("3d") != std::string::npos;
  work.is_measured = is_volume ? kTaps == 0 : kTaps > 1;
  const double narrow = std::min(positions(input), positions(output));
  const double wide = std::max(positions(input), positions(output));
  const double taps = kTaps > 0 ? kTaps * positions(output) : std::max(wide, narrow * launch.attribute("kernel_size"));
  if (kTaps == 0 && narrow == size(input, 0)) {  // over all of each channel
    work.kind = Kind::reduction;
    work.sweep = {&Constants::reduction};
    work.vector_ops = work.elements;
    work.is_measured = true;
  } else if (is_volume) {
    work.sweep = {&Constants::volume, taps + positions(output)};
    work.vector_ops = taps * size(input, 1);
    work.helpers = {reordering(*input, 1), reordering(*output, 1)};
  } else if (is_bare(launch)) {
    work.vector_ops = taps * size(input, 1);
  } else {
    const double channels = padded_channels(size(input, 1));
    work.vector_ops = taps * channels;
    for (const Operand* each : {input, output})
      convert(each, positions(each) * channels * (kTaps > 1 ? 4 : item_bytes(each->dtype)), work);
  }
}

}  // namespace

const Formula kConvolution{"convolution", Kind::convolution, 0, convolution};
const Formula kConvolutionBackward{"convolution", Kind::convolution, 0, convolution_backward};
const Formula kPooling{"pooling", Kind::window, 0, windows<0>, &Constants::window};
const Formula kNearest{"pooling", Kind::window, 0, windows<1>, &Constants::window};
const Formula kInterpolation{"pooling", Kind::window, 0, windows<4>, &Constants::window};

}  // namespace foothill::formulas
