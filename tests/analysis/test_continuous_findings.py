"""Explanations, next tests and sensitivities given continuous findings, against closed forms and quadrature."""

import json
import math
import pickle
from itertools import pairwise

import numpy as np
import pytest
from networks import YES_NO, binary
from pytest import approx
from scipy import integrate, stats

import likeliest as lk
from likeliest.analysis import surprise

CALLS = {"JohnCalls": "true", "MaryCalls": "true"}
GRID = np.linspace(-30, 40, 14_001)


def plant(seed=0):
    """Two causes of a hidden level with two sensors, a gauge of its own, and discrete signs."""
    rng = np.random.default_rng(seed)
    return lk.Network(
        [
            binary("fault", [0.3]),
            binary("load", [0.6, 0.3], "fault"),
            lk.Gaussian("level", rng.normal(0, 2, (2, 2)), rng.uniform(0.5, 2, (2, 2)), ["fault", "load"]),
            lk.Gaussian("left", 0, 0.7, weights={"level": 1}, bins=[-math.inf, 0, 1, math.inf]),
            lk.Gaussian("right", [1, 0], 1, ["load"], weights={"level": -0.5}),
            lk.Gaussian("gauge", [2, 0], [2, 1], ["fault"]),
            lk.Discrete("lamp", YES_NO, [[p, 1 - p] for p in (0, 0.1, 0.5, 0.3, 1, 0.6)], ["left", "fault"]),
            lk.NoisyOr("horn", YES_NO, {"fault": 0.7, "load": 0.2}, 0.05),
        ]
    )


def heavy_tails(level):
    return stats.t(3, level, 1)


def hidden_level(prior=0.2, alarm=(0.0, 0.3, 0.9), horn=(0.6, 0.3, 0.1)):
    """Nothing about it is exact: a level is read with heavy tails, and sets off an alarm and a horn by its bins."""
    return lk.Network(
        [
            binary("fault", [prior]),
            lk.Gaussian(
                "level", [3, 0], [2, 1], ["fault"], bins=[-math.inf, 1, 3, math.inf], states=["lo", "mid", "hi"]
            ),
            lk.Continuous("reading", heavy_tails, ["level"]),
            binary("alarm", alarm, "level"),
            lk.NoisyOr("horn", YES_NO, {"fault": horn[0], "level": {"hi": horn[1]}}, horn[2]),
        ]
    )


def by_level(prior=0.2, alarm=(0.0, 0.3, 0.9), horn=(0.6, 0.3, 0.1), *, findings):
    """Return P(fault, level, findings) in `hidden_level`, at the midpoints of the grid."""
    x = GRID[1:] - 0.0025
    joint = np.array([prior * stats.norm.pdf(x, 3, 2), (1 - prior) * stats.norm.pdf(x)]) * 0.005
    if "reading" in findings:
        joint *= stats.t.pdf(findings["reading"], 3, x, 1)
    if "alarm" in findings:
        joint *= np.take(alarm, np.digitize(x, [1, 3]))
    if "horn" in findings:
        joint *= 1 - np.array([[1 - horn[0]], [1]]) * (1 - horn[1] * (x >= 3)) * (1 - horn[2])
    return joint


def bits(joint):
    joint = joint / joint.sum()
    return stats.entropy(joint.ravel(), np.outer(joint.sum(axis=1), joint.sum(axis=0)).ravel(), base=2)


def bits_by_quad(prior, densities, points):
    def term(x):
        own = np.array([density(x) for density in densities])
        return prior @ (own * np.log2(np.where(own > 0, own / (prior @ own or 1), 1)))

    return sum(integrate.quad(term, a, b, epsabs=1e-14)[0] for a, b in pairwise(points))


def normal(mean, std):
    return lambda x: math.exp(-0.5 * ((x - mean) / std) ** 2) / std / math.sqrt(math.tau)


def test_an_unobserved_gaussian_child_changes_nothing_else():
    plain = lk.example("burglary")
    net = lk.Network([*plain.nodes, lk.Gaussian("Noise", [80, 30], 10, ["Alarm"])])
    for ask in (
        lambda net: net.plan("query", CALLS, "Burglary"),
        lambda net: net.query("Burglary", CALLS, order=["Alarm", "Earthquake"]).to_dict(),
        lambda net: str(net.query("Burglary", CALLS, trace=True).trace),
        lambda net: net.explain("Burglary", CALLS).to_dict(),
        lambda net: [t.to_dict() for t in net.next_tests("Burglary", CALLS) if t.variable != "Noise"],
        lambda net: net.sensitivity("Burglary", "true", CALLS).to_dict(),
    ):
        assert ask(net) == ask(plain)
    tests = {test.variable: test.value for test in net.next_tests("Burglary", CALLS)}
    assert 0.95 * tests["Alarm"] < tests["Noise"] < tests["Alarm"]


