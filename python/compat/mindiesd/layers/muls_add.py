from foothill._ops.mindiesd import ops

muls_add = ops.muls_add
