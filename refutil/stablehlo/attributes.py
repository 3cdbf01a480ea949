"""An attribute's value, from the form that MLIR prints."""

import re
from collections import deque
from typing import Any

from refutil.stablehlo.dense import values_of
from refutil.stablehlo.value_types import split_list

_TOKEN = re.compile(
    r'dense<[^>]*> : tensor<(?:complex<\w+>|[^<>])*>|@?"(?:[^"\\]|\\.)*"|->|[-+]?\d[\w.+-]*'
    r"|[#!@]?[\w.$-]+|\S"
)
_CLOSING = {"[": "]", "<": ">", "{": "}"}
_CONVOLUTION = "#stablehlo.conv<"
_WORDS = {"true": True, "false": False, "unit": True}


def value_of(text: str) -> Any:
    """A number, a string, an ndarray, or a tuple or dict of them.

    An enum is its name, a symbol its name without the @, and a struct a dict of the fields that are
    printed, which leaves out those that are empty. A convolution's dimension numbers are three
    tuples of labels, such as ("b", "0", "1", "f").
    """
    if text.startswith("dense<"):
        return values_of(text)
    if text.startswith(_CONVOLUTION):
        return tuple(tuple(each.split(", ")) for each in re.findall(r"\[(.*?)\]", text))
    return _value(deque([*_TOKEN.findall(text), ""]))


def _value(tokens: deque[str]) -> Any:
    token = tokens.popleft()
    if token in _CLOSING:
        return _items(tokens, token)
    if token.startswith("dense<"):
        return values_of(token)
    if token == "array":
        tokens.popleft(), tokens.popleft()  # "<" and the element type
        if tokens[0] == ":":
            tokens.popleft()
        return _items(tokens, "[", ">")
    if tokens[0] == "<":
        inner = _items(tokens, tokens.popleft())
        return inner if isinstance(inner, dict) or not inner else inner[-1]
    if tokens[0] == ":":  # a number's type
        tokens.popleft(), tokens.popleft()
    if re.match(r"[-+]?\d", token):
        return float(token) if "." in token else int(token, 0)
    return _WORDS.get(token, token.removeprefix("@").strip('"'))


def _items(tokens: deque[str], opening: str, closing: str = "") -> Any:
    items, fields = [], {}
    while tokens[0] not in (closing or _CLOSING[opening], ""):
        if tokens[0] == ",":
            tokens.popleft()
        elif tokens[1] == "=":
            name, _ = tokens.popleft(), tokens.popleft()
            fields[name.strip('"')] = _value(tokens)
        else:
            items.append(_value(tokens))
    if tokens[0]:
        tokens.popleft()
    return fields if fields or (opening != "[" and not items) else tuple(items)


def fields_of(text: str) -> dict[str, str]:
    """The text of each attribute in a dictionary of them."""
    pairs = (each.partition(" = ") for each in split_list(text[1:-1]))
    return {name.strip('"'): value for name, _, value in pairs}
