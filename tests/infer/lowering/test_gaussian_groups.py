"""Sparse Gaussian inference, against a Kalman filter, dense algebra and exact fractions."""

import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from networks import binary
from pytest import approx
from scipy import special, stats

import likeliest as lk
from likeliest.infer.lowering import gaussian_fronts


@pytest.fixture
def tiny_fronts(monkeypatch):
    """Split even a small group, into fronts of one or two variables, and reduce every pile of findings."""

    def fronts_of(arcs, findings, batch):
        hidden = [v for v in arcs if v not in findings]
        blocks = gaussian_fronts._blocks(arcs, hidden, findings, 1) or [[]]
        return gaussian_fronts._linked(arcs, blocks, findings)

    monkeypatch.setattr("likeliest.infer.lowering.gaussian_groups.fronts_of", fronts_of)
    monkeypatch.setattr(gaussian_fronts.Front, "most_rows", property(lambda f: len(f.inner) + len(f.outer) + 1))


def chain(n, weight=1.0, drift=0.0, noise=1.0, parents=()):
    nodes = [lk.Gaussian("X0", 0, 1)]
    nodes += [lk.Gaussian(f"X{t}", drift, noise, parents, weights={f"X{t - 1}": weight}) for t in range(1, n)]
    nodes += [lk.Gaussian(f"Y{t}", 0, 1, weights={f"X{t}": 1}) for t in range(n)]
    return nodes, {f"Y{t}": math.sin(t / 10) for t in range(n)}


def kalman(readings, noise=1.0):
    """Return ln p(e), and the smoothed means and variances of a random walk."""
    mean, variance, total, steps = 0.0, 1.0, 0.0, []
    for y in readings:
        total -= ((y - mean) ** 2 / (variance + 1) + math.log(math.tau * (variance + 1))) / 2
        mean, variance = mean + variance / (variance + 1) * (y - mean), variance / (variance + 1)
        steps.append((mean, variance))
        variance += noise**2
    for t in reversed(range(len(steps) - 1)):
        (mean, variance), (later, spread) = steps[t], steps[t + 1]
        gain = variance / (variance + noise**2)
        steps[t] = mean + gain * (later - mean), variance + gain**2 * (spread - variance - noise**2)
    return total, *np.transpose(steps)


def test_a_kalman_chain_of_ten_thousand_steps():
    nodes, evidence = chain(10_000)
    marginals, (_, means, variances) = lk.Network(nodes).marginals(evidence), kalman(evidence.values())
    assert marginals.exact and (marginals["X9999"].mean, marginals["X9999"].std) == approx((0.722137, 0.786151))
    assert [marginals[f"X{t}"].mean for t in range(0, 10_000, 37)] == approx(means[::37], abs=1e-12)
    assert [marginals[f"X{t}"].std ** 2 for t in range(0, 10_000, 37)] == approx(variances[::37], rel=1e-12)


def test_a_chain_below_a_switch():
    nodes, evidence = chain(300, noise=[0.1, 0.11], parents=["S"])
    net, runs = lk.Network([binary("S", [0.5]), *nodes]), [kalman(evidence.values(), own) for own in (0.1, 0.11)]
    totals, means, variances = (np.array(own) for own in zip(*runs, strict=True))
    p = special.softmax(totals)
    assert net.log_evidence(evidence) == approx(special.logsumexp(totals) + math.log(0.5), rel=1e-12)
    assert net.query("S", evidence).table == approx(p) and net.query("X7", evidence).mean == approx(p @ means[:, 7])
    drawn = net.sample(1000, evidence, rng=0)
    assert drawn.exact and drawn["X150"].mean() == approx(p @ means[:, 150], abs=0.03)
    assert drawn["X150"].var() == approx(p @ variances[:, 150], rel=0.2)
    assert np.std(drawn["X151"] - drawn["X150"]) == approx(0.105, rel=0.15)


def test_a_long_chain_with_no_noise_keeps_its_digits():
    """Solved for its parents, each step would double the rounding."""
    nodes, evidence = chain(1500, weight=0.5, drift=1.0, noise=0.0)
    reach = 0.5 ** np.arange(1500)
    first = lk.Network(nodes).query("X0", evidence)
    precision, misses = 1 + reach @ reach, np.array([*evidence.values()]) - 2 * (1 - reach)
    assert (first.mean, first.std) == approx((reach @ misses / precision, precision**-0.5), rel=1e-12)


