"""What only a program's source shows: CUDA's settings, branches, packages and kernels, and the clocks that it reads."""