@pytest.mark.parametrize("seed", range(2))
def test_explanations_against_asking_again(seed):
    net, targets = plant(seed), ["fault", "load"][: 1 + seed % 2]
    case = net.sample(1, rng=seed)
    evidence = {name: case[name][0] for name in ("left", "right", "gauge", "horn")}
    why = net.explain(targets, evidence, time_limit=0)
    states, p = tuple(why.diagnosis.values()), net.query(targets, evidence).table.max()
    assert why.exact and why.probability == approx(p) and why.diagnosis == net.map(targets, evidence).assignment

    def leads(names):
        return net.map(targets, {name: evidence[name] for name in names}).assignment == why.diagnosis

    for reason in why.findings:
        rest = {name: finding for name, finding in evidence.items() if name != reason.variable}
        q = net.query(targets, rest)[states]
        assert (reason.probability_without, reason.weight) == approx((q, math.log(p / (1 - p) / q * (1 - q))))
        assert (reason.variable in why.pivotal) != leads(rest)
    assert leads(why.sufficient) and not any(leads(set(why.sufficient) - {name}) for name in why.sufficient)


def test_a_weight_beyond_the_range_of_a_float():
    net = lk.Network([binary("fault", [1e-8]), lk.Gaussian("x", [100, 0], 1, ["fault"])])
    why = net.explain("fault", {"x": 99})
    assert why.findings[0].weight == approx((99**2 - 1) / 2) and why.surprising == why.pivotal == ("x",)


@pytest.mark.parametrize("x", [0.3, -2.5, 5, 10, 14.5, 19, 29])
def test_the_rarity_of_a_number_counts_valleys_as_well_as_tails(x):
    net = lk.Network([binary("fault", [0.3]), lk.Gaussian("x", [20, 0], [2, 1], ["fault"])])
    grid = np.linspace(-15, 45, 600_001)
    density = 0.3 * np.exp(-((grid - 20) ** 2) / 8) / 2 + 0.7 * np.exp(-(grid**2) / 2)
    expected = density[density <= np.interp(x, grid, density)].sum() / density.sum()
    reason = net.explain("fault", {"x": x}).findings[0]
    assert reason.rarity == reason.p_value == approx(expected, rel=2e-3) and reason.surprising == (expected < 0.05)


def test_a_sensor_that_disagrees_with_its_twin_is_surprising(monkeypatch):
    monkeypatch.setattr(surprise, "MOST_LOWERINGS", 600)
    sensors = [lk.Gaussian(name, 0, 0.1, weights={"level": 1}) for name in "ab"]
    net = lk.Network([binary("fault", [0.5]), lk.Gaussian("level", 0, 5), *sensors])
    std = math.sqrt(25.01 - 25**2 / 25.01)
    why = net.explain("fault", {"a": 0, "b": 0.5})
    assert set(why.surprising) == {"a", "b"} and why.findings[1].rarity == approx(2 * stats.norm.sf(0.5 / std))
    assert "b=0.5 is surprising: given the other findings, 0.0406% of values are as unusual." in why.sentences
    assert not net.explain("fault", {"a": 3, "b": 3.1}).surprising
    # The two are rare together, so the cases show a rarity of 3% to be as surprising as one test's would be.
    close = net.explain("fault", {"a": 0, "b": 0.307})
    assert close.cases and 2 * close.findings[1].rarity > 0.05 and close.p_value == approx(0.03, abs=0.018)


def test_rarities_are_uniform_over_the_models_own_cases():
    net = plant()
    drawn = net.sample(40, rng=0)
    cases = ({name: drawn[name][i] for name in ("left", "right")} for i in range(40))
    rarities = [
        [r.rarity for r in net.explain("fault", e, time_limit=0).findings if r.variable == "left"] for e in cases
    ]
    assert stats.kstest(np.ravel(rarities), "uniform").pvalue > 0.01


