"""Models that turn one operator call into a predicted time."""
