"""The functions and distributions that an equation may call, by their names in lower case."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module
from itertools import accumulate
from typing import Any

import numpy as np

ANY = 1 << 30


@dataclass(frozen=True)
class Function:
    work: Callable[..., Any]
    fewest: int = 1  # arguments
    most: int = 1
    countable: bool = False  # whether it has countably many results, whatever its arguments


def _folding(operation: Callable[[Any, Any], Any]) -> Function:
    return Function(lambda *values: reduce(operation, values), 1, ANY)


def _truth(test: Callable[..., Any], fewest: int, most: int) -> Function:
    """Of NaN it is NaN, so that no comparison hides an invalid number."""
    return Function(
        lambda *x: np.where(reduce(np.logical_or, map(np.isnan, x)), math.nan, test(*x)), fewest, most, True
    )


def _logical(operation: Callable[[Any, Any], Any]) -> Function:
    return _truth(lambda *values: reduce(operation, [value != 0 for value in values]), 1, ANY)


def _special(work: Callable[..., Any], fewest: int = 1, most: int = 1) -> Function:
    """`work` takes scipy.special first, which loads on first use."""
    return Function(lambda *x: work(import_module("scipy.special"), *x), fewest, most)


def _of_counts(work: Callable[..., Any], fewest: int = 1, most: int = 1) -> Function:
    """Likewise, on integers. It is NaN unless its arguments are whole numbers from 0 up."""

    def checked(special: Any, *values: Any) -> Any:
        valid = reduce(np.logical_and, [(x >= 0) & (x < 2**53) & (x == np.floor(x)) for x in values])
        return np.where(
            valid, np.round(work(special, *(np.where(valid, x, 0).astype(np.int64) for x in values))), np.nan
        )

    return replace(_special(checked, fewest, most), countable=True)


def _multinomial(special: Any, *counts: Any) -> Any:
    return math.prod(map(special.comb, accumulate(counts), counts))


_COMPARISONS = {"=": np.equal, "<>": np.not_equal, "<": np.less, ">": np.greater}
_COMPARISONS |= {"<=": np.less_equal, ">=": np.greater_equal}
FUNCTIONS = {
    **{sign: _truth(test, 2, 2) for sign, test in _COMPARISONS.items()},
    **{name: Function(getattr(np, name)) for name in ("abs", "exp", "log10", "log2", "sqrt")},
    **{name: Function(getattr(np, name)) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": Function(getattr(np, f"arc{name}")) for name in ("sin", "cos", "tan")},
    "+": _folding(np.add),
    "*": _folding(np.multiply),
    "-": Function(np.negative),
    "/": Function(np.reciprocal),
    "^": Function(np.power, 2, 2),
    "ln": Function(np.log),
    "pi": Function(lambda: math.pi, 0, 0),
    "sign": Function(np.sign, countable=True),
    "log": Function(lambda x, base: np.log2(x) / np.log2(base), 2, 2),
    "pow10": Function(lambda x: 10.0**x),
    "sqr": Function(np.square),
    "sqrtpi": Function(lambda x: np.sqrt(math.pi * x)),
    "sumsq": Function(lambda *values: sum(x * x for x in values), 1, ANY),
    "atan2": Function(np.arctan2, 2, 2),
    "round": Function(lambda x: np.floor(x) + (x - np.floor(x) >= 0.5), countable=True),
    "truncate": Function(np.trunc, countable=True),
    "trim": Function(np.clip, 3, 3),
    "gammaln": _special(lambda special, x: special.gammaln(x)),
    "fact": _of_counts(lambda special, n: special.factorial(n)),
    "factdouble": _of_counts(lambda special, n: special.factorial2(n)),
    "combin": _of_counts(lambda special, n, k: special.comb(n, k), 2, 2),
    "multinomial": _of_counts(_multinomial, 1, ANY),
    "gcd": _of_counts(lambda _, a, b: np.gcd(a, b), 2, 2),
    "lcm": _of_counts(lambda _, a, b: a / np.maximum(np.gcd(a, b), 1) * b, 2, 2),
    "sum": _folding(np.add),
    "min": _folding(np.minimum),
    "max": _folding(np.maximum),
    "and": _logical(np.logical_and),
    "or": _logical(np.logical_or),
    "xor": _logical(np.logical_xor),
}
# Each picks one of its arguments, and works out no other. The numbers are the fewest and the most arguments.
SELECTORS = {"if": (3, 3), "choose": (2, ANY), "switch": (3, ANY)}


@dataclass(frozen=True)
class Random:
    """`draw` is a method of NumPy's generator. `law` gives the name and the arguments of the same in scipy.stats."""

    n_arguments: int
    draw: Callable[..., Any]
    law: Callable[..., tuple[Any, ...]]
    countable: bool = False


def _whole(values: Any) -> Any:
    if (values != np.floor(values)).any():
        raise ValueError("the number of trials is not whole")
    return values.astype(np.int64)


def _weibull(rng: np.random.Generator, scale: Any, shape: Any) -> Any:
    if (scale < 0).any():
        raise ValueError("scale < 0")
    return scale * rng.weibull(shape)


RANDOM = {
    "normal": Random(2, lambda rng, mean, std: rng.normal(mean, std), lambda mean, std: ("norm", mean, std)),
    "uniform": Random(2, lambda rng, a, b: rng.uniform(a, b), lambda a, b: ("uniform", a, b - a)),
    "lognormal": Random(2, lambda rng, mu, s: rng.lognormal(mu, s), lambda mu, s: ("lognorm", s, 0, np.exp(mu))),
    "beta": Random(2, lambda rng, a, b: rng.beta(a, b), lambda a, b: ("beta", a, b)),
    "exponential": Random(1, lambda rng, rate: rng.exponential(1 / rate), lambda rate: ("expon", 0, 1 / rate)),
    "gamma": Random(2, lambda rng, k, scale: rng.gamma(k, scale), lambda k, scale: ("gamma", k, 0, scale)),
    "weibull": Random(2, _weibull, lambda scale, k: ("weibull_min", k, 0, scale)),
    "triangular": Random(
        3, lambda rng, a, c, b: rng.triangular(a, c, b), lambda a, c, b: ("triang", (c - a) / (b - a), a, b - a)
    ),
    "bernoulli": Random(1, lambda rng, p: rng.binomial(1, p), lambda p: ("bernoulli", p), True),
    "binomial": Random(2, lambda rng, n, p: rng.binomial(_whole(n), p), lambda n, p: ("binom", n, p), True),
    "poisson": Random(1, lambda rng, mean: rng.poisson(mean), lambda mean: ("poisson", mean), True),
}
