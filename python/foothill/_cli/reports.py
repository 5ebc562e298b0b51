"""The commands about reports and the installation: `diff` and `doctor`."""
