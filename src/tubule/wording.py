"""Numbers, classes and findings as the reports and the terminal show them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def number(value: float | str | None, digits: int = 3) -> str:
    """Format a value from memory or from our JSON, where null is undefined and "inf" a string.

    >>> number(0.5), number(None), number("inf")
    ('0.500', '-', 'inf')
    """
    return "-" if math.isnan(as_float(value)) else f"{as_float(value):.{digits}f}"


def length_text(value: float, decimals: int = 2, sign: str = "") -> str:
    """Format a length. One below 1 keeps three digits, as microscopy's are thousandths of a mm.

    Examples
    --------
    >>> length_text(12.345), length_text(0.012345), length_text(0), length_text(math.inf)
    ('12.35', '0.0123', '0.00', 'inf')
    """
    if 1e-7 < abs(value) < 1:
        decimals = 2 - math.floor(math.log10(abs(value)))
    return f"{value:{sign}.{decimals}f}"


def sides(values: Iterable[float]) -> str:
    """Format the size of a box.

    >>> sides((96, 160.0, 0.51234))
    '96 x 160 x 0.5123'
    """
    return " x ".join(f"{value:.4g}" for value in values)


def all_of(words: Sequence[str]) -> str:
    """List every word.

    >>> all_of("abc"), all_of("a")
    ('a, b and c', 'a')
    """
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def some_of(items: Iterable[object], limit: int = 8) -> str:
    """List the first items, and count the rest.

    >>> some_of("abcde", 2)
    'a, b and 3 more'
    """
    listed = list(map(str, items))
    return ", ".join(listed[:limit]) + f" and {len(listed) - limit} more" * (len(listed) > limit)


def as_float(value: float | str | None) -> float:
    """Read a value from memory or from our JSON."""
    return math.nan if value is None else float(value)


def class_name(value: int, names: Mapping[int, str]) -> str:
    """Return a class's name, or its value if it has none."""
    return names.get(value) or f"class {value}"


def finding_text(finding: Mapping[str, Any], names: Mapping[int, str], unit: str) -> str:
    """Return a finding's class and size in words."""
    other = f" as {class_name(finding['other_label'], names)}" if finding["other_label"] else ""
    gap = "" if finding["gap"] is None else f", gap {length_text(finding['gap'], 1)}"
    return f"{class_name(finding['label'], names)}{other}, {length_text(finding['length'], 1)} {unit}{gap}"


def counted(count: int, noun: str) -> str:
    """Put a number before a noun with a regular plural.

    >>> counted(1, "case"), counted(2, "class")
    ('1 case', '2 classes')
    """
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith(("s", "ch")) else "s")
