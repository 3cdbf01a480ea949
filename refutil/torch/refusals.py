"""What a reference may not do, and how the user is told where it does so."""

from collections.abc import Sequence
from typing import Any

import torch

from refutil.errors import UnsupportedOpError
from refutil.numerics.primitives import unsupported
from refutil.numerics.program import Program

RANDOM = "random"
ROUNDED = "of a value that rounding could change"
CUSTOM = "not one of PyTorch's own ops"
MEMORY = "access to a tensor's memory"
UNDEFINED = "a result that depends on memory which was never written, as torch.empty gives"
_ADVICE = {
    UNDEFINED: "Write every element, return only those that were written, or use `skip`.",
    RANDOM: "Call .eval() to turn dropout off, or draw the numbers outside and pass them in.",
    ROUNDED: "Keep the value in a tensor, and choose with torch.where in place of `if` or a mask.",
    CUSTOM: "A kernel belongs in `fn`; `reference` says in plain PyTorch what it computes.",
    MEMORY: "A kernel belongs in `fn`; `reference` says in plain PyTorch what it computes.",
}
_UNPACKED_ELSEWHERE = torch.complex32, torch.float4_e2m1fn_x2


def refusal(found: Sequence[tuple[str, str]]) -> UnsupportedOpError:
    """Each item is a thing that is refused, and its source line."""
    heading = "these ops are not supported, so the true result cannot be worked out:"
    lines = [f"  {what} at {source}" for what, source in found]
    advice = [text for words, text in _ADVICE.items() if any(words in what for what, _ in found)]
    return UnsupportedOpError("\n".join([heading, *lines, *dict.fromkeys(advice)]))


def if_supported(program: Program) -> Program:
    if found := unsupported(program.body):
        raise refusal(found)
    return program


def is_custom(op: Any) -> bool:
    return op.namespace not in ("aten", "prims")


def op_name(op: Any, reason: str = "") -> str:
    """With the reason for refusing it, where that is not plain."""
    if not reason and torch.Tag.nondeterministic_seeded in op.tags:
        reason = RANDOM
    elif not reason and is_custom(op):
        reason = CUSTOM
    return f"{op.overloadpacket} ({reason})" if reason else str(op.overloadpacket)


def refused_kind(tensor: Any) -> str | None:
    """Words for a real tensor that is not plain strides over numbers."""
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return refused_form(tensor) or (f"a {type(tensor).__name__}" if is_wrapper else None)


def refused_form(tensor: Any) -> str | None:
    """The same for one that may be fake."""
    if tensor.is_nested:
        return "a nested tensor"
    if tensor.layout != torch.strided:
        return f"a tensor of layout {tensor.layout}"
    if tensor.is_quantized or tensor.dtype in _UNPACKED_ELSEWHERE:
        return f"a tensor of {tensor.dtype}"
    if tensor.device.type == "meta":
        return "a tensor on the meta device"
    return None
