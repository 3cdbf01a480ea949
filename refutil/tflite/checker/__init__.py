"""Recomputes each op from a device's own inputs to it, and says which rule or mistake fits."""
