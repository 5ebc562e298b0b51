"""`msmodeling inference`."""
