"""Decisions beside continuous nodes, held to closed forms and to sums over fine grids."""

import json
import math
import pickle

import numpy as np
import pandas
import pytest
from click.testing import CliRunner
from networks import YES_NO, binary
from pytest import approx
from scipy.integrate import quad
from scipy.stats import norm, poisson

import likeliest as lk
from likeliest.cli.main import main

GAIN = lk.Utility("Gain", [[100, -40], [0, 0]], ["Drill", "Oil"])
# Where 0.3 × 100 × N(r; 2, 1) = 0.7 × 40 × N(r; 0, 1).
THRESHOLD = 1 + math.log(28 / 30) / 2
BY_THRESHOLD = 30 * norm.sf(THRESHOLD - 2) - 28 * norm.sf(THRESHOLD)
ORDERS = np.array([80, 100, 120])


def oil(*more, reading=None, sees=("R",), prior=0.3):
    reading = reading or lk.Gaussian("R", [2, 0], 1, ["Oil"])
    return lk.Network([binary("Oil", [prior]), reading, lk.Decision("Drill", YES_NO, sees), GAIN, *more])


def paying(utility, parents=(), sees=(), x=None):
    """X is N(1, 2), and S is X with noise of std 1."""
    numbers = [x or lk.Gaussian("X", 1, 2), lk.Gaussian("S", 0, 1, weights={"X": 1})]
    return lk.Network([*numbers, lk.Decision("Go", YES_NO, sees), lk.Utility("U", utility, parents)])


def newsvendor(sees=()):
    profit = lk.Utility("Profit", lambda order, d: 5 * np.minimum(int(order), d) - 3 * int(order), ["Order", "Demand"])
    return lk.Network([lk.Gaussian("Demand", 100, 20), lk.Decision("Order", ORDERS.tolist(), sees), profit])


def above_zero(mean, std):
    """E[max(X, 0)] of a normal."""
    return mean * norm.cdf(mean / std) + std * norm.pdf(mean / std)


def agrees(value, error, truth, useful):
    return abs(value - truth) <= 4 * error + 1e-9 and error < useful


@pytest.mark.parametrize("sees", [(), ("R",)])
def test_a_decision_on_a_measured_value(sees):
    net = oil(sees=sees)
    best = net.decide({"R": 1.5})
    assert (best.exact, best.policy["Drill"].choice, best.standard_error) == (True, "yes", 0)
    assert best.expected_utility == approx(35.334214, abs=1e-6) == net.query("Gain", {"R": 1.5}).mean
    assert net.value_of_information("Oil", {"R": 1.5}) == approx(53.8102 - 35.334214, abs=1e-4)
    slopes = net.sensitivity(evidence={"R": 1.5})
    assert slopes.exact and slopes.derivatives("Oil")[0] == approx(140 * 0.538102 * 0.461898 / 0.21, rel=1e-5)
    answers = net.predict_proba(pandas.DataFrame({"R": [1.5, 0.9, 1.0]}), ["Drill", "Gain"])
    assert list(answers["Drill=yes"]) == [1, 0, 1] and answers["Gain_mean"][0] == approx(35.334214)


def test_through_hidden_gaussians_and_below_a_decision():
    net = oil(
        lk.Gaussian("Seen", 0, 0.8, weights={"R": 1}),
        lk.Gaussian("Flow", [5, 0], 1, ["Drill"], weights={"R": [3, 0]}),
        lk.Utility("Sales", "2 * Flow"),
        lk.WeightedUtility("All", {"Gain": 1, "Sales": 0.5}),
        reading=lk.Gaussian("R", [2, 0], 0.6, ["Oil"]),
        sees=["Seen"],
    )
    p = 0.3 * norm.pdf(-0.5) / (0.3 * norm.pdf(-0.5) + 0.7 * norm.pdf(1.5))
    flow = 5 + 3 * (0.64 * 2 * p + 0.36 * 1.5)
    best, total = net.decide({"Seen": 1.5}), net.query("All", {"Seen": 1.5})
    assert best.exact and best.options["Drill"] == approx({"yes": 140 * p - 40 + flow, "no": 0})
    assert total.exact and total.mean == approx(best.expected_utility)
    assert net.query("Flow", {"Seen": 1.5}).mean == approx(flow)
    with pytest.raises(lk.EvidenceError, match="'Flow' lies downstream"):
        net.decide({"Flow": 1.0})


