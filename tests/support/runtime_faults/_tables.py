"""A short way to write a family's REFUSED."""

LITERT = "litert-ref", "litert", "xnnpack"
WITHOUT_XNNPACK = LITERT[:2]


def refusals(runtimes, ops_by_types):
    """Each key and each value is names with spaces between. The key "all" is every type."""
    return {
        (runtime, op, "every type" if name == "all" else name)
        for runtime in runtimes
        for types, ops in ops_by_types.items()
        for name in types.split()
        for op in ops.split()
    }
