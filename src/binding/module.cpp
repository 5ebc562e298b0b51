#include "binding/bindings.h"

PYBIND11_MODULE(_core, module) {
  foothill::bind_chip(module);
  foothill::bind_ops(module);
  foothill::bind_cost(module);
  foothill::bind_call(module);
  foothill::bind_host(module);
  foothill::bind_llm(module);
  foothill::bind_kernels(module);
  foothill::bind_machine(module);
  foothill::bind_tape(module);
  foothill::bind_journal(module);
}