def test_one_vague_parent_with_thousands_of_sharp_children():
    readings = 7 + np.random.default_rng(0).normal(0, 1e-3, 2000)
    net = lk.Network(
        [lk.Gaussian("x", 0, 1e6), *(lk.Gaussian(f"y{i}", 0, 1e-3, weights={"x": 1}) for i in range(2000))]
    )
    x = net.query("x", {f"y{i}": y for i, y in enumerate(readings)})
    assert (x.mean, x.std) == approx((readings.mean(), 1e-3 / 2000**0.5), rel=1e-9)


def by_fractions(nodes, evidence, row=0):
    """Return ln p(e), and the means and the covariances given e. A finding that is already certain counts as 1."""

    def of(numbers):
        return Fraction(float(numbers.ravel()[row % numbers.size]))

    place, n = {node.name: i for i, node in enumerate(nodes)}, len(nodes)
    mean, cov, total = np.zeros(n, object), np.zeros((n, n), object), 0.0
    for i, node in enumerate(nodes):
        weights = [(place[name], of(weight)) for name, weight in node.weights.items()]
        mean[i] = of(node.mean) + sum(w * mean[j] for j, w in weights)
        cov[i] = cov[:, i] = sum((w * cov[j] for j, w in weights), np.zeros(n, object))
        cov[i, i] = of(node.variance) + sum(w * cov[i, j] for j, w in weights)
    for i in sorted(map(place.get, evidence)):
        miss = Fraction(evidence[nodes[i].name]) - mean[i]
        if cov[i, i]:
            total -= (miss**2 / cov[i, i] + math.log(math.tau * cov[i, i])) / 2
            mean, cov = mean + cov[i] * miss / cov[i, i], cov - np.outer(cov[i], cov[i] / cov[i, i])
        elif miss:
            return -math.inf, None, None
    return total, mean.astype(float), cov.astype(float)


def random_nodes(rng, stds, n=12, parents=(), rows=()):
    nodes = []
    for i in range(n):
        weights = {f"x{j}": rng.choice([-2, -0.75, 0.5, 1, 1.25], rows) for j in range(i) if rng.random() < 2 / i}
        nodes.append(lk.Gaussian(f"x{i}", rng.integers(-3, 4, rows), rng.choice(stds, rows), parents, weights=weights))
    return nodes


def case_of(nodes, rng):
    """Its numbers are exact as floats."""
    values = {}
    for node in nodes:
        noise = float(node.variance.ravel()[0] ** 0.5) * int(rng.integers(-2, 3))
        values[node.name] = (
            node.mean.ravel()[0] + noise + sum(w.ravel()[0] * values[u] for u, w in node.weights.items())
        )
    return {name: float(x) for name, x in values.items() if rng.random() < 0.45}


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("stds", [(0.5, 1, 2), (0, 0, 1), (2.0**-10, 1, 2.0**20)], ids=["plain", "certain", "stiff"])
def test_random_networks(stds, split, request, seeds=range(6)):
    if split:
        request.getfixturevalue("tiny_fronts")
    for rng in map(np.random.default_rng, seeds):
        nodes = random_nodes(rng, stds)
        net, evidence = lk.Network(nodes), case_of(nodes, rng)
        (total, mean, cov), marginals = by_fractions(nodes, evidence), net.marginals(evidence)
        spread, digits = np.sqrt(cov.diagonal()), 1e-5 if max(stds) > 2 else 1e-10
        assert [own.std for own in marginals.values()] == approx(spread, rel=digits, abs=0)
        assert (np.abs([own.mean for own in marginals.values()] - mean) <= digits * spread + 1e-11).all()
        if all(stds):
            assert net.log_evidence(evidence) == approx(total, abs=digits)
        for name in evidence if not all(stds) else ():
            moved = evidence | {name: evidence[name] + 0.25}
            assert (net.log_evidence(moved) > -math.inf) == (by_fractions(nodes, moved)[0] > -math.inf)


