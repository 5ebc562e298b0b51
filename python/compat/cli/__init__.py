"""The commands of msmodeling, on foothill's cost model and simulator."""
