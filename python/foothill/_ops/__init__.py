"""The fused operators' functions, and what they share. src/ops/ has their rows.

Importing this package loads no device.
"""