@pytest.mark.parametrize("seed", range(6))
def test_switches_of_weights_and_of_noise(seed, tiny_fronts):
    rng = np.random.default_rng(seed)
    nodes = random_nodes(rng, (0.5, 1, 2), 10, ["S"], 2)
    nodes[3] = lk.Gaussian("x3", 0, [0, 1], ["S"], weights={"x2": [1, 0], "x0": 1})
    nodes.append(lk.Gaussian("last", 0, [0, 1], ["S"], weights={"x9": 1, "x5": 1}))
    net, evidence = lk.Network([binary("S", [0.5]), *nodes]), {"x4": 1.0, "x6": -1.0, "x7": 0.5, "last": 2.0}
    totals, means, _ = zip(*(by_fractions(nodes, evidence, row) for row in (0, 1)), strict=True)
    marginals = net.marginals(evidence)
    assert net.log_evidence(evidence) == approx(special.logsumexp(totals) + math.log(0.5))
    assert [marginals[node.name].mean for node in nodes] == approx(special.softmax(totals) @ means)


@pytest.mark.parametrize("seed", range(4))
def test_joint_posteriors(seed, tiny_fronts):
    rng = np.random.default_rng(seed)
    nodes, asked = random_nodes(rng, (0.5, 1, 2), 10, ["S"], 2), [9, 0, 4, 5, 2]
    net, evidence = lk.Network([binary("S", [0.5]), *nodes]), {"x4": 1.0, "x6": -1.0}
    totals, means, covs = map(np.array, zip(*(by_fractions(nodes, evidence, row) for row in (0, 1)), strict=True))
    joint, p, means = net.query([f"x{i}" for i in asked], evidence), special.softmax(totals), means[:, asked]
    for own, state, *right in zip(joint.components, ("yes", "no"), p, means, covs[:, asked][:, :, asked], strict=True):
        assert own.states == {"S": state} and own.probability == approx(right[0])
        assert own.mean == approx(right[1]) and own.covariance == approx(right[2])
    second = sum(own.probability * (own.covariance + np.outer(own.mean, own.mean)) for own in joint.components)
    assert joint.mean == approx(p @ means) and joint.covariance == approx(second - np.outer(p @ means, p @ means))


def test_a_grid():
    side, names = 18, [f"g{i}" for i in range(18 * 18)]
    links = np.eye(side**2, k=-side) * 0.5 + np.eye(side**2, k=-1) * 0.4 * (np.arange(side**2) % side > 0)[:, None]
    weights = [{names[j]: row[j] for j in np.flatnonzero(row)} for row in links]
    net = lk.Network([lk.Gaussian(name, 0, 1, weights=own) for name, own in zip(names, weights, strict=True)])
    spread, seen = np.linalg.inv(np.eye(side**2) - links), np.arange(3, side**2, 7)
    cov, evidence = spread @ spread.T, {names[i]: math.sin(i) for i in seen}
    gain, marginals = np.linalg.solve(cov[np.ix_(seen, seen)], cov[seen]).T, net.marginals(evidence)
    assert [own.mean for own in marginals.values()] == approx(gain @ np.sin(seen))
    assert [own.std**2 for own in marginals.values()] == approx((cov - gain @ cov[seen]).diagonal())


@pytest.mark.parametrize(("count", "stds", "limit"), [(14, 1, 10e6), (12, [1, 1 + 1e-12], 3e6), (18, 1, 120e6)])
def test_many_discrete_parents_stay_within_the_memory(count, stds, limit):
    nodes = [binary(f"D{i}", [0.5]) for i in range(count)]
    nodes += [
        lk.Gaussian(f"X{i}", [1, 0], stds, [f"D{i}"], weights={f"X{i - 1}": 1} if i else {}) for i in range(count)
    ]
    net, heads = lk.Network(nodes), np.arange(count + 1)
    weights = stats.binom(count, 0.5).pmf(heads) * stats.norm(heads, count**0.5).pdf(10)
    tracemalloc.start()
    marginals = net.marginals({f"X{count - 1}": 10}, max_memory=limit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        marginals.exact and marginals["D0"]["yes"] == approx(weights @ heads / count / weights.sum()) and peak < limit
    )
    with pytest.raises(lk.TooLarge, match="max_memory"):
        net.query("X3", {f"X{count - 1}": 10}, max_memory=limit / 10, method="elimination")
