"""The operators, with the vendor's signatures. src/tile/ir has their rules, and trusts only that axes exist."""

from pypto._ops import composites, cube, elementwise, indexing, movement, reductions
from pypto._tensor import METHODS, OPERATORS

_PUBLIC = {
    name: getattr(module, name)
    for module in (composites, cube, elementwise, indexing, movement, reductions)
    for name in module.__all__
}
OPERATORS.update(_PUBLIC, move=movement.move, read=indexing.read, write=indexing.write)
METHODS.update(_PUBLIC.keys() - {"arange", "assemble", "concat", "full", "normal", "ones", "uniform", "zeros"})
