#pragma once

#include <cstdint>

#include "launch/dtype.h"

// Kernels that work on one row at a time, in fp32.
namespace foothill {

// Contiguous rows of fp32, fp16 or bf16, `stride` elements apart.
struct Rows {
  void* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t stride = 0;
};

// output = (input - mean) * rstd * weight + bias. Without `mean` that is RMS norm.
struct Norm {
  std::int64_t rows = 0;
  std::int64_t size = 0;
  Rows input;
  Rows output;
  const float* weight = nullptr;  // optional, as is the bias
  const float* bias = nullptr;
  float epsilon = 0;
  float* mean = nullptr;  // results, one for each row
  float* rstd = nullptr;
};

// output = input * cos + rotated * sin, where a pair (a, b) rotates to (-b, a). Pairs are half a
// row apart, or neighbours if interleaved.
struct Rotary {
  std::int64_t rows = 0;
  std::int64_t size = 0;
  Rows input;
  Rows cos;
  Rows sin;
  Rows output;
  const std::int64_t* cos_rows = nullptr;  // for each row, which row of cos it takes
  const std::int64_t* sin_rows = nullptr;
  bool interleaved = false;
};

enum class Activation : std::uint8_t { silu, gelu_tanh, gelu_erf, gelu_sigmoid };

// output = activation(gate) * value, or without a value just the activation.
struct Gated {
  std::int64_t rows = 0;
  std::int64_t size = 0;
  Activation activation = Activation::silu;
  Rows gate;
  Rows value;
  Rows output;
};

// Symmetric int8, with a scale of max|row| / 127 for each row.
struct Quantize {
  std::int64_t rows = 0;
  std::int64_t size = 0;
  Rows input;
  std::int8_t* output = nullptr;  // contiguous
  float* scales = nullptr;
};

}  // namespace foothill
