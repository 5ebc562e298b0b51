"""The passes of foothill.compile. backend.py lists them in order."""
