#pragma once

#include <vector>

#include "advice/program.h"

namespace foothill {

// Each piece is judged alone, by replaying the journal with that change made. The best comes first.
std::vector<Advice> advise(const Program& program);

}  // namespace foothill
