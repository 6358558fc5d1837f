"""Quadrature and sequential Monte Carlo, held to closed forms and to the references of generated hard models."""

import math
import tracemalloc

import numpy as np
import pytest
from hard_models import hard_model
from networks import binary
from pytest import approx
from risk_models import risk_model
from scipy import integrate, special, stats

import likeliest as lk
from likeliest.infer.methods.integration import monte_carlo

METHODS = ["quadrature", "sequential_monte_carlo"]
either = pytest.mark.parametrize("method", METHODS)


def assert_mean(posterior, mean, std=None):
    assert abs(posterior.mean - mean) <= 4 * posterior.standard_error + 1e-12 * abs(mean)
    assert posterior.standard_error <= 0.02 * posterior.std
    assert std is None or posterior.std == approx(std, rel=0.05)


def assert_yes(posterior, p):
    assert abs(posterior["yes"] - p) <= 4 * posterior.standard_error["yes"] < 0.02


def exceeds(name, parent, limit):
    return lk.Categorical(name, ["yes", "no"], lambda x: [1.0 * (x > limit), 1.0 * (x <= limit)], [parent])


@pytest.mark.parametrize("seed", range(11))
def test_hard_models(seed):
    model = hard_model(seed)
    for question in model.questions[1 - seed % 2 :: 2]:
        assert question.grade(*question.ask(model.net, model.findings, rng=seed)[:2]) == "good"


@pytest.mark.parametrize("seed", [319, 321, 442])
def test_a_loss_in_a_sliver_beside_what_the_findings_rule_out(seed):
    model = hard_model(seed)
    loss = model.questions[-1]
    assert loss.grade(*loss.ask(model.net, model.findings, method="sequential_monte_carlo", rng=0)[:2]) == "good"


def test_a_project_with_over_twenty_numbers_agrees_with_numpyro():
    net, findings, questions = risk_model("project")
    marginals = net.marginals(findings, [own.variable for own in questions], rng=0)
    for own in questions:
        posterior = marginals[own.variable]
        answer, error = (
            (posterior[own.state], posterior.standard_error[own.state])
            if own.state
            else (posterior.mean, posterior.standard_error)
        )
        assert abs(answer - own.right) < 4 * math.hypot(error, own.error) and error < 0.02 * own.std


@either
def test_a_number_may_be_observed_of_a_sum_or_a_product(method):
    """Gammas with one scale add up to a gamma, of which each is a beta share. Lognormals multiply as normals add."""
    parts = [lk.Continuous("a", stats.gamma(2)), lk.Continuous("b", stats.gamma(3))]
    net = lk.Network([*parts, lk.Equation("sum", "a + b"), lk.Equation("cost", "10 - 2 * sum")])
    marginals = net.marginals({"cost": -70}, method=method, rng=0)
    assert_mean(marginals["a"], 16, 8)
    assert_mean(marginals["b"], 24, 8)
    total = net.log_evidence({"cost": -70}, method=method, rng=0)
    assert abs(total - stats.gamma(5, scale=2).logpdf(80)) < 4 * total.standard_error
    net = lk.Network([*(lk.Equation(name, "Lognormal(0, 1)") for name in "ab"), lk.Equation("product", "a * b")])
    assert_mean(net.query("a", {"product": math.e**4}, method=method, rng=0), math.exp(2.25))


@either
def test_a_rare_probability_keeps_its_digits(method):
    net = lk.Network([lk.Equation("x", "Lognormal(0, 1)"), exceeds("far", "x", math.exp(6))])
    far = net.query("far", method=method, rng=0)
    assert_yes(far, stats.norm.sf(6))
    assert far.standard_error["yes"] < far["yes"] / 10


@either
def test_moments_that_do_not_exist_are_not_given_as_numbers(method):
    laws = {"cauchy": stats.cauchy(), "no std": stats.pareto(1.5), "usual": stats.t(4, 1)}
    marginals = lk.Network([lk.Continuous(*own) for own in laws.items()]).marginals(method=method, rng=0)
    assert marginals["cauchy"].standard_error == marginals["no std"].std == math.inf
    assert abs(marginals["no std"].mean - 3) < 4 * marginals["no std"].standard_error < 0.5
    assert marginals["cauchy"].quantile(0.75) == approx(1, rel=0.05)
    assert_mean(marginals["usual"], 1, 2**0.5)