def test_a_policy_over_a_number():
    best = oil().decide()
    policy = best.policy["Drill"]
    assert policy.thresholds == approx([THRESHOLD], abs=1e-9) and best.expected_utility == approx(
        BY_THRESHOLD, abs=1e-10
    )
    assert not best.exact and 0 < best.standard_error < 1e-9 and "found by a search" in str(best)
    assert (policy[0.9], policy[{"R": 1}], policy.choice) == ("no", "yes", None)
    assert dict(policy) == {"below 0.965504": "no", "0.965504 or more": "yes"}
    assert policy.rules[1].probability == approx(0.3 * norm.sf(THRESHOLD - 2) + 0.7 * norm.sf(THRESHOLD))
    assert policy.options == approx({"yes": 2, "no": 0}) and list(policy.to_frame()["_from"]) == [
        -math.inf,
        approx(THRESHOLD),
    ]
    assert pickle.loads(pickle.dumps(best)) == best and not json.loads(best.to_json())["exact"]
    drawn = oil().sample(200, rng=0)
    assert list(drawn["Drill"] == "yes") == list(drawn["R"] >= THRESHOLD)


@pytest.mark.parametrize("seed", range(8))
def test_mixtures_against_a_fine_grid(seed):
    """A test may be bought, a hint is seen beside its reading, and one cause is rare and costly."""
    rng = np.random.default_rng(seed)
    prior = np.array([rare := 10.0 ** -rng.integers(1, 9), 0.4, 0.6 - rare])
    means, stds, hint = rng.normal(0, 3, (2, 3)), np.exp(rng.normal(0, 0.7, (2, 3))), rng.uniform(0.1, 0.9, 3)
    table, slopes = rng.normal(0, 5, (3, 3)) * [1 / rare, 1, 1], rng.normal(0, 1, 3)
    net = lk.Network(
        [
            lk.Discrete("H", ["a", "b", "c"], prior),
            lk.Decision("Test", YES_NO),
            lk.Gaussian("R", means, stds, ["Test", "H"]),
            lk.Discrete("Hint", YES_NO, np.c_[hint, 1 - hint], ["H"]),
            lk.Decision("Act", [0, 1, 2], ["R", "Hint"]),
            lk.Utility("U", table, ["Act", "H"]),
            lk.Utility("V", lambda act, r: slopes[int(act)] * r, ["Act", "R"]),
        ]
    )
    x, step = np.linspace(-60, 60, 60_001, retstep=True)
    values = []
    for test in range(2):
        density = prior[:, None] * norm.pdf(x, means[test, :, None], stds[test, :, None])
        weights = (own[:, None] * density for own in (hint, 1 - hint))
        values.append(sum((table @ w + np.outer(slopes, x * w.sum(axis=0))).max(axis=0).sum() * step for w in weights))
    best = net.decide()
    assert list(best.options["Test"].values()) == approx(values, abs=2e-5) and best.expected_utility == approx(
        max(values), abs=2e-5
    )
    assert sum(rule.probability * rule.expected_utility for rule in best.policy["Act"].rules) == approx(
        best.expected_utility
    )


@pytest.mark.parametrize(
    "utility", ['If(Go = "yes", X - 2, 0)', lambda go, x: np.where(go == "yes", (2 * x - 4) / 2, 0)]
)
def test_a_linear_utility_and_the_value_of_a_number(utility):
    net = paying(utility, ["Go", "X"])
    best = net.decide({"S": 4})
    assert best.exact and best.options["Go"] == approx({"yes": 1 + 0.8 * 3 - 2, "no": 0})
    assert (profile := net.query("U", {"S": 4})).exact and profile.std == approx(math.sqrt(0.8))
    worth = {"X": above_zero(-1, 2), "S": above_zero(-1, 4 / math.sqrt(5))}
    tests = net.next_tests()
    assert {test.variable: test.value for test in tests} == approx(worth, abs=1e-10) and not tests.exact
    assert [outcome.best for outcome in tests[0].outcomes] == [{"Go": "no"}, {"Go": "yes"}]
    assert (value := net.value_of_information("S", cost=0.1)) == approx(
        worth["S"] - 0.1
    ) and value.standard_error < 1e-9


def test_a_utility_of_measured_numbers_is_exact():
    net = paying('(Go = "yes") * (Max(S, 0)^2 * X - 9)')
    assert (best := net.decide({"S": 3, "X": 2})).exact and best.expected_utility == 9
    assert net.query("U", {"S": 3, "X": 2}).outcomes == {9: 1}
    assert (best := net.decide({"S": 3})).exact and best.expected_utility == approx(9 * 2.6 - 9)
    answers = net.predict_proba(pandas.DataFrame({"S": [3, 2, 4], "X": [2, 2, 1], "Go": "yes"}), ["U"])
    assert list(answers["U_mean"]) == [9, -1, 7]


