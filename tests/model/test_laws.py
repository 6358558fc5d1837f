"""The distribution of a node given its parents, held to SciPy's and to the node's own draws."""

import math

import numpy as np
import pytest
from networks import binary
from pytest import approx
from scipy import special, stats

import likeliest as lk
from likeliest.model.kinds.laws import has_law, law_of, taken_apart
from likeliest.model.kinds.linear import Given
from likeliest.model.kinds.scipy_laws import of_distribution
from likeliest.model.kinds.tails import FAR_LOG_DENSITIES


def bound(node):
    net = lk.Network([binary("d", [0.5]), lk.Gaussian("x", 2, 0.1), node])
    parents = [net[name] for name in node.parents]
    values = [np.array([1.5, 3.0]) if parent.continuous else np.array([0, 1]) for parent in parents]
    return net[node.name], Given(parents, values, 2)


X = np.array([1.5, 3.0])


@pytest.mark.parametrize(
    ("node", "twin"),
    [
        (lk.Gaussian("y", [0, 1], [1, 2], ["d"], weights={"x": 1}), stats.norm(np.add(X, [0, 1]), [1, 2])),
        (lk.Equation("y", "x + 2 * Lognormal(0, 0.5)"), stats.lognorm(0.5, X, 2)),
        (lk.Equation("y", "Exp(Normal(0, x))"), stats.lognorm(X)),
        (lk.Equation("y", "4 - x * Beta(2, 3)"), stats.beta(3, 2, 4 - X, X)),
        (lk.Equation("y", 'If(d = "yes", Uniform(0, 3), Uniform(1, x))'), stats.uniform([0, 1], [3, 2])),
        (lk.Equation("y", "Poisson(x)"), stats.poisson(X)),
        (lk.Continuous("y", lambda d, x: stats.t(3 + (d == "no"), scale=x), ["d", "x"]), stats.t([3, 4], 0, X)),
        (lk.Continuous("y", stats.gamma(a=0.5, scale=2)), stats.gamma([0.5, 0.5], 0, 2)),
    ],
    ids=range(8),
)
def test_densities_intervals_and_quantiles(node, twin):
    node, given = bound(node)
    law, scores = law_of(node, given), np.array([[-4.0], [0.3], [5.0]])
    assert has_law(node, given.parents)
    assert law.quantile(scores) == approx(twin.ppf(stats.norm.cdf(scores)), rel=1e-6)
    assert np.exp(law.log_between(1.9, 2.9)) == approx(twin.cdf(2.9) - twin.cdf(1.9))
    assert np.exp(law.log_density(2.0)) == approx(twin.pmf(2) if law.countable else twin.pdf(2.0))


def test_far_tails_keep_their_digits():
    normal, count = (law_of(*bound(lk.Continuous("y", own))) for own in (stats.norm(), stats.poisson(2)))
    assert normal.log_between(60, math.inf) == approx([stats.norm.logsf(60)] * 2)
    assert count.log_between(30, 30) == approx([stats.poisson(2).logpmf(30)] * 2)
    far = count.quantile(12.0)[0]
    assert stats.poisson(2).sf(far) <= stats.norm.sf(12) < stats.poisson(2).sf(far - 1)


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("x + 1", 0),
        ("Max(Normal(0, x), 0)", 1),
        ("Uniform(0, 1) + Uniform(0, x)", 1),
        ("Bernoulli(0.5) * Beta(1, x)", 2),
    ],
)
def test_other_distributions_get_nodes_of_their_own(text, hidden):
    node, given = bound(lk.Equation("y", text))
    assert not has_law(node, given.parents) and len(taken_apart(node, given.parents)) == hidden + 1


@pytest.mark.parametrize(
    "law",
    [
        *(stats.laplace(), stats.hypsecant(), stats.foldnorm(2), stats.moyal(), stats.rice(1), stats.pearson3(0.5)),
        *(stats.norminvgauss(2, 1), stats.dlaplace(0.8, 3), stats.planck(0.5), stats.logser(0.6)),
    ],
    ids=lambda law: law.dist.name,
)
def test_a_density_goes_on_where_scipy_rounds_it_to_zero(law):
    near, far = np.array([4.0, 9.0]), of_distribution(law).log_density(np.array([5e3, 5e3 + 1]))
    counts = hasattr(law.dist, "pmf")
    formula = FAR_LOG_DENSITIES[law.dist.name](near, *law.args, *[0] * (counts and len(law.args) == 1))
    assert formula == approx((law.logpmf if counts else law.logpdf)(near))
    assert -math.inf < far[1] < far[0] < -700


@pytest.mark.parametrize(
    ("law", "low", "high", "right"),
    [
        (stats.gamma(2), 800, math.inf, math.log(801) - 800),
        (stats.fisk(3), 1e6, math.inf, -18 * math.log(10)),
        (stats.beta(1, 5000), 0.5, 1, -5000 * math.log(2)),
        (stats.laplace(), -math.inf, -900, -900 - math.log(2)),
        (stats.poisson(1), 200, math.inf, special.logsumexp(stats.poisson(1).logpmf(np.arange(200, 300)))),
        (stats.binom(5000, 0.5), 0, 1, math.log(5001) - 5000 * math.log(2)),
        (stats.zipf(4.5), 1000, math.inf, math.log(special.zeta(4.5, 1000) / special.zeta(4.5))),
        (stats.logistic(), 0, 1e-17, math.log(0.25e-17)),
        (stats.uniform(0.1, 0.6), 0.7, 3, -math.inf),
        (stats.uniform(0.1, 0.6), -1, 0.1, -math.inf),
    ],
)
def test_the_probability_of_a_far_or_narrow_interval(law, low, high, right):
    assert of_distribution(law).log_between(np.array([low]), np.array([high])) == approx([right], abs=1e-8)


@pytest.mark.parametrize(
    "law", [stats.poisson(0.3), stats.poisson(1e4, 5), stats.binom(40, 0.9), stats.zipf(4), stats.nbinom(2, 0.1)]
)
def test_the_quantiles_of_a_count(law):
    scores = np.linspace(-4, 4, 41) + 0.01
    assert (of_distribution(law).quantile(scores) == law.ppf(special.ndtr(scores))).all()


@pytest.mark.parametrize("law", [stats.gamma, stats.norm([0, 1]), stats.multivariate_normal([0, 0])])
def test_what_is_no_distribution_of_one_number(law):
    with pytest.raises(lk.ModelError, match="'x'"):
        lk.Continuous("x", law)


@pytest.mark.parametrize("difference", [-2000, -400, 500, 2000])
def test_a_far_difference_of_two_counts(difference):
    lost = np.arange(5000)
    right = special.logsumexp(stats.poisson(30).logpmf(lost + difference) + stats.poisson(20).logpmf(lost))
    law = of_distribution(stats.skellam(30, 20))
    assert law.log_density(np.array([float(difference)])) == approx([right], abs=1e-8)
