"""`foothill run` and `pytest --foothill`."""
