"""Looks for an input on which a kernel fails its check. It imports no framework."""
