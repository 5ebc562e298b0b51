// Which types the operators take. The vendor's released compiler checks few of those that its manual lists, so another
// type is computed, with a warning, wherever that has a meaning.
#include "tile/ir/rules.h"

namespace foothill::tile {
namespace {

constexpr DTypes kComputed = kNumbers | dtypes(DType::boolean);

std::string conversion(const Checked& c, Index input, DType to) {
  const std::string& name = c[input].name;
  if (!name.empty()) return text("convert `", name, "` with pypto.cast(", name, ", pypto.", to, ")");
  return text("convert the ", c[input].item, " operand with pypto.cast(..., pypto.", to, ")");
}

bool is_computable(const Op& op, DType item) {
  if (op.kind < Kind::elementwise || op.kind > Kind::along || op.simd == Simd::select) return false;
  return among(item, kComputed) && (op.accepts & kFloats) != 0;
}

DTypes cast_targets(DType from) {
  using enum DType;
  switch (from) {
    case float32:
      return dtypes(float16, bfloat16, int16, int32, int64, float32);
    case float16:
      return dtypes(float32, int4, int8, int16, int32, uint8);
    case bfloat16:
    case int64:
      return dtypes(float32, int32);
    case int32:
      return dtypes(float32, float16, int16, int64);
    case int16:
      return dtypes(float16, float32);
    default:
      return among(from, dtypes(int4, int8, uint8)) ? dtypes(float16) : 0;
  }
}

// The shortest chain of casts that the device has, or nothing.
std::string cast_route(DType from, DType to, int steps) {
  if (among(to, cast_targets(from))) return text(from, " -> ", to);
  for (const DType through : {DType::float32, DType::float16, DType::int32}) {
    if (steps == 1 || through == from || !among(through, cast_targets(from))) continue;
    if (const std::string rest = cast_route(through, to, steps - 1); !rest.empty()) return text(from, " -> ", rest);
  }
  return "";
}

// What the device lacks of this instruction, and what to do instead. Empty if nothing.
std::string lack(const Checked& c, DType result) {
  const Op& op = *c.instruction.op;
  const DType item = c[0].item;
  if (!among(item, op.accepts)) {
    const std::string remedy =
        op.simd == Simd::select ? "make a condition with a comparison, such as x > 0"
                                : conversion(c, 0, among(DType::float32, op.accepts) ? DType::float32 : DType::int32);
    return text("does not take ", item, ", only ", names(op.accepts), "; ", remedy);
  }
  if (op.simd != Simd::convert || among(result, cast_targets(item))) return "";
  std::string route = cast_route(item, result, 2);
  if (route.empty()) route = cast_route(item, result, 3);
  // Through FP16 alone, a value would be rounded twice.
  if (item == DType::float32 && result == DType::int8) route = "DT_FP32 -> DT_INT32 -> DT_FP16 -> DT_INT8";
  const bool masks = item == DType::boolean || result == DType::boolean;
  return text("has no cast from ", item, " to ", result, masks ? "; for a mask, use pypto.where or a comparison" : "",
              route.empty() ? "" : "; go " + route);
}

}  // namespace

void check_items(Program& program, const Instruction& instruction, DType result) {
  const Checked c{program, instruction};
  const Op& op = *instruction.op;
  const std::string problem = lack(c, result);
  if (problem.empty()) return;
  if (!is_computable(op, c[0].item) || (op.simd == Simd::convert && !among(result, kComputed))) {
    c.fail(is_cube(op.kind) ? kBadMatmul : kBadItem, "the device " + problem);
  }
  if (instruction.author != Author::user) return;
  add_warning(program.warnings, kUnverified, instruction.line,
              text('[', op.name, "] is computed here, but by the vendor's manual the device ", problem));
}

void Checked::require_same_item(Index first, Index second) const {
  const DType a = (*this)[first].item;
  const DType b = (*this)[second].item;
  if (a == b) return;
  const Kind kind = instruction.op->kind;
  // A product accumulates in FP32 anyway, and widening its weights would double their traffic.
  const bool loses = is_cube(kind) ? item_bytes(a) >= item_bytes(b) : item_bytes(a) < item_bytes(b);
  const bool changes_first = !stores(kind) && (among(a, kFloats) == among(b, kFloats) ? loses : among(b, kFloats));
  fail(is_cube(kind) ? kBadMatmul : kBadItem,
       text("got ", a, " and ", b, ", but types are never promoted; ",
            changes_first ? conversion(*this, first, b) : conversion(*this, second, a)));
}

}  // namespace foothill::tile
