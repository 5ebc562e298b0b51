#include "backend/host/simd.h"

#include <ATen/Parallel.h>

#include <atomic>

#include "backend/runtime/generator.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

using at::Tensor;

constexpr std::int64_t kInt4InWord = 8;

std::int64_t columns_of(const Tensor& left, const Tensor& right) {
  return right.size(-1) * (right.scalar_type() == at::kInt && right.size(-2) == left.size(-1) ? kInt4InWord : 1);
}

Matrices matrices_of(const Tensor& tensor) {
  const DType dtype = tensor.scalar_type() == at::kChar  ? DType::int8
                      : tensor.scalar_type() == at::kInt ? DType::int32
                                                         : float_type(tensor);
  return {tensor.data_ptr(), dtype, tensor.dim() == 3 ? tensor.stride(0) : 0, tensor.stride(-2), tensor.stride(-1)};
}

// Undefined where there is none.
Tensor floats_of(const MaybeTensor& vector, std::int64_t size, const char* name) {
  if (!vector || !vector->defined()) return {};
  TORCH_CHECK(vector->numel() == size, name, " must have ", size, " elements, but has shape ", vector->sizes());
  return vector->to(at::kFloat).contiguous();
}

const float* data_or_null(const Tensor& tensor) { return tensor.defined() ? tensor.const_data_ptr<float>() : nullptr; }

// The tensor as a matrix with rows of this size, which is a copy only if need be.
struct Matrix {
  Matrix(const Tensor& whole, std::int64_t size)
      : tensor(with_unit_stride(whole.reshape({size == 0 ? 0 : whole.numel() / size, size}))) {}
  operator Rows() const { return {tensor.data_ptr(), float_type(tensor), tensor.stride(0)}; }
  std::int64_t rows() const { return tensor.size(0); }
  Tensor tensor;
};

Tensor empty_as(const Tensor& model) { return at::empty(model.sizes(), model.options()); }

// The product of two sides whose dtypes are checked, with the rest of the problem given. An int32 holds eight int4 of
// the right side: along its columns, or along the depth if it has too few rows.
Tensor run_matmul(const Tensor& left, const Tensor& right, Matmul problem, at::ScalarType dtype) {
  const bool batched = left.dim() == 3;
  const bool packed = right.scalar_type() == at::kInt;
  TORCH_CHECK((batched || left.dim() == 2) && right.dim() == left.dim() &&
                  (left.size(-1) == right.size(-2) || (packed && left.size(-1) == kInt4InWord * right.size(-2))) &&
                  (!batched || left.size(0) == right.size(0)),
              "shapes ", left.sizes(), " and ", right.sizes(), " cannot be multiplied");
  std::vector<std::int64_t> shape = left.sizes().vec();
  shape.back() = columns_of(left, right);
  Tensor product = at::empty(shape, dtype);
  const bool along_depth = packed ? left.size(-1) != right.size(-2) : right.stride(-2) == 1;
  const Tensor rows = with_unit_stride(left);
  const Tensor columns = !along_depth            ? with_unit_stride(right)
                         : right.stride(-2) == 1 ? right.resolve_neg()
                                                 : with_unit_stride(right.mT()).mT();
  problem.left = matrices_of(rows);
  problem.right = matrices_of(columns);
  if (packed) {
    problem.right.dtype = DType::int4;
    problem.right.batch_stride *= kInt4InWord;
    (along_depth ? problem.right.column_stride : problem.right.row_stride) *= kInt4InWord;
  }
  problem.product = matrices_of(product);
  problem.batch = batched ? left.size(0) : 1;
  problem.rows = left.size(-2);
  problem.depth = left.size(-1);
  problem.columns = shape.back();
  if (Launch* launch = kernel_launch()) {
    const auto number = [](std::int64_t size) { return static_cast<double>(size); };
    launch->measures.add_products(number(problem.batch), number(problem.rows), number(problem.depth),
                                  number(problem.columns));
  }
  if (!skips({product})) kernels().matmul(problem, in_parallel);
  return product;
}

