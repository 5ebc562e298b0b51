"""Simulated LLM serving: settings, workloads, results, and their fit to measured runs."""
