"""Readers of a profile's rows, one family of kernels to a file."""