def test_bins():
    x, chances = (
        lk.Gaussian("X", 1, 2, bins=[-math.inf, 0, 3, math.inf]),
        np.diff(norm.cdf([-math.inf, 0, 3, math.inf], 1, 2)),
    )
    net = paying([[-10, 1, 5], [0, 0, 0]], ["Go", "X"], x=x)
    assert (best := net.decide()).exact and best.options["Go"]["yes"] == approx(chances @ [-10, 1, 5])
    assert net.decide({"X": 3}).expected_utility == 5 == net.query("U", {"X": 3}).mean
    assert net.value_of_information("X") == approx(chances @ [0, 1, 5])
    # The bin does not tell a number above 2 from one below.
    best = paying('If(Go = "yes", X - 2, 0)', sees=["X"], x=x).decide()
    assert best.exact and [best.policy["Go"][number] for number in (-1, 2.5, 3)] == ["no", "no", "yes"]
    assert best.expected_utility == approx(above_zero(-2, 2) + chances[2])


def test_two_decisions_that_see_one_number_and_two_that_see_their_own():
    first = [lk.Decision("A", YES_NO, ["X"]), lk.Utility("UA", 'If(A = "yes", X - 2, 0)'), lk.Gaussian("X", 1, 2)]
    same = lk.Network([*first, lk.Decision("B", YES_NO, ["A"]), lk.Utility("UB", 'If(B = "yes", -X, 0)')]).decide()
    assert same.expected_utility == approx(above_zero(-1, 2) * 2)
    assert [policy.thresholds for policy in same.policy.values()] == [approx([2]), approx([0], abs=1e-9)]
    second = [lk.Decision("B", YES_NO, ["Y"]), lk.Utility("UB", 'If(B = "yes", Y, 0)')]
    net = lk.Network([*first, lk.Gaussian("Y", [-1, 1], 1, ["A"]), *second])
    given_up = above_zero(1, 1) - above_zero(-1, 1)
    assert (best := net.decide()).policy["A"].thresholds == approx([2 + given_up])
    assert best.expected_utility == approx(above_zero(1, 1) + above_zero(-1 - given_up, 2))


def test_two_numbers_are_refused_with_a_remedy_that_works():
    second = lk.Gaussian("Q", [2, 0], 1, ["Oil"])
    with pytest.raises(lk.QueryError, match=r"'Drill' sees or remembers R, Q.*combines them"):
        oil(second, sees=["R", "Q"]).decide()
    assert oil(second).next_tests().left_out == ("Q",)
    at = 2 + math.log(28 / 30) / 2
    best = oil(second, lk.Equation("Sum", "R + Q"), sees=["Sum"]).decide()
    assert best.expected_utility == approx(30 * norm.sf(at, 4, 2**0.5) - 28 * norm.sf(at, 0, 2**0.5))


def test_sensitivity_beside_thresholds():
    def net(prior):
        reading = lk.Gaussian("R", [[2, 0], [0, 0]], 1, ["Test", "Oil"])
        return oil(lk.Decision("Test", YES_NO), lk.Utility("Fee", [-5, 0], ["Test"]), reading=reading, prior=prior)

    result = net(0.3).sensitivity()
    first, ends = result[0], [net(p).decide().expected_utility for p in (0.2, 0.4, 0.2999, 0.3001)]
    assert first.variable == "Oil" and abs(first.derivative) == approx((ends[3] - ends[2]) / 2e-4, rel=1e-6)
    assert first.range == approx(ends[:2]) and not result.exact and result.unranked == ("R",)
    at = first.flip.at if first.state == "yes" else 1 - first.flip.at
    assert first.flip.to == "Test=no" and net(at).decide().options["Test"] == approx({"yes": 0, "no": 0}, abs=1e-5)


def test_the_slope_of_a_table_below_a_measured_bin():
    def net(p):
        x = lk.Gaussian("X", 0, 1, bins=[-9, 0, 9])
        return lk.Network([x, binary("Oil", [0.1, p], "X"), lk.Decision("Drill", YES_NO), GAIN])

    assert net(0.6).sensitivity(evidence={"X": 1}).derivatives("Oil").tolist() == [[0, 0], approx([140, -140])]


