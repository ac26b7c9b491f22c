"""Prints the constants of generators/intrinsics/vector_math.cpp. Needs NumPy."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]


def points(low: float, high: float) -> Values:
    """Dense toward the ends, where a polynomial's error changes fastest."""
    angles = (np.arange(2000) + 0.5) * math.pi / 2000
    return np.asarray((low + high) / 2 + (high - low) / 2 * np.cos(angles))


def minimax(basis: Values, target: Values) -> Values:
    """Lawson's iteration: least squares, with ever more weight where the error is largest."""
    weights = np.ones_like(target)
    for _ in range(300):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        weights = weights * np.abs(basis @ solution - target) + 1e-300
        weights /= weights.sum()
    return np.asarray(solution)


def fitted(
    x: Values, y: Values, weight: Values, terms: int, rounded: Callable[[float], float]
) -> tuple[list[float], float]:
    """Coefficients from the lowest power, and the error. Later ones make up for the rounding of each."""
    basis = np.vander(x, terms, increasing=True) * weight[:, None]
    rest = y * weight
    coefficients = []
    for power in range(terms):
        coefficients.append(rounded(minimax(basis[:, power:], rest)[0]))
        rest = rest - coefficients[-1] * basis[:, power]
    return coefficients, float(np.abs(rest).max())


def fit(
    name: str, x: Values, y: Values, weight: Values, terms: int, rounded: Callable[[float], float]
) -> None:
    coefficients, error = fitted(x, y, weight, terms, rounded)
    digits = 9 if rounded is single else 17
    print(f"{name}: {{{', '.join(f'{c:.{digits}g}' for c in coefficients)}}}  error {error:.1e}")


def single(value: float) -> float:
    return float(np.float32(value))


def arctan_of_inverse(n: int) -> Fraction:
    return sum((Fraction((-1) ** k, (2 * k + 1) * n ** (2 * k + 1)) for k in range(80)), Fraction(0))


def print_turn_pieces() -> None:
    """1 / (2 pi) in pieces of 29 bits, whose products with an f32 are exact in f64, and the rest."""
    rest = 1 / (32 * arctan_of_inverse(5) - 8 * arctan_of_inverse(239))
    pieces = []
    for _ in range(5):
        mantissa, exponent = math.frexp(rest)
        pieces.append(math.ldexp(round(mantissa * 2**29), exponent - 29))
        rest -= Fraction(pieces[-1])
    print("turns:", ", ".join(piece.hex() for piece in [*pieces, float(rest)]))


def print_erf_pieces() -> None:
    """A polynomial around each of 16 multiples of the step. A row has one power's coefficients."""
    step = 17 / 64
    pieces = []
    for piece in range(15):
        t = points(0 if piece == 0 else -0.501 * step, 0.501 * step)
        erf = np.array([math.erf(piece * step + value) for value in t])
        first = single(math.erf(piece * step))
        pieces.append([first, *fitted(t, (erf - first) / t, np.abs(t) / erf, 5, single)[0]])
    pieces.append([1, 0, 0, 0, 0, 0])
    for row in zip(*pieces, strict=True):
        print(f"erf pieces: {{{', '.join(f'{c:.9g}' for c in row)}}}")


def main() -> None:
    r = points(-0.3467, 0.3467)
    fit("exp", r, np.expm1(r) / r, np.abs(r) / np.exp(r), 5, single)
    fit("expm1", r, (np.expm1(r) - r) / r**2, r**2 / np.abs(np.expm1(r)), 5, single)

    f = points(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    fit("log", f, (np.log1p(f) - f) / f**2, f**2 / np.abs(np.log1p(f)), 8, single)

    a = points(0, 4)
    erfc = np.array([math.erfc(value) for value in a])
    erf = np.array([math.erf(value) for value in a])
    fit("erf", a, (np.log(erfc) + a) / a, a * erfc / erf, 9, single)
    print_erf_pieces()

    t = points(0, 0.2501)
    fit("sin", t**2, np.sin(2 * math.pi * t) / t, t / np.sin(2 * math.pi * t), 5, float)

    t = points(0, 1)
    fit("atan", t**2, (np.arctan(t) - t) / t**3, t**3 / np.arctan(t), 8, single)

    s = points(0, 0.1716)
    fit("log2", s**2, 2 * np.arctanh(s) / s / math.log(2), s / (2 * np.arctanh(s)), 5, float)
    z = points(-0.5, 0.5)
    fit("exp2", z, np.exp2(z), np.exp2(-z), 7, float)
    print_turn_pieces()


if __name__ == "__main__":
    main()
