"""The tile language's front end: it turns Python into the IR of src/tile. The `pypto` package gives it its names."""
