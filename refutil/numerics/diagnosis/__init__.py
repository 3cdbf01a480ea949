"""Says what a match or a mismatch shows."""
