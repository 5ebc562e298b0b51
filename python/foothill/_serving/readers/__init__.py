"""Readers of traces, benchmark results, and the engines' commands and configs."""