// kernels/matmul.h has the formula. An int32 `inner_bias` is added before the scale, and needs int8 on both sides.
Tensor quantised_matmul(Tensor left, const Tensor& right, const Tensor& scale, const MaybeTensor& offset,
                        std::int64_t group, std::int64_t left_offset, const MaybeTensor& inner_bias,
                        const MaybeTensor& row_scale, const MaybeTensor& bias, at::ScalarType dtype) {
  const bool bytes = right.scalar_type() == at::kChar;
  TORCH_CHECK((left.is_floating_point() || left.scalar_type() == at::kChar) &&
                  (bytes || right.scalar_type() == at::kInt) && at::isFloatingType(dtype),
              "cannot multiply ", left.scalar_type(), " by ", right.scalar_type(), " into ", dtype);
  if (group >= left.size(-1)) group = 0;
  TORCH_CHECK(group >= 0 && group % Matmul::kGroupUnit == 0, "a group of ", group, " is no multiple of ",
              Matmul::kGroupUnit);
  if (offset || (bytes && group > 0) || left.is_floating_point() || std::abs(left_offset) > 127) {
    if (left_offset != 0 || !left.is_floating_point()) left = left.to(at::kFloat) + left_offset;
    left_offset = 0;
  }
  const std::array shape{group == 0 ? 1 : (left.size(-1) + group - 1) / group, columns_of(left, right)};
  const auto factors_of = [&](const Tensor& given, const char* name) {
    TORCH_CHECK(given.is_floating_point() && at::is_expandable_to(given.sizes(), shape), name,
                " must be floats of shape ", at::IntArrayRef(shape), ", but has shape ", given.sizes());
    return with_unit_stride((given.scalar_type() == at::kDouble ? given.to(at::kFloat) : given).expand(shape));
  };
  const Tensor scales = factors_of(scale, "the scale");
  const Tensor offsets = offset ? factors_of(*offset, "the offset") : Tensor();
  const bool is_integer = inner_bias && inner_bias->scalar_type() == at::kInt;
  TORCH_CHECK(!is_integer || (bytes && left.scalar_type() == at::kChar && inner_bias->numel() == shape[1]),
              "an int32 bias needs int8 on both sides, one group, no offset, and ", shape[1], " elements");
  const Tensor inner = is_integer ? inner_bias->contiguous() : floats_of(inner_bias, shape[1], "the bias");
  const Tensor outer = floats_of(bias, shape[1], "the bias");
  const Tensor row_scales =
      floats_of(row_scale, c10::multiply_integers(left.sizes().slice(0, left.dim() - 1)), "the per-token scale");
  return run_matmul(left, right,
                    {.bias = data_or_null(outer),
                     .scales = matrices_of(scales),
                     .offsets = offset ? matrices_of(offsets) : Matrices(),
                     .group = group,
                     .left_offset = static_cast<int>(left_offset),
                     .integer_bias = is_integer ? inner.const_data_ptr<std::int32_t>() : nullptr,
                     .inner_bias = is_integer ? nullptr : data_or_null(inner),
                     .row_scales = data_or_null(row_scales)},
                    dtype);
}

Tensor rotary(const Tensor& input, const Tensor& cos, const Tensor& sin, bool interleaved) {
  const std::int64_t size = input.size(-1);
  TORCH_CHECK(size % 2 == 0 && cos.size(-1) == size && sin.size(-1) == size,
              "rotary embedding needs an even last dimension, ", "the same in all three tensors, but got ",
              input.sizes(), ", ", cos.sizes(), " and ", sin.sizes());
  const auto rows_for = [&](const Tensor& table) {
    const auto lead = table.sizes().slice(0, table.dim() - 1);
    return at::arange(c10::multiply_integers(lead))
        .view(lead)
        .expand(input.sizes().slice(0, input.dim() - 1))
        .contiguous();
  };
  const Tensor cos_rows = rows_for(cos);
  const Tensor sin_rows = rows_for(sin);
  Tensor output = empty_as(input);
  if (skips({output})) return output;
  const std::array<Matrix, 4> m{{{input, size}, {cos, size}, {sin, size}, {output, size}}};
  kernels().rotary({m[0].rows(), size, m[0], m[1], m[2], m[3], cos_rows.const_data_ptr<std::int64_t>(),
                    sin_rows.const_data_ptr<std::int64_t>(), interleaved},
                   in_parallel);
  return output;
}

