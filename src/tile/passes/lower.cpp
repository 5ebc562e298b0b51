#include "tile/passes/passes.h"

namespace foothill::tile {

void lower(Program& program, Wanted wanted, const Generation& generation) {
  verify(program);
  place_outputs(program);
  find_aliases(program);
  check_scratch(program);
  remove_dead_code(program, wanted);
  tile(program, generation);
  fuse(program);
  plan_buffers(program);
  verify(program);
}

}  // namespace foothill::tile
