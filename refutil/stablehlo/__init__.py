"""Checks a backend on a StableHLO program, against a tolerance derived from that program."""
