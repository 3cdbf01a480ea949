"""Whether two values agree: `ErrorSpec`, `Bounded`, `compare` and the assertions."""