@either
def test_a_number_that_is_sometimes_plain_or_a_count(method):
    seen = lk.Continuous("y", lambda x: stats.t(3, x), ["x"])
    between = integrate.quad(lambda x: stats.norm.pdf(x) * stats.t(3, x).pdf(2), -12, 12)[0]
    counts = np.arange(40)
    for law, likelihood in [
        (stats.norm(1, 0), stats.t(3, 1).pdf(2)),
        (stats.poisson(2), stats.poisson(2).pmf(counts) @ stats.t(3, counts).pdf(2)),
    ]:
        x = lk.Continuous("x", lambda d, law=law: law if d == "yes" else stats.norm(), ["d"])
        posterior = lk.Network([binary("d", [0.5]), x, seen]).query("d", {"y": 2}, method=method, rng=0)
        assert_yes(posterior, likelihood / (likelihood + between))
    with pytest.raises(lk.QueryError, match="as an interval"):
        lk.Network([binary("d", [0.5]), x]).query("d", {"x": 2}, method=method)


@either
def test_a_definition_that_fails_only_in_a_rare_state_or_given_the_findings(method):
    rare = lk.Network([binary("d", [1e-9]), lk.Equation("x", 'Ln(If(d = "yes", -1, 1) * Lognormal(0, 1))')])
    pulled = lk.Network(
        [lk.Gaussian("x", 10, 1), lk.Gaussian("y", 0, 0.1, weights={"x": 1}), lk.Equation("z", "Ln(x)")]
    )
    for net, target, findings in ((rare, "x", {}), (pulled, "z", {"y": 0})):
        with pytest.raises(lk.ModelError if target == "x" else (lk.ModelError, lk.TooLarge), match="NaN"):
            net.query(target, findings, method=method, rng=0)


def test_a_narrow_window_in_a_function_is_found():
    window = lk.Categorical(
        "hit", ["yes", "no"], lambda x: [p := np.where(abs(x - 1.5) < 0.01, 0.9, 1e-6), 1 - p], ["x"]
    )
    net = lk.Network([lk.Equation("w", "Uniform(-1, 1)"), lk.Gaussian("x", 0, 1, weights={"w": 1}), window])
    inside = integrate.quad(lambda x: (stats.norm.cdf(x + 1) - stats.norm.cdf(x - 1)) / 2, 1.49, 1.51)[0]
    total = net.log_evidence({"hit": "yes"})
    assert abs(total - math.log(0.9 * inside + 1e-6 * (1 - inside))) < 4 * total.standard_error < 0.01


def test_a_long_chain_takes_quadrature():
    """Its logs are a Kalman chain, which is exact."""
    findings, logs, skewed = np.sin(np.arange(25) / 3), [], []
    for t in range(25):
        logs += [lk.Gaussian(f"x{t}", 0, 0.5, weights={f"x{t - 1}": 0.9} if t else {})]
        skewed += [lk.Equation(f"x{t}", f"Lognormal({f'0.9 * Ln(x{t - 1})' if t else 0}, 0.5)")]
        logs += [lk.Gaussian(f"y{t}", 0, 0.4, weights={f"x{t}": 1})]
        skewed += [lk.Equation(f"y{t}", f"Normal(Ln(x{t}), 0.4)")]
    findings = {f"y{t}": y for t, y in enumerate(findings)}
    exact, marginals = lk.Network(logs).marginals(findings), lk.Network(skewed).marginals(findings)
    assert marginals.sampling.method == "quadrature"
    for name in ("x0", "x12", "x24"):
        law = stats.lognorm(exact[name].std, scale=math.exp(exact[name].mean))
        assert_mean(marginals[name], law.mean(), law.std())
        assert marginals[name].quantile([0.01, 0.5, 0.99]) == approx(law.ppf([0.01, 0.5, 0.99]), rel=0.01)


