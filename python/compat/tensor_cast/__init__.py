"""TensorCast's interface to foothill's cost model."""
