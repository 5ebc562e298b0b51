from foothill._ops.mindiesd import ops

gather_residual_gate = ops.gather_residual_gate
gather_scale_shift = ops.gather_scale_shift
scale_shift = ops.scale_shift
swiglu = ops.swiglu
