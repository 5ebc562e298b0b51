"""One step of a whole language model."""