def test_an_interval_is_weighed_and_tested():
    net = lk.Network([binary("fault", [0.01]), lk.Gaussian("x", [4, 0], 1, ["fault"])])
    inside = np.diff(stats.norm.cdf([[3, 3], [5, 5]], [4, 0]), axis=0)[0]
    (reason,) = net.explain("fault", {"x": (3, 5)}).findings
    assert abs(reason.weight - math.log(inside[0] / inside[1])) <= 4 * reason.standard_error + 1e-9
    assert reason.rarity == approx(2 * stats.norm.sf(3, [4, 0]) @ [0.01, 0.99]) and reason.surprising


def test_an_estimated_explanation_gives_its_errors():
    evidence = {"reading": 1.5, "alarm": "yes"}
    why = hidden_level().explain("fault", evidence)

    def log_odds(findings):
        return math.log(
            np.divide(*by_level(findings=findings).sum(axis=1)[:: 1 if "yes" in why.diagnosis.values() else -1])
        )

    assert not why.exact and 0 < why.standard_error < 0.005 and str(why.sampling) in str(why)
    assert why.probability == approx(1 / (1 + math.exp(-log_odds(evidence))), abs=4 * why.standard_error + 1e-6)
    for reason in why.findings:
        weight = log_odds(evidence) - log_odds({k: x for k, x in evidence.items() if k != reason.variable})
        assert 0 < reason.standard_error < 0.05 and reason.weight == approx(
            weight, abs=4 * reason.standard_error + 1e-5
        )
    level, rarity = by_level(findings={"alarm": "yes"}).sum(axis=0), {str(r): r.rarity for r in why.findings}
    assert rarity["reading=1.5"] == approx(2 * level @ stats.t.cdf(1.5, 3, GRID[1:] - 0.0025) / level.sum(), rel=0.1)
    assert json.loads(why.to_json())["sampling"]["seed"] == 0 and "standard_error" in why.to_frame()


@pytest.mark.parametrize(
    ("prior", "means", "stds"),
    [
        ([0.3, 0.7], [1, 0], [1, 1]),
        ([1e-8, 1 - 1e-8], [6, 0], [1, 1]),
        ([0.5, 0.5], [0, 0], [1e-3, 10]),
        ([0.2, 0.3, 0.5], [1e6, 1e6 + 1, -5], [1, 2, 1e-4]),
    ],
)
def test_the_information_in_a_gaussian_sensor_against_quadrature(prior, means, stds):
    net = lk.Network([lk.Discrete("cause", range(len(prior)), prior), lk.Gaussian("x", means, stds, ["cause"])])
    points = np.unique(np.array(means) + np.outer([-12, -4, 0, 4, 12], stds))
    tests = net.next_tests("cause")
    expected = bits_by_quad(np.array(prior), [*map(normal, means, stds)], points)
    assert tests.exact and not tests.left_out and tests[0].value == approx(expected, rel=1e-7)
    for outcome in tests[0].outcomes:
        low, high = (float(end or sign + "inf") for end, sign in zip(outcome.state.split(".."), "-+", strict=True))
        joint = prior * (stats.norm.sf(low, means, stds) - stats.norm.sf(high, means, stds))
        assert outcome.probability == approx(joint.sum(), rel=1e-6) and outcome.best == {"cause": str(joint.argmax())}
        assert outcome.leading_probability == approx(joint[np.argmax(prior)] / joint.sum(), abs=1e-6)
    assert sum(outcome.probability for outcome in tests[0].outcomes) == approx(1)


def test_next_tests_given_continuous_findings():
    net, evidence = plant(1), {"left": 0.4}
    tests = net.next_tests("fault", evidence, costs={"gauge": 2})
    values, prior = {test.variable: test.value for test in tests}, net.query("fault", evidence).table
    assert tests.exact and set(values) == {"load", "level", "right", "gauge", "lamp", "horn"}
    for name in ("load", "lamp", "horn"):
        assert values[name] == approx(bits(net.query(["fault", name], evidence).table))
    assert values["gauge"] == approx(bits_by_quad(prior, [normal(2, 2), normal(0, 1)], [-30, 0, 30]))
    # By Bayes' rule, a sensor's density given each state follows from the evidence with and without its reading.
    grid = np.linspace(-9, 9, 61)
    joint = [
        net.query("fault", own).table * math.exp(net.log_evidence(own))
        for own in (evidence | {"right": x} for x in grid)
    ]
    assert values["right"] == approx(bits(np.transpose(joint)), rel=1e-6)
    assert pickle.loads(pickle.dumps(tests))[0].outcomes == tests[0].outcomes


