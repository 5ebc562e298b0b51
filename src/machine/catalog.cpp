#include "machine/catalog.h"

#include <algorithm>

#include "ops/table.h"

namespace foothill {
namespace {

std::string_view space_of(std::string_view op) { return op.substr(0, op.find("::")); }

}  // namespace

Catalog::Catalog() : frames_(1) {
  for (const OpRow* row : rows()) spaces_.emplace(space_of(row->names));
}

const Op& Catalog::define(const std::string& name, const std::string& schema, const std::vector<std::string>& arguments,
                          const OpRow* row) {
  if (row == nullptr) row = &row_for(name);
  if (const auto known = defined_.find(std::tie(name, schema, arguments, row)); known != defined_.end())
    return *known->second;
  const Op& op = ops_.emplace_back(Op{static_cast<std::uint32_t>(ops_.size()), name, schema, arguments, row});
  defined_[{name, schema, arguments, row}] = &op;
  return op;
}

const OpRow& Catalog::row_for(std::string_view op) const {
  const auto own = std::find_if(declared_.rbegin(), declared_.rend(), [&](const Declared& each) {
    return space_of(each.name) == space_of(op) && base_name(each.name) == base_name(op);
  });
  if (own != declared_.rend()) return own->row;
  if (const OpRow* built_in = find_row(op)) return *built_in;
  return spaces_.contains(space_of(op)) ? kUnlistedRow : kForeignRow;
}

void Catalog::declare(const std::string& op, const OpRow& like, std::string hidden_writes) {
  Declared& added = declared_.emplace_back(Declared{op, std::move(hidden_writes)});
  // A formula for products or attention reads measures that only the built-in kernels take.
  const Formula* formula = like.formula->uses_cube() ? &formulas::kFromInside : like.formula;
  added.row = {.names = added.name, .formula = formula, .hidden_writes = added.hidden_writes};
}

}  // namespace foothill
