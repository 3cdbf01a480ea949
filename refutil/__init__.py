"""What the right value is."""
