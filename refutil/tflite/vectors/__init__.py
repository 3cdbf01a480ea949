"""Small, directed test vectors for each op, as models, golden files and C headers."""
