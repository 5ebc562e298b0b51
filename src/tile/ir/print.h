#pragma once

#include <string>

#include "tile/ir/program.h"

namespace foothill::tile {

std::string print(const Program& program);

}  // namespace foothill::tile
