"""PyPTO's names, on foothill's tile compiler. docs/reference/pypto.md says what is supported."""

# ruff: noqa: F401, F403, F405
from typing import Any

import torch_npu
from foothill._tile.builder import Size
from foothill._tile.scalars import Scalar as SymbolicScalar
from pypto import (
    _modules,
    _options,
    _unsupported,
    converter,
    cost_model,
    distributed,
    error,
    experimental,
    frontend,
    operation,
    platform,
    pypto_impl,
    runtime,
)
from pypto import _ops as _ops
from pypto._control import *
from pypto._integers import *
from pypto._ops.composites import *
from pypto._ops.convolution import *
from pypto._ops.creation import *
from pypto._ops.cube import *
from pypto._ops.elementwise import *
from pypto._ops.indexing import *
from pypto._ops.movement import *
from pypto._ops.reductions import *
from pypto._ops.shuffles import *
from pypto._options import reset_options
from pypto._switches import *
from pypto._tensor import Tensor
from pypto._tiles import *
from pypto._types import *
from pypto._unsupported import *
from pypto.converter import from_torch
from pypto.cost_model import _cost_model_run_once_data_from_host
from pypto.frontend import jit
from pypto.operation import op_wrapper
from pypto.runtime import function

tensor = Tensor
symbolic_scalar = SymbolicScalar
element = Element
SymInt = Size
tril_, triu_ = Tensor.tril_, Tensor.triu_

set_pass_options, get_pass_options = _options.setter("pass"), _options.getter("pass")
set_host_options, get_host_options = _options.setter("host"), _options.getter("host")
set_codegen_options, get_codegen_options = _options.setter("codegen"), _options.getter("codegen")
set_verify_options, get_verify_options = _options.setter("verify"), _options.getter("verify")
set_debug_options, get_debug_options = _options.setter("debug"), _options.getter("debug")
get_runtime_options = _options.getter("runtime")


def __getattr__(name: str) -> Any:
    if name.startswith("shmem_"):
        return getattr(distributed, name)
    raise AttributeError(f"foothill's pypto has no {name!r}{_unsupported.instead_of(name, globals())}")


_modules.register()
