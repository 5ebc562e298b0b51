#include "tile/run/interpreter.h"

#include "tile/run/frame.h"

namespace foothill::tile {

Outcome interpret(const Program& program, std::span<const Argument> arguments, Threads threads, bool lists_touches) {
  Trail trail(program, arguments);
  Findings findings(program, lists_touches ? &trail : nullptr);
  Frame frame(program, arguments, findings, threads);
  frame.run(0);
  return {frame.take_loads(), findings.take(), trail.touches().list(), findings.take_traces()};
}

}  // namespace foothill::tile