@pytest.mark.parametrize("ending", ["net", "xdsl"])
def test_files_and_the_command_line(ending, tmp_path):
    oil(lk.Gaussian("Flow", [5, 0], 1, ["Drill"], weights={"R": 1})).save(path := tmp_path / f"oil.{ending}")
    assert lk.load(path).decide().expected_utility == approx(BY_THRESHOLD)
    assert "35.3342" in CliRunner().invoke(main, ["decide", str(path), "-e", "R=1.5"]).stdout
    with pytest.raises(lk.ModelError, match="'U' is a function of numbers"):
        paying("X").save(path)
    paying('If(Go = "yes", 3, 1)').save(path)
    assert lk.load(path)["U"].table.tolist() == [3, 1]


def test_files_with_a_utility_of_a_continuous_node(tmp_path):
    net = paying([[-10, 1], [0, 0]], ["Go", "X"], ["X"], lk.Gaussian("X", 1, 2, bins=[-math.inf, 0, math.inf]))
    net.save(tmp_path / "n.xdsl")
    assert lk.load(tmp_path / "n.xdsl").decide().expected_utility == approx(norm.cdf(0.5))
    with pytest.raises(lk.ModelError, match="NET cannot hold the bins of 'X'"):
        net.save(path := tmp_path / "n.net")
    path.write_text(
        "net {} continuous node X {} utility U {} potential (X) {data = normal(0, 1);} potential (U | X) {data = 1;}"
    )
    with pytest.raises(lk.ModelError, match="'U' is a utility of the continuous node 'X'"):
        lk.load(path)


def test_a_utility_that_is_not_linear_is_estimated():
    best = newsvendor().decide(rng=0)
    truth = 2 * ORDERS - 5 * above_zero(ORDERS - 100, 20)
    for (option, value), error in zip(
        best.options["Order"].items(), best.standard_errors["Order"].values(), strict=True
    ):
        assert agrees(value, error, truth[int(option) == ORDERS][0], 1)
    assert agrees(best.expected_utility, best.standard_error, truth[1], 1) and not best.exact and "±" in str(best)
    profit = newsvendor().query("Profit", {"Order": 100}, rng=0)
    assert profit.cdf(100) == approx(norm.cdf(-1), abs=0.01) and not profit.exact
    with pytest.raises(lk.QueryError, match="no exact answer"):
        newsvendor().decide(method="elimination")


def test_a_rare_large_loss():
    loss = lk.Equation("Loss", 'Lognormal(If(Disaster = "yes", 23, 4), 0.5)')
    cover = lk.Utility("U", 'If(Insure = "yes", -500, -Loss)')
    best = lk.Network([binary("Disaster", [1e-7]), loss, lk.Decision("Insure", YES_NO), cover]).decide(rng=0)
    truth, errors = -1e-7 * math.exp(23.125) - (1 - 1e-7) * math.exp(4.125), best.standard_errors["Insure"]
    assert agrees(best.options["Insure"]["no"], errors["no"], truth, 10) and errors["yes"] == 0
    assert best.policy["Insure"].choice == "yes" and not best.policy["Insure"].rules[0].rivals


def test_options_that_cannot_be_told_apart():
    net = paying('If(Go = "yes", Max(X - 1, 0), Max(1 - X, 0)) + 1e-11 * (Go = "no")')
    best = net.decide(rng=0)
    assert best.policy["Go"].rules[0].rivals and "cannot tell those options apart" in str(best)
    with pytest.raises(lk.QueryError, match="too close for the estimates"):
        net.query("Go", rng=0)


@pytest.mark.parametrize(
    ("reading", "thresholds", "value"),
    [
        ('Poisson(If(Oil = "yes", 6, 2))', [4], 30 * poisson.sf(3, 6) - 28 * poisson.sf(3, 2)),
        ('Lognormal(If(Oil = "yes", 2, 0), 1)', [math.exp(THRESHOLD)], BY_THRESHOLD),
        ('If(Oil = "yes", Uniform(0.5, 2), Uniform(0, 1))', [1], 20),
        ('If(Oil = "yes", 2, Normal(0, 1))', [2, 2], 30),
        ('Normal(If(Oil = "yes", 2000, 0), 1)', [1000], 30),
    ],
)
def test_readings_of_other_families(reading, thresholds, value):
    best = oil(reading=lk.Equation("R", reading)).decide()
    assert best.policy["Drill"].thresholds == approx(thresholds) and best.expected_utility == approx(value, abs=1e-9)


def test_the_value_of_knowing_the_demand():
    """Each order gains 2 a unit on the one before, less 5 for each unit that is left over."""
    value, best = newsvendor().value_of_information("Demand", rng=0), newsvendor(["Demand"]).decide(rng=0)
    assert best.policy["Order"].thresholds == approx([92, 112], abs=1e-8)
    gains = [5 * (above_zero(100 - at, 20) - above_zero(100 - order, 20)) for at, order in ((92, 100), (112, 120))]
    truth = 160 - 5 * above_zero(-20, 20) + sum(gains)
    assert agrees(best.expected_utility, best.standard_error, truth, 1e-3) and not value.exact
    assert agrees(value, value.standard_error, truth - 200 + 5 * above_zero(0, 20), 1e-3)


