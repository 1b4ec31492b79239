"""Units of length, as headers spell them."""

_POWER_OF_PREFIX = {
    **{"Y": 24, "Z": 21, "E": 18, "P": 15, "T": 12, "G": 9, "M": 6, "k": 3, "h": 2, "da": 1, "": 0},
    **{"d": -1, "c": -2, "m": -3, "u": -6, "n": -9, "p": -12, "f": -15, "a": -18, "z": -21, "y": -24},
}
_MM_PER_SYMBOL = {prefix + "m": 10.0 ** (power + 3) for prefix, power in _POWER_OF_PREFIX.items()}
_MM_PER_WORD = {
    spelling: mm
    for mm, spellings in {
        1e3: "m meter metre",
        914.4: "yd yard",
        304.8: "ft foot feet",
        25.4: "in inch inches",
        10.0: "cm centimeter centimetre",
        25.4 / 12: "li",
        1.0: "mm millimeter millimetre",
        25.4 / 72: "pt",
        0.0254: "thou",
        1e-3: "um \u00b5m \u03bcm \\u00b5m micron micrometer micrometre",
        1e-6: "nm nanometer nanometre",
        1e-7: "\u00e5 \\u00c5 \\u212b angstrom \u00e5ngstr\u00f6m",
    }.items()
    for spelling in spellings.split()
}


def mm_per(unit: str) -> float | None:
    """Return the length of a unit in mm; None if it is no length that we know.

    >>> mm_per("Microns"), mm_per("dm"), mm_per("pixel")
    (0.001, 100.0, None)
    """
    word = unit.strip().lower()
    singular = word.removesuffix("s") if len(word) > 3 else word
    return _MM_PER_WORD.get(word) or _MM_PER_WORD.get(singular) or _MM_PER_SYMBOL.get(unit.strip())
