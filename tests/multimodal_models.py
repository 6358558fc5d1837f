"""Wide discrete models with several modes, which are still small enough for an exact answer."""

import itertools
import math

import numpy as np
from networks import binary

import likeliest as lk

KINDS = ["hub", "relayed", "two hubs", "clusters", "patterns", "glass", "rare"]


def sensors(names, rows_of, *hubs):
    """One sensor on each pair. `rows_of` gives P(yes) for each state of the hubs, and then of the pair."""
    for (i, a), (j, b) in itertools.combinations(enumerate(names), 2):
        own = [hub(i + j) for hub in hubs]
        yield binary(f"s_{a}_{b}", np.ravel(rows_of(i, j)), *own, a, b)


def agreeing(equal, unequal):
    return [equal, unequal, unequal, equal]


def case_of_three_modes(n=40):
    """The hub's states favour coins that agree, any coins, and coins that are split evenly."""
    coins = [binary(f"c{i}", [0.5]) for i in range(n)]
    rows = [agreeing(0.6, 0.1), agreeing(0.577, 0.577), agreeing(0.1, 0.9)]
    seen = list(sensors([coin.name for coin in coins], lambda i, j: rows, lambda _: "G"))
    return lk.Network([lk.Discrete("G", list("abc"), [1 / 3] * 3), *coins, *seen]), {s.name: "yes" for s in seen}


def _with_hub(rng, kind, names):
    """Each state of the hub G couples the coins in its own way. Its prior makes every state count."""
    n, k = len(names), 4 if kind == "two hubs" else rng.integers(2, 5)
    strengths = rng.permutation([0, 1, -1, 1][:k]) * rng.uniform(0.5, 2.5, k)
    signs = np.where(rng.random((k, n)) < rng.choice([0, 0.5]), -1, 1)

    def rows_of(i, j):
        return [
            np.exp(np.array(agreeing(1, -1)) * x / 2 - abs(x) / 2) * 0.9 for x in strengths * signs[:, i] * signs[:, j]
        ]

    states, between, hubs = list("abcd"[:k]), [], [lambda _: "G"]
    if kind == "relayed":
        between = [lk.Discrete(f"G{i}", states, np.eye(k), ["G"]) for i in range(3)]
        hubs = [lambda i: f"G{i % 3}"]
    elif kind == "two hubs":
        between = [binary("G0", [1, 1, 0, 0], "G"), binary("G1", [1, 0, 1, 0], "G")]
        hubs = [lambda _: "G0", lambda _: "G1"]
    seen = list(sensors(names, rows_of, *hubs))
    rest, e = (
        [*between, *(binary(name, [rng.uniform(0.4, 0.6)]) for name in names), *seen],
        {s.name: "yes" for s in seen},
    )
    even = lk.Network([lk.Discrete("G", states, [1 / k] * k), *rest]).query("G", e).table
    prior = rng.dirichlet(np.full(k, 0.7)) / even
    return lk.Network([lk.Discrete("G", states, prior / prior.sum()), *rest]), e


def multimodal(rng, kind, n):
    """Return a network with n coins, and its findings."""
    names = [f"c{i}" for i in range(n)]
    if kind in KINDS[:3]:
        return _with_hub(rng, kind, names)
    priors = rng.uniform(0.4, 0.6, n)
    if kind == "rare":
        # All the coins are rare causes, and only together do they explain the findings.
        rare, pairs = 10 ** -rng.uniform(1, 3), n * (n - 1) / 2
        gain = math.exp((-n * math.log(rare) + rng.normal(-1, 2)) / pairs)
        seen = list(sensors(names, lambda i, j: [0.9, *[0.9 / gain] * 3]))
        return lk.Network([*(binary(name, [rare]) for name in names), *seen]), {s.name: "yes" for s in seen}
    if kind == "clusters":
        groups = rng.integers(rng.integers(1, 4), size=n)
        couplings = np.where(groups[:, None] == groups, rng.uniform(1, 3), rng.normal(0, 0.03, (n, n)))
    elif kind == "patterns":
        patterns = rng.choice([-1, 1], (rng.integers(2, 4), n))
        couplings = patterns.T @ patterns * rng.uniform(0.2, 1)
    else:
        couplings = rng.normal(0, rng.uniform(1, 4), (n, n))
    seen = list(sensors(names, lambda i, j: 0.9 * np.exp(np.minimum(np.array(agreeing(1, -1)) * couplings[i, j], 0))))
    return lk.Network([*map(binary, names, priors[:, None]), *seen]), {s.name: "yes" for s in seen}


def worst_error(net, evidence, **options):
    """Return how many standard errors off the worst marginal is, and the largest of those errors."""
    names = [name for name in net if name not in evidence]
    guess, exact = net.marginals(evidence, names, **options), net.marginals(evidence, names)
    off, errors = (
        np.concatenate([guess[name].table - exact[name].table for name in names]),
        np.concatenate([guess[name].standard_error.table for name in names]),
    )
    return (abs(off) / errors).max(), errors.max()
