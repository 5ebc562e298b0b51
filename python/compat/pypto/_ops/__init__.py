"""The operators, with the vendor's signatures. src/tile/ir has their rules, and trusts only that axes exist."""

from pypto._ops import composites, convolution, creation, cube, elementwise, indexing, movement, reductions, shuffles
from pypto._tensor import METHODS, OPERATORS

_PUBLIC = {
    name: getattr(module, name)
    for module in (composites, cube, elementwise, indexing, movement, reductions, shuffles)
    for name in module.__all__
}
OPERATORS.update(
    _PUBLIC, conv=convolution.conv, full=creation.full, move=movement.move, read=indexing.read, write=indexing.write
)
METHODS.update(_PUBLIC.keys() - {"assemble", "concat"}, ["conv"])
