"""What the right value is."""

from refutil.reference_util import ReferenceUtil

__all__ = ["ReferenceUtil"]