def test_a_large_discrete_part_is_summed_around_the_numbers():
    chain = [binary("d0", [0.3]), *(binary(f"d{i}", [0.9, 0.2], f"d{i - 1}") for i in range(1, 30))]
    after = [binary("e0", [0.8, 0.1], "alarm"), *(binary(f"e{i}", [0.7, 0.2], f"e{i - 1}") for i in range(1, 9))]
    level, alarm = lk.Gaussian("x", [1, -1], 1, ["d15"]), lk.Probit("alarm", ["yes", "no"], 0, weights={"x": 1})
    twin = lk.Network([*chain, binary("alarm", special.ndtr(np.array([1, -1]) / 2**0.5), "d15"), *after])
    net, findings = lk.Network([*chain, level, alarm, *after]), {"d29": "no", "e8": {"yes": 3, "no": 1}, "e1": "yes"}
    for method in METHODS:
        marginals, total = (call(findings, method=method, rng=0) for call in (net.marginals, net.log_evidence))
        for name in ("d3", "d15", "alarm", "e5"):
            assert_yes(marginals[name], twin.query(name, findings)["yes"])
        assert abs(total - twin.log_evidence(findings)) < 4 * total.standard_error


def test_hundreds_of_risks_and_the_rare_ones_among_them():
    """The mean hangs on two rare events together, and on a tail of the sum of all."""
    parts = [lk.Gaussian(f"x{i}", 0, 0.1) for i in range(100)] + [
        lk.Equation(f"r{i}", "Bernoulli(0.1) * Uniform(0, 2)") for i in range(100)
    ]
    normal, risks = (" + ".join(f"{stem}{i}" for i in range(100)) for stem in "xr")
    both = lk.Equation("both", 'If(And(a = "yes", b = "yes"), 1e10, 0)')
    total = lk.Equation("total", f"{risks} + both + If(all > 5, 1e9, 0)")
    net = lk.Network(
        [*parts, binary("a", [1e-4]), binary("b", [1e-4]), both, lk.Equation("all", f"Max({normal}, 0)"), total]
    )
    posterior = net.query("total", rng=0)
    assert_mean(posterior, 10 + 100 + 1e9 * stats.norm.sf(5))
    assert posterior.standard_error < 150


def test_chains_agree_with_a_closed_form(monkeypatch):
    """Normal readings with an unknown centre and spread make a funnel, and one of them may be an outlier."""
    monkeypatch.setattr(monte_carlo, "UNEVEN", 2)
    seen, precision = np.array([0.3, -0.2, 0.1, 0.5, 0.2, 2.5]), stats.gamma(3)
    nodes = [binary("stuck", [0.05]), lk.Continuous("p", precision), lk.Equation("m", "Normal(0, 1 / Sqrt(p))")]
    nodes += [lk.Equation(f"y{i}", "Normal(m, 1 / Sqrt(p))") for i in range(5)]
    nodes += [lk.Equation("y5", 'If(stuck = "yes", Normal(0, 5), Normal(m, 1 / Sqrt(p)))')]
    likelihoods = [stats.multivariate_t(np.zeros(n), (np.eye(n) + 1) / 3, df=6).pdf(seen[:n]) for n in (5, 6)]
    odds = 0.05 * stats.norm(0, 5).pdf(seen[5]) * likelihoods[0] / (0.95 * likelihoods[1])
    findings, options = {f"y{i}": y for i, y in enumerate(seen)}, {"method": "sequential_monte_carlo", "rng": 0}
    marginals = lk.Network(nodes).marginals(findings, ["stuck", "m"], tolerance=0.004, **options)
    assert_yes(marginals["stuck"], p := odds / (1 + odds))
    assert_mean(marginals["m"], p * seen[:5].sum() / 6 + (1 - p) * seen.sum() / 7)
    assert marginals.samples % monte_carlo.TRIAL_DRAWS


def test_a_seed_repeats_a_run_at_any_number_of_threads():
    net, options = lk.example("harvest"), {"method": "sequential_monte_carlo", "samples": 40_000, "rng": 3}
    one, two = (net.query("Cost", {"Buys": "true"}, threads=threads, **options) for threads in (1, 2))
    assert one.to_dict() == two.to_dict() and one.samples == 40_000 and "sequential Monte Carlo, seed 3" in one.verdict


@pytest.mark.parametrize("limit", [3e5, 3e6, 3e7])
def test_the_memory_limit_holds(limit):
    model = hard_model(9)
    model.questions[-1].ask(model.net, model.findings, method="sequential_monte_carlo", samples=9000)
    for method in METHODS:
        tracemalloc.start()
        try:
            model.questions[-1].ask(model.net, model.findings, method=method, max_memory=limit, rng=0)
        except lk.TooLarge:
            assert limit < 3e7
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < limit + 1e6


