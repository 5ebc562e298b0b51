#include "launch/dtype.h"

#include "launch/names.h"

namespace foothill {
namespace {

constexpr Named<DType> kNames[]{
    {DType::boolean, "bool"},
    {DType::int4, "int4"},
    {DType::int8, "int8"},
    {DType::int16, "int16"},
    {DType::int32, "int32"},
    {DType::int64, "int64"},
    {DType::uint8, "uint8"},
    {DType::uint16, "uint16"},
    {DType::uint32, "uint32"},
    {DType::uint64, "uint64"},
    {DType::float4_e2m1fn_x2, "float4_e2m1fn_x2"},
    {DType::float8, "float8"},
    {DType::float8_e4m3fn, "float8_e4m3fn"},
    {DType::float8_e4m3fnuz, "float8_e4m3fnuz"},
    {DType::float8_e5m2, "float8_e5m2"},
    {DType::float8_e5m2fnuz, "float8_e5m2fnuz"},
    {DType::float8_e8m0fnu, "float8_e8m0fnu"},
    {DType::hifloat8, "hifloat8"},
    {DType::float16, "float16"},
    {DType::bfloat16, "bfloat16"},
    {DType::float32, "float32"},
    {DType::float64, "float64"},
    {DType::complex32, "complex32"},
    {DType::complex64, "complex64"},
    {DType::complex128, "complex128"},
    {DType::other, "other"},
};

}  // namespace

std::string_view name(DType dtype) { return name_in(kNames, dtype); }

DType dtype_named(std::string_view name) { return named_in(kNames, name).value_or(DType::other); }

}  // namespace foothill
