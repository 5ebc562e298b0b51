"""The operators, with the vendor's signatures. src/tile/ir has their rules, and trusts only that axes exist."""

from pypto._ops import composites, cube, elementwise, indexing, movement, reductions

# Those that a tensor also has as methods.
METHODS = frozenset(
    name for module in (composites, cube, elementwise, indexing, movement, reductions) for name in module.__all__
) - {"arange", "assemble", "concat", "full", "normal", "ones", "uniform", "zeros"}
