#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backend/aten.h"
#include "backend/dispatch/adapt.h"
#include "backend/host/shortcut.h"
#include "check/rules.h"
#include "ops/row.h"
#include "ops/support.h"

namespace foothill {

// What the dispatch of one operator needs to know, worked out once from its schema and its row.
struct Plan {
  struct Argument {
    Use use = Use::read;
    bool may_be_on_cpu = false;
    bool statistic = false;  // updated only in training, whatever the schema says
  };

  c10::OperatorHandle handle;
  const Op* op = nullptr;
  std::vector<Argument> arguments;
  // Where the CPU lacks a kernel, or has an unsuitable one.
  std::optional<c10::OperatorHandle> substitute;
  Shortcut shortcut = nullptr;
  Adapter adapter = nullptr;
  std::vector<Check> checks;
  Support support;
  std::vector<Demand> demands;
  Indexing indexing = Indexing::none;
  Sync sync = Sync::never;
  int generator = -1;  // positions of these arguments
  int device = -1;
  bool native = false;        // of aten
  bool built_in = false;      // its kernel is PyTorch's or foothill's, and keeps no buffer
  bool runnable = false;      // on the CPU
  bool slow_in_half = false;  // on the CPU
  bool sums_in_half = false;  // likewise, or rounds to half between its steps
  bool mutates = false;
  bool elementwise = false;  // its results are new, and have the shape to which its arguments broadcast
  bool pointwise = false;    // each element of a result is made of the arguments' at its place
  bool by_list = false;      // it has a list of index tensors, in place or not
  bool bumps_versions = false;
  bool formats = false;  // its arguments are a tensor and a memory format
  // For runs without values.
  Choosing choosing = Choosing::none;
  bool composed = false;       // its kernel only calls other operators, which are skipped in their turn
  bool multiplies = false;     // matrices
  bool keeps_uniform = false;  // inputs that are each one value throughout give such a result

  // The position of the named argument, or -1.
  int position(std::string_view name) const;
};

const Plan& plan_for(const c10::OperatorHandle& handle);

// Whether an aten operator is one launch. The others only make views or ask about metadata, or are
// left to fall apart into launches.
bool is_launch(const c10::OperatorHandle& handle);

}  // namespace foothill
