"""The vendor's helpers for tests."""
