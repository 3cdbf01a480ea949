"""Where and why a comparison failed, as text, JSON and pictures."""