def test_a_number_with_no_noise_tells_what_its_values_do():
    net = lk.Network([lk.Discrete("c", list("abc"), [0.5, 0.25, 0.25]), lk.Gaussian("x", [1, 2, 2], 0, ["c"])])
    (test,) = net.next_tests("c")
    assert test.value == approx(1) and [outcome.state for outcome in test.outcomes] == ["1", "2"]
    mixed = lk.Network([binary("c", [0.5]), lk.Gaussian("x", 0, [0, 1], ["c"])])
    assert mixed.next_tests("c")[0].value == approx(1)


@pytest.mark.parametrize(("noisy", "most_error"), [(True, 0.05), (False, 0.002)])
def test_estimated_next_tests_give_their_errors(noisy, most_error):
    net = hidden_level()
    net = (
        net
        if noisy
        else lk.Network([*net.nodes[:-1], lk.Discrete("horn", YES_NO, net["horn"].table, ["fault", "level"])])
    )
    tests = net.next_tests("fault", {"horn": "yes"}, observable=["alarm", "level"], rng=0)
    joint = by_level(findings={"horn": "yes"})
    rings = by_level(findings={"horn": "yes", "alarm": "yes"}).sum(axis=1)
    expected = {"level": bits(joint), "alarm": bits(np.array([rings, joint.sum(axis=1) - rings]))}
    assert not tests.exact and "ESTIMATED" in str(tests) and json.loads(tests.to_json())["sampling"]["seed"] == 0
    for test in tests:
        assert 0 < test.standard_error < most_error and test.value == approx(
            expected[test.variable], abs=4 * test.standard_error + 1e-6
        )


@pytest.mark.parametrize("prior", [0.3, 1e-6])
def test_the_information_in_a_lognormal_sensor_against_quadrature(prior):
    net = lk.Network([binary("fault", [prior]), lk.Equation("x", 'Lognormal(2 * (fault = "yes"), 0.5)')])
    (test,) = net.next_tests("fault")
    # Taking its logarithm loses nothing.
    expected = bits_by_quad(np.array([prior, 1 - prior]), [normal(2, 0.5), normal(0, 0.5)], [-6, 0, 2, 8])
    assert abs(test.value - expected) < test.standard_error < 0.01 * expected


def test_a_rare_cause_keeps_its_digits_in_an_estimate():
    level = lk.Gaussian("level", 0, [100, 1], ["fault"])
    net = lk.Network([binary("fault", [1e-12]), level, lk.Equation("reading", "Normal(level, 0.1) + Uniform(0, 1e-9)")])
    (reason,) = net.explain("fault", {"reading": 0.5}).findings
    expected = np.diff(stats.norm.logpdf(0.5, 0, np.hypot([100, 1], 0.1)))[0]
    assert reason.weight == approx(expected, abs=4 * reason.standard_error + 1e-6) and 0 < reason.standard_error < 0.05


def test_an_estimate_does_not_call_impossible_what_it_did_not_find():
    shifted = lk.Equation("x", 'Uniform(0, 1) + 2 * (fault = "yes")')
    net = lk.Network([binary("fault", [0.5]), shifted, lk.Equation("y", "Uniform(x, x + 0.5)")])
    why = net.explain("fault", {"y": 2.7})
    assert why.probability == approx(1) and why.findings[0].weight == math.inf and "nan" not in str(why)
    assert ("No other is possible." in why.sentences) == (why.standard_error == 0)


def test_a_count_is_ranked_by_its_whole_numbers():
    calls = lk.Continuous("calls", lambda fault: stats.poisson(5 if fault == "yes" else 1), ["fault"])
    (test,) = lk.Network([binary("fault", [0.4]), calls]).next_tests("fault", rng=0)
    expected = bits(np.array([[0.4], [0.6]]) * stats.poisson.pmf(np.arange(40), [[5], [1]]))
    assert test.value == approx(expected, abs=4 * test.standard_error + 1e-6) and test.standard_error < 0.02
    assert [(outcome.state, outcome.best["fault"]) for outcome in test.outcomes] == [("..2", "no"), ("3..", "yes")]


def test_a_candidate_out_of_reach_is_left_out_unless_it_is_named():
    net = lk.Network([binary("c", [0.5]), binary("d", [0.9, 0.2], "c"), lk.Gaussian("x", [0, 9], 1, ["c"])])
    tests = net.next_tests("c", max_memory="50kB")
    assert [test.variable for test in tests] == ["d"] and "out of reach: x." in str(tests)
    with pytest.raises(lk.TooLarge, match="max_memory"):
        net.next_tests("c", observable="x", max_memory="50kB")


