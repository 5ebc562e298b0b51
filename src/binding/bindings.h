#pragma once

#include <pybind11/pybind11.h>

// The PyTorch-free core, as foothill._core.
namespace foothill {

void bind_chip(pybind11::module_& module);
void bind_ops(pybind11::module_& module);
void bind_cost(pybind11::module_& module);
void bind_call(pybind11::module_& module);
void bind_host(pybind11::module_& module);
void bind_llm(pybind11::module_& module);
void bind_kernels(pybind11::module_& module);
void bind_machine(pybind11::module_& module);
void bind_tape(pybind11::module_& module);
void bind_journal(pybind11::module_& module);

}  // namespace foothill