def test_long_work_reports_progress_and_can_be_stopped():
    def stop(share):
        raise KeyboardInterrupt

    for method in METHODS:
        with pytest.raises(KeyboardInterrupt):
            lk.example("harvest").query("Cost", {"Buys": "true"}, method=method, progress=stop)


def terms_of(laws, equation):
    names = [f"a{i}" for i in range(len(laws))]
    return lk.Network([*map(lk.Continuous, names, laws), lk.Equation("all", f"{equation}({', '.join(names)})")])


@pytest.mark.parametrize(
    ("laws", "total", "mean"),
    [
        ([stats.pareto(2.5)] * 5, 1e4, 2000),
        ([stats.pareto(2.5)] * 5, (1e4, 1e4 + 1), 2000.1),
        ([stats.lognorm(1)] * 6, 1000, 1000 / 6),
        ([stats.gamma(0.05), stats.gamma(0.1)], 4, 4 / 3),
    ],
)
def test_any_one_term_may_be_the_cause_of_a_total(laws, total, mean):
    """Like terms have equal shares, and gammas have shares as their shapes are."""
    assert_mean(terms_of(laws, "Sum").query("a0", {"all": total}, rng=0), mean)


def test_a_shared_finding_keeps_its_probability():
    total = terms_of([stats.cauchy()] * 6, "Sum").log_evidence({"all": 500}, rng=0)
    assert abs(total - stats.cauchy(0, 6).logpdf(500)) < 4 * total.standard_error < 0.05


def test_any_one_of_many_may_be_the_largest():
    posterior = terms_of([stats.norm()] * 20, "Max").query("a0", {"all": (6, None)}, rng=0)
    assert_mean(posterior, stats.norm.pdf(6) / stats.norm.sf(6) / 20)


def test_a_loss_when_many_causes_come_together():
    causes, count = [binary(f"d{i}", [0.02]) for i in range(24)], " + ".join(f'(d{i} = "yes")' for i in range(24))
    loss = lk.Network([*causes, lk.Equation("loss", f"If({count} >= 9, 1e10, 0) + Normal(1, 1)")]).query("loss", rng=0)
    assert_mean(loss, 1 + 1e10 * stats.binom.sf(8, 24, 0.02))
    assert loss.std > 1e5


@pytest.mark.parametrize("seed", [204, 272])
def test_a_mean_that_hangs_on_a_long_ridge_or_a_sliver_of_a_term(seed):
    model = hard_model(seed)
    assert model.questions[-1].grade(*model.questions[-1].ask(model.net, model.findings, rng=seed)[:2]) == "good"


@pytest.mark.parametrize(
    ("law", "least", "mean", "std"),
    [(stats.expon(), 1000, 1001, 1), (stats.expon(), 700, 701, 1), (stats.geom(0.5), 5000, 5001, 2**0.5)],
)
def test_a_tail_has_no_memory_however_far_out(law, least, mean, std):
    assert_mean(lk.Network([lk.Continuous("x", law)]).query("x", {"x": (least, None)}), mean, std)


def test_a_rate_of_zero_is_refused():
    with pytest.raises(lk.ModelError, match="given d=no"):
        lk.Network([binary("d", [0.9]), lk.Equation("y", 'Exponential(If(d = "yes", 1, 0))')]).query("y")


def test_four_rare_causes_together_in_a_python_function():
    causes = [lk.Gaussian(name, 0, 1) for name in "abcd"]
    loss = lk.Continuous("loss", lambda *x: stats.norm(1e9 * (np.min(x, axis=0) > 2.3), 1), list("abcd"))
    assert_mean(posterior := lk.Network([*causes, loss]).query("loss", rng=1), 1e9 * stats.norm.sf(2.3) ** 4)
    assert posterior.std == approx(1e9 * stats.norm.sf(2.3) ** 2, rel=0.35)


def test_an_interval_on_a_maximum_is_shared_among_terms_that_can_reach_it():
    laws = [stats.norm(), stats.gamma(2), stats.uniform(), stats.t(3, 1)]
    total = terms_of(laws, "Max").log_evidence({"all": (2, 2.5)}, method="sequential_monte_carlo", rng=0)
    below = np.prod([law.cdf([2, 2.5]) for law in laws], axis=0)
    assert abs(total - math.log(below[1] - below[0])) < 4 * total.standard_error < 0.05
    model = hard_model(980)
    assert model.questions[0].grade(*model.questions[0].ask(model.net, model.findings, rng=980)[:2]) == "good"
