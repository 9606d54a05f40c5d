"""Numbers written short, but never so short that they mislead."""

from __future__ import annotations

import math


def figures(value: float, spread: float = math.nan) -> str:
    """Four figures, or as many more as show the whole part, two figures of `spread`, and a difference from 1.

    >>> figures(2 / 3), figures(20241.37), figures(20241.37, spread=0.16), figures(0.999987)
    ('0.6667', '20241', '20241.37', '0.99999')
    """
    if not value or not math.isfinite(value):
        return f"{value:g}"
    size = _exponent(value)
    needed = [4, size + 1 if size < 12 else 0]
    if 0 < spread < math.inf:
        needed.append(size - _exponent(spread) + 2)
    if 1e-12 < 1 - value < 1e-4:
        needed.append(-_exponent(1 - value))
    return f"{value:.{min(max(needed), 12)}g}"


def chance(probability: float, decimals: int) -> str:
    """A probability to so many decimals, which never make a possible thing look impossible or certain.

    >>> [chance(p, 3) for p in (0, 1e-5, 0.25, 0.99999, 1)]
    ['0', '<.001', '.250', '>.999', '1']
    """
    if probability <= 0 or probability >= 1 - 1e-12:
        return f"{abs(probability):.0f}"
    step = 10.0**-decimals
    rounded = round(float(probability), decimals)
    sign = "<" if rounded == 0 else ">" if rounded == 1 else ""
    return sign + f"{min(max(rounded, step), 1 - step):.{decimals}f}"[1:]


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))
