"""What each PyTorch op computes. PyTorch's decompositions take apart those that are not here."""

from refutil.torch.rules import (  # noqa: F401 (each lists its ops as it is imported)
    arithmetic,
    convolution,
    creation,
    data_dependent,
    embedding_bags,
    fourier,
    indexing,
    linalg,
    norms,
    ordering,
    pooling,
    products,
    reductions,
    resampling,
    special,
)
from refutil.torch.rules.registry import COMPOSITES, READERS, RULES, Refused

__all__ = ["COMPOSITES", "READERS", "RULES", "Refused"]
