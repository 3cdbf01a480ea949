from benchmarks.kernel_faults import FAULTS
from benchmarks.vector_faults import DATA, misses


def test_the_vectors_catch_every_fault():
    assert len({fault.name for fault in FAULTS}) >= 30
    assert list(misses(0, {"vectors": DATA["vectors"]})) == []