Tensor gated(const Tensor& gate, const MaybeTensor& value, std::string_view name) {
  constexpr std::array<std::string_view, 4> kNames{"silu", "gelu_tanh", "gelu_erf", "gelu_sigmoid"};
  const auto activation = std::find(kNames.begin(), kNames.end(), name) - kNames.begin();
  TORCH_CHECK(activation < std::ssize(kNames), "unknown activation ", name);
  TORCH_CHECK(!value || value->sizes() == gate.sizes(), "the gate and the value must have one shape");
  const std::int64_t size = gate.dim() > 0 ? gate.size(-1) : 1;
  Tensor output = empty_as(gate);
  if (skips({output})) return output;
  const std::array<Matrix, 3> m{{{gate, size}, {value.value_or(output), size}, {output, size}}};
  kernels().gated({m[0].rows(), size, static_cast<Activation>(activation), m[0], value ? Rows(m[1]) : Rows(), m[2]},
                  in_parallel);
  return output;
}

std::tuple<Tensor, Tensor> quantize(const Tensor& input) {
  const Matrix matrix(input, input.size(-1));
  const Tensor output = at::empty(input.sizes(), at::kChar);
  const Tensor scales = at::zeros(input.sizes().slice(0, input.dim() - 1), at::kFloat);
  if (skips({output, scales})) return {output, scales};
  kernels().quantize({matrix.rows(), input.size(-1), matrix, output.data_ptr<std::int8_t>(), scales.data_ptr<float>()},
                     in_parallel);
  return {output, scales};
}

// Each group has its rows of `left`, up to its end, and its matrix. Rows after the last are zeros.
Tensor grouped_matmul(const Tensor& left, at::TensorList rights, at::TensorList biases, at::IntArrayRef groups,
                      at::IntArrayRef ends, at::ScalarType dtype) {
  const bool stacked = rights.size() == 1 && rights[0].dim() == 3;
  const auto pick = [&](at::TensorList each, std::int64_t group) { return stacked ? each[0][group] : each.at(group); };
  Tensor product = at::zeros({left.size(0), rights.at(0).size(-1)}, dtype);
  for (std::int64_t index = 0, start = 0; index < std::ssize(groups); start = ends.at(index++)) {
    if (ends.at(index) == start) continue;
    const Tensor right = pick(rights, groups[index]);
    TORCH_CHECK(right.dtype() == left.dtype(), "x is ", left.dtype(), " but the weight of group ", groups[index],
                " is ", right.dtype());
    const MaybeTensor bias = biases.empty() ? MaybeTensor() : pick(biases, groups[index]);
    product.slice(0, start, ends[index]).copy_(simd_matmul(left.slice(0, start, ends[index]), right, bias, dtype));
  }
  return product;
}

// For an operator's own generator: from the device's if it runs there, else from the CPU's.
std::int64_t draw_seed() {
  if (kernel_device() >= 0) return static_cast<std::int64_t>(draw(std::nullopt, kernel_device()).current_seed());
  return at::empty({}, at::kLong).random_().item<std::int64_t>();
}

}  // namespace

void in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  // Tasks differ in size, so each thread takes the next when it is free.
  std::atomic<std::int64_t> next{0};
  at::parallel_for(0, std::min<std::int64_t>(count, at::get_num_threads()), 1, [&](std::int64_t, std::int64_t) {
    for (std::int64_t index = next++; index < count; index = next++) task(index);
  });
}