@pytest.mark.parametrize(
    ("utility", "thresholds", "value"),
    [
        ("If(Abs(X - 1.234) < 0.003, 1000, -1)", [1.231, 1.237], 1000 * np.diff(norm.cdf([1.231, 1.237], 1, 2))[0]),
        ("If(X > 11, -1e9, 10)", [11], 10 * norm.cdf(5)),
    ],
)
def test_a_narrow_window_and_a_far_tail(utility, thresholds, value):
    best = paying(f'If(Go = "yes", {utility}, 0)', sees=["X"]).decide(rng=0)
    assert best.policy["Go"].thresholds == approx(thresholds)
    assert agrees(best.expected_utility, best.standard_error, value, 1e-5)


def test_a_discrete_sign_of_a_number_and_what_it_rules_out():
    sign, leak = lk.Probit("Sign", YES_NO, -1, weights={"R": 2}), binary("Leak", [0, 1e-9], "Sign")
    net = oil(sign, leak, lk.Utility("Ban", [[-math.inf, 0], [0, 0]], ["Drill", "Leak"]), sees=["Sign"])
    best, hits = net.decide(rng=0), norm.cdf(np.array([3, -1]) / 5**0.5)
    assert agrees(best.expected_utility, best.standard_error, hits @ [30, -28], 1e-3)
    assert best.policy["Drill"].rules[1].options["yes"] == -math.inf
    prior = next(own for own in oil(sign, sees=["Sign"]).sensitivity(rng=0) if own.variable == "Oil")
    assert agrees(abs(prior.derivative), prior.standard_error, hits @ [100, 40], 1e-2)


def test_a_utility_with_noise_of_its_own():
    net = lk.Network([lk.Decision("Go", YES_NO), lk.Utility("U", 'If(Go = "yes", Normal(1, 3), 0)')])
    assert (best := net.decide()).exact and best.expected_utility == 1 and net.query("U").std == 3


def test_bad_utilities_and_bounds():
    with pytest.raises(lk.ModelError, match="Give the parent bins, or the utility an equation"):
        paying([1, 2], ["X"])
    with pytest.raises(lk.ModelError, match="'U' is NaN or past 1e100 given X=-1"):
        paying("Ln(X)").decide({"X": -1})
    with pytest.raises(lk.QueryError, match="'Flow' is conditioned on its bounds"):
        oil(lk.Gaussian("Flow", [5, 0], 1, ["Drill"], bounds=(0, 9))).decide()
    with pytest.raises(lk.ImpossibleEvidence):
        oil(lk.Gaussian("Apart", 1, 0)).decide({"Apart": 2})


@pytest.mark.parametrize(
    ("between", "gain"),
    [
        ("If(And(R > 0.26, R < 0.49), 100, -1)", lambda r: 100 * (0.26 < r < 0.49)),
        ("R * (0.2 - R) * 1000", lambda r: r * (0.2 - r) * 1000),
        ("100 * Exp(-Sqr((R - 0.37) / 0.03)) - 1", lambda r: 100 * math.exp(-(((r - 0.37) / 0.03) ** 2)) - 1),
    ],
)
def test_a_policy_finds_a_narrow_range_behind_another_node(between, gain):
    nodes = [lk.Gaussian("R", 0, 1), lk.Decision("A", ["go", "no"], ["R"]), lk.Equation("Z", between)]
    strategy = lk.Network([*nodes, lk.Utility("V", 'If(A = "go", Z, 0)')]).decide(rng=0)
    right = quad(lambda r: max(gain(r), 0) * norm.pdf(r), 0, 1, points=[0.2, 0.26, 0.37, 0.49])[0]
    assert strategy.expected_utility == approx(right, rel=1e-4)


def test_a_tie_at_the_mean_hides_no_threshold():
    """E[V | R] is 0.512 R³ − 1.28 R."""
    nodes = [lk.Gaussian("X", 0, 2), lk.Gaussian("R", 0, 1, weights={"X": 1}), lk.Decision("A", ["go", "no"], ["R"])]
    strategy = lk.Network([*nodes, lk.Utility("V", 'If(A = "go", X^3 - 4 * X, 0)')]).decide(rng=0)
    assert list(strategy.policy["A"].thresholds) == approx([-(2.5**0.5), 0, 2.5**0.5], abs=1e-3)
