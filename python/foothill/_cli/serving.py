"""The commands about serving: `simulate` and `tune`."""
