"""Quantised experts."""
