"""The colour of each class, the same in every picture."""

from collections.abc import Iterable, Mapping

PALETTE = ("#e69f00", "#56b4e9", "#009e73", "#d55e00", "#cc79a7", "#0072b2", "#f0e442")
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""

DIFFERENCES = ("#bdbdbd", "#ff0044", "#7a28ff", "#40e000")
"""Where two maps agree, only the first has a voxel, only the second, and the classes differ. No class has these."""

_SHADES = (0.0, 0.55, -0.4, 0.3, -0.6, 0.75)


def class_colour(value: int) -> str:
    """Return the CSS colour of a class value. After the palette come lighter and darker rounds of it.

    >>> class_colour(1), class_colour(8)
    ('#e69f00', '#f4d48c')
    """
    shade, hue = divmod(value - 1, len(PALETTE))
    amount = _SHADES[shade % len(_SHADES)]
    channels = bytes.fromhex(PALETTE[hue][1:])
    towards = 255 if amount > 0 else 0
    return "#" + bytes(round(channel + abs(amount) * (towards - channel)) for channel in channels).hex()


def colour_bytes(value: int, own: Mapping[int, str]) -> bytes:
    """Return a class's red, green and blue: its CSS colour in `own`, or else Tubule's.

    >>> list(colour_bytes(1, {})), list(colour_bytes(1, {1: "#ff0080"}))
    ([230, 159, 0], [255, 0, 128])
    """
    return bytes.fromhex((own.get(value) or class_colour(value))[1:])


def css_colour(shares: Iterable[float]) -> str:
    """Return the CSS colour of red, green and blue from 0 to 1.

    >>> css_colour([1, 0.5, -0.01])
    '#ff8000'
    """
    return "#" + bytes(round(255 * min(max(share, 0), 1)) for share in shares).hex()
