"""Searches serving settings in simulation, and tries the best on a real server."""
