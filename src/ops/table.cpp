#include "ops/table.h"

#include <algorithm>
#include <stdexcept>

#include "ops/fused/family.h"
#include "ops/rows.h"

namespace foothill {

const OpRow kUnlistedRow{.formula = &formulas::kFromInside};
const OpRow kForeignRow{.host_arguments = "lengths input_lengths target_lengths",
                        .traits = trait::kForeign,
                        .limits = {{{"cpu-fallback"}}}};

const std::vector<const OpRow*>& rows() {
  static const std::vector<const OpRow*> all = [] {
    std::vector<const OpRow*> found;
    for (const fused::Family& family : fused::families()) {
      for (const OpRow& row : family.rows) found.push_back(&row);
    }
    for (const auto table : {mindiesd_rows(), vllm_ascend_rows(), hccl_rows(), aten_rows()}) {
      for (const OpRow& row : table) found.push_back(&row);
    }
    return found;
  }();
  return all;
}

const OpRow* find_row(std::string_view op) {
  const std::size_t colons = op.find("::");
  if (colons == std::string_view::npos) return nullptr;
  const std::string_view space = op.substr(0, colons + 2);
  const std::string_view base = base_name(op);
  const auto found = std::ranges::find_if(rows(), [&](const OpRow* row) {
    return row->names.starts_with(space) && listed(row->names.substr(space.size()), base);
  });
  return found == rows().end() ? nullptr : *found;
}

const OpRow& row_of(std::string_view op) {
  const OpRow* row = find_row(op);
  if (row == nullptr) throw std::invalid_argument("the operator " + std::string(op) + " has no row");
  return *row;
}

Work work_of(const Launch& launch) {
  Work work = launch.op->row->formula->apply(launch);
  if (launch.detour == Detour::ai_cpu) work.move_to_ai_cpu();
  return work;
}

Work work_of(const OpRow& row, double elements, double bytes, DType dtype, double rows) {
  return row.formula->apply(row.name(), elements, bytes, dtype, rows);
}

void add_inner_work(Measures& outer, const Launch& inner) {
  const Work work = work_of(inner);
  const Product& product = work.product;
  if (work.kind == Kind::matmul || work.kind == Kind::grouped_matmul) {
    outer.add_products(product.count, product.rows, product.depth, product.columns);
  } else {
    outer.other_cube_flops += work.cube_flops;
  }
}

}  // namespace foothill
