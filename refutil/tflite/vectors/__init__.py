"""Small, directed test vectors for each op, as models, golden files and C headers."""

from refutil.tflite.vectors.checking import check_vectors
from refutil.tflite.vectors.folder import read_vectors, write_vectors
from refutil.tflite.vectors.result import VectorsResult
from refutil.tflite.vectors.vector import Vector, make_vectors

__all__ = [
    "Vector",
    "VectorsResult",
    "check_vectors",
    "make_vectors",
    "read_vectors",
    "write_vectors",
]
