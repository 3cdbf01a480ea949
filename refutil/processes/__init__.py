"""Runs users' functions in other processes: finds them, sends them, and keeps a pool."""
