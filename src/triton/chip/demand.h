#pragma once

#include <optional>

#include "triton/passes/passes.h"

namespace foothill::triton {

// Which values the device holds as data. Addresses and the boxes of masks are only numbers in a copy's description.
class Demand {
 public:
  // With `has_box_select`, a select under a box is a copy of that box, as later releases make it.
  Demand(const Program& program, const std::vector<Form>& forms, bool has_box_select);

  bool is_for_vector(Id id) const { return for_vector_[id]; }
  bool is_for_cube(Id id) const { return for_cube_[id]; }
  // Null for a parameter or a block's argument.
  const Instruction* maker(Id id) const { return makers_[id]; }
  bool is_box(Id mask) const { return forms_[mask].irregular == 0; }
  bool is_only_multiplied(Id id) const { return !is_otherwise_used_[id]; }
  // What scattered addresses are computed from, one at a time.
  std::vector<Id> leaves_of(Id address) const;
  // The value, if it is one integer constant throughout.
  std::optional<Index> constant(Id id) const;
  // Along an axis, if it is a constant.
  std::optional<Index> step(Id id, int axis) const;

 private:
  void want(Id id);
  void want_for_cube(Id id);
  void want_inputs(const Instruction& instruction);

  const Program& program_;
  const std::vector<Form>& forms_;
  bool has_box_select_;
  std::vector<const Instruction*> makers_;
  std::vector<std::vector<Id>> sources_;  // of what control flow passes on
  std::vector<bool> for_vector_;
  std::vector<bool> for_cube_;
  std::vector<bool> is_otherwise_used_;
  std::vector<Id> pending_;
};

}  // namespace foothill::triton
