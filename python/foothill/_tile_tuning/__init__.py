"""`foothill tune-kernel`: searches the tiles and options of the PyPTO kernels that a script launches."""
