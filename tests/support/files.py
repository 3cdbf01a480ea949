"""Reads arrays back from disk in one call."""

from literal.files.named_arrays import open_arrays
from literal.files.stored import only


def read_arrays(path):
    return {name: stored.read() for name, stored in open_arrays(path).items()}


def read_array(path, dtype=None, shape=None):
    return only(str(path), open_arrays(path)).read(dtype, shape)
