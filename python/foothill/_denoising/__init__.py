"""`estimate` for image and video models. It needs no torch."""
