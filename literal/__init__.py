"""Values, and whether they agree."""
