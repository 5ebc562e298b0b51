#include "tile/passes/passes.h"
#include "tile/passes/tile_rules.h"

namespace foothill::tile {

void lower(Program& program, Wanted wanted, const Generation& generation) {
  verify(program);
  place_outputs(program);
  find_aliases(program);
  check_scratch(program);
  check_tiles(program, Stage::written, generation);
  remove_dead_code(program, wanted);
  tile(program, generation);
  fuse(program);
  plan_buffers(program);
  verify(program);
}

}  // namespace foothill::tile
