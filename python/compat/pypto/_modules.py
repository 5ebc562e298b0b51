"""The vendor's modules that programs import names from. Here each is another view of the names that exist."""

import sys
import types

# By the modules whose names they have. A parent comes before its children.
_MODULES = {
    "pypto": "_controller _element _op_wrapper _utils config enum operator pass_config symbolic_scalar tensor op "
    "op.comparison op.conv op.creation op.indexing op.joining op.math op.matmul op.mutating op.other op.reduction "
    "op.verify",
    "pypto.distributed": "op.distributed",
    "pypto.experimental": "experimental.operation",
    "pypto.frontend pypto.error": "frontend.parser frontend.parser.entry frontend.parser.error",
}


def register() -> None:
    for sources, paths in _MODULES.items():
        names = {
            name: value
            for source in sources.split()
            for name, value in vars(sys.modules[source]).items()
            if not name.startswith("_") or name == "__getattr__"
        }
        for path in paths.split():
            module = sys.modules[f"pypto.{path}"] = types.ModuleType(f"pypto.{path}")
            vars(module).update(names)
            parent, _, leaf = module.__name__.rpartition(".")
            if not callable(vars(sys.modules[parent]).get(leaf)):  # pypto.tensor is the class
                setattr(sys.modules[parent], leaf, module)
