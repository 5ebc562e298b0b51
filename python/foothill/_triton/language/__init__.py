"""The Triton language, as functions that add to the kernel that is being compiled."""
