from foothill._ops.mindiesd import ops

residual_gate_add = ops.residual_gate_add
