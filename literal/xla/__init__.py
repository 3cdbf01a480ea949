"""XLA's containers, `Literal` and its utilities, under their C++ names."""