def with_entry(net, parameter, value):
    node = net[parameter.variable]
    pair = [value, 1 - value][:: 1 if parameter.state == "yes" else -1]
    if isinstance(node, lk.NoisyMax):
        causes = node.causes | dict.fromkeys(parameter.given, pair[0])
        new = lk.NoisyOr(node.name, YES_NO, causes, node.leak[0] if parameter.given else pair[0])
    else:
        table = node.table.copy()
        table[tuple(net[name].indices[state] for name, state in parameter.given.items())] = pair
        new = lk.Discrete(node.name, YES_NO, table, node.parents)
    return lk.Network([new if other is node else other for other in net.nodes])


@pytest.mark.parametrize(("left", "lamp"), [(-1, "yes"), (0.5, "yes"), (2, "no"), (2, {"yes": 3, "no": 1})])
def test_derivatives_against_finite_differences(left, lamp):
    net, evidence = plant(2), {"left": left, "right": 0.3, "lamp": lamp, "horn": "yes"}
    result = net.sensitivity("load", "yes", evidence, change=0.2)
    assert (
        result.exact and result.value == approx(net.query("load", evidence)["yes"]) and result.derivatives("lamp").any()
    )
    for parameter in result:
        step = -1e-8 if parameter.value > 0.5 else 1e-8
        moved = with_entry(net, parameter, parameter.value + step).query("load", evidence)["yes"]
        assert parameter.derivative == approx((moved - result.value) / step, abs=1e-6, rel=1e-5)
    for parameter in result.leading(4):
        ends = np.clip([parameter.value - 0.2, parameter.value + 0.2], 1e-12, 1 - 1e-12)
        answers = [with_entry(net, parameter, end).query("load", evidence)["yes"] for end in ends]
        assert parameter.range == approx(sorted(answers), abs=1e-8)
    assert result.unranked == ("level", "left", "right") and "not the means, stds" in str(result)


def test_estimated_derivatives_against_quadrature():
    evidence, start = {"reading": 1.0, "alarm": "yes", "horn": "yes"}, np.array([0.2, 0, 0.3, 0.9, 0.6, 0.3, 0.1])

    def posterior(own):
        joint = by_level(own[0], own[1:4], own[4:], findings=evidence).sum(axis=1)
        return joint[0] / joint.sum()

    result = hidden_level().sensitivity("fault", "yes", evidence, rng=0)
    found = {str(parameter): parameter for parameter in pickle.loads(pickle.dumps(result))}
    names = ["P(fault=yes)", *(f"P(alarm=yes | level={state})" for state in ("lo", "mid", "hi"))]
    names += ["effect of fault=yes on horn=yes", "effect of level=hi on horn=yes", "leak of horn=yes"]
    assert not result.exact and result.value == approx(posterior(start), abs=4 * result.standard_error + 1e-6)
    for name, step in zip(names, 1e-7 * np.eye(7), strict=True):
        slope, parameter = (posterior(start + step) - posterior(start)) / 1e-7, found[name]
        assert parameter.derivative == approx(slope, abs=4 * parameter.standard_error + 1e-5)
        assert 0 < parameter.standard_error < 0.01 + 0.1 * abs(slope)
    assert "ESTIMATED" in str(result) and "standard_error" in result.to_frame()


def test_a_part_with_no_exact_answer_spoils_no_other():
    apart = [lk.Equation("wear", "Lognormal(0, 1)"), lk.Logit("squeak", YES_NO, 0, weights={"wear": 1})]
    net, evidence = lk.Network([*plant().nodes, *apart]), {"gauge": 1.0, "horn": "yes"}
    more = evidence | {"squeak": "yes"}
    result = net.sensitivity("fault", "yes", more)
    assert result.exact and result.derivatives("load") == approx(
        plant().sensitivity("fault", "yes", evidence).derivatives("load")
    )
    why = net.explain("fault", more)
    assert why.exact and {r.variable: r.weight for r in why.findings}["squeak"] == 0
    assert net.next_tests("fault", more, observable=["load", "left"]).exact


def test_impossible_findings_are_named():
    net, evidence = plant(), {"left": -1, "fault": "yes", "lamp": "yes"}
    for call in (net.explain, net.next_tests, lambda name, e: net.sensitivity(name, "yes", e)):
        with pytest.raises(lk.ImpossibleEvidence, match="lamp"):
            call("load", evidence)
