"""Measured kernel timings: reading them, storing them, and comparing predictions with them."""