DType float_type(const Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  TORCH_CHECK(type == at::kFloat || type == at::kHalf || type == at::kBFloat16,
              "expected float16, bfloat16 or float32, but got ", type);
  return type == at::kFloat ? DType::float32 : type == at::kHalf ? DType::float16 : DType::bfloat16;
}

Tensor with_unit_stride(const Tensor& tensor) {
  const Tensor plain = tensor.resolve_neg();
  return plain.stride(-1) == 1 ? plain : empty_as(plain).copy_(plain);
}

Tensor simd_matmul(const Tensor& left, const Tensor& right, const MaybeTensor& bias, at::ScalarType dtype) {
  const bool integers = left.scalar_type() == at::kChar;
  TORCH_CHECK(integers ? right.scalar_type() == at::kChar && dtype == at::kInt && !bias
                       : left.is_floating_point() && right.is_floating_point() && at::isFloatingType(dtype),
              "cannot multiply ", left.scalar_type(), " by ", right.scalar_type(), " into ", dtype);
  const Tensor offsets = floats_of(bias, right.size(-1), "the bias");
  return run_matmul(left, right, {.bias = data_or_null(offsets)}, dtype);
}

std::tuple<Tensor, Tensor, Tensor> simd_norm(const Tensor& input, std::int64_t dims, const MaybeTensor& weight,
                                             const MaybeTensor& bias, double epsilon, bool centred) {
  TORCH_CHECK(dims >= 1 && dims <= input.dim(), "cannot normalise ", dims, " dimensions of shape ", input.sizes());
  std::vector<std::int64_t> shape = input.sizes().vec();
  const std::int64_t size = c10::multiply_integers(input.sizes().slice(input.dim() - dims));
  std::fill(shape.end() - dims, shape.end(), 1);
  const Tensor output = empty_as(input);
  const Tensor rstd = size > 0 ? at::empty(shape, at::kFloat) : at::full(shape, NAN, at::kFloat);
  const Tensor mean = centred ? at::zeros(shape, at::kFloat) : Tensor();
  const Tensor weights = floats_of(weight, size, "the weight");
  const Tensor offsets = floats_of(bias, size, "the bias");
  if (skips({output, rstd, mean})) return {output, rstd, mean};
  const Matrix in(input, size);
  const Matrix out(output, size);
  kernels().norm({in.rows(), size, in, out, data_or_null(weights), data_or_null(offsets), static_cast<float>(epsilon),
                  centred ? mean.data_ptr<float>() : nullptr, rstd.data_ptr<float>()},
                 in_parallel);
  return {output, rstd, mean};
}

// For the adapters of the vendor's operators. All take CPU tensors.
TORCH_LIBRARY_FRAGMENT(foothill, library) {
  const auto on_cpu = [](auto kernel) { return torch::dispatch(c10::DispatchKey::CPU, kernel); };
  library.def("matmul(Tensor left, Tensor right, Tensor? bias, ScalarType dtype) -> Tensor",
              on_cpu(TORCH_FN(simd_matmul)));
  library.def(
      "grouped_matmul(Tensor left, Tensor[] rights, Tensor[] biases, int[] groups, int[] ends, ScalarType dtype) -> "
      "Tensor",
      on_cpu(TORCH_FN(grouped_matmul)));
  library.def(
      "quantised_matmul(Tensor left, Tensor right, Tensor scale, Tensor? offset, int group, int left_offset, "
      "Tensor? inner_bias, Tensor? row_scale, Tensor? bias, ScalarType dtype) -> Tensor",
      on_cpu(TORCH_FN(quantised_matmul)));
  library.def("norm", on_cpu(TORCH_FN(simd_norm)));
  library.def("rotary", on_cpu(TORCH_FN(rotary)));
  library.def("gated", on_cpu(TORCH_FN(gated)));
  library.def("quantize", on_cpu(TORCH_FN(quantize)));
  library.def("draw_seed", TORCH_FN(draw_seed));
}

}  // namespace foothill
