"""What a bin holds, and what an equation means."""

import math

import pandas
import pytest
from networks import binary
from pytest import approx
from scipy import stats

import likeliest as lk

AGE = stats.norm(40, 25)


@pytest.fixture
def ages():
    return lk.Network([lk.Gaussian("Age", 40, 25, bins=[0, 18, 65, 100]), binary("Risk", [0.1, 0.3, 0.8], "Age")])


def test_a_label_says_what_its_bin_holds(ages):
    age, guess = ages.query("Age"), ages.query("Age", method="likelihood_weighting", rng=0)
    assert [age["0 to 18"], age["65 to 100"]] == approx([0.134630, 0.150458], abs=1e-6)
    assert guess.table == approx(age.table, abs=0.005) and guess.outside == approx(age.outside, abs=0.005)
    assert age.outside == approx((AGE.cdf(0), AGE.sf(100))) == tuple(age.to_dict()["outside"].values())
    for answer in (age, ages.marginals(rng=0)):
        assert "Outside the bins of Age: 0.0547993 below 0 and 0.00819754 above 100." in str(answer)
    young = ages.query("Age", {"Age": "0 to 18"}, rng=0)
    assert abs(young.mean - 10.2996) < 4 * young.standard_error + 1e-4 and young.quantile(0.05) > 0
    risk = 0.1 * AGE.cdf(18) + 0.3 * (AGE.cdf(65) - AGE.cdf(18)) + 0.8 * AGE.sf(65)
    assert ages.query("Risk", rng=0)["yes"] == approx(risk, abs=0.005)


def test_a_finding_outside_the_edges_is_an_error(ages):
    for finding in (-999, "100.5", (101, None), (-2, -1)):
        with pytest.raises(lk.EvidenceError, match="outside the bins of 'Age', which run from 0 to 100"):
            ages.query("Risk", {"Age": finding})
    rows = ages.predict_proba(pandas.DataFrame({"Age": [-999, 0, 100, 100.5]}), ["Risk"])
    assert list(rows["_status"]) == ["invalid", "ok", "ok", "invalid"] and list(rows["Risk=yes"][1:3]) == approx(
        [0.1, 0.8]
    )


def test_an_infinite_edge_has_a_plain_label():
    net = lk.Network([lk.Gaussian("X", 0, 1, bins=[-math.inf, 0, 1.5, math.inf])])
    x = net.query("X")
    assert list(x) == ["below 0", "0 to 1.5", "1.5 or more"] and x.outside == (0, 0) and "Outside" not in str(x)
    assert net.log_evidence({"X": "1.5 or more"}, rng=0) == approx(stats.norm.logsf(1.5), abs=1e-4)


@pytest.mark.parametrize(
    "text", ["If(S, 100, 0)", "100 * S", "And(S, 1)", "S = 1", "S ? 1 : 0", "Switch(S, 1, 5)", "S"]
)
@pytest.mark.parametrize("states", [["true", "false"], ["Yes", "No"], [True, False]])
def test_true_is_not_counted_as_0(text, states):
    with pytest.raises(lk.ModelError, match=rf'Write \(S = "{states[0]}"\)'):
        lk.Network([lk.Discrete("S", states, [0.5, 0.5]), lk.Equation("Y", text)])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('100 * (S = "yes") + Choose(S, 1, 2) + Switch(S, "yes", 10, 20) + 1000 * (S = T)', 1111),
        ("If(F, 100, 0)", 100),
        ("Log(8, 2) + Pow10(2) + Sqr(-3) + SumSq(1, 2)", 117),
        ("Round(-2.5) + 10 * Round(2.5) + 100 * Truncate(-1.7) + Round(0.49999999999999994)", -72),
        ("Trim(5, 0, 2) + Trim(-5, 1, 2)", 3),
        ("Atan2(1, 0) + SqrtPi(Pi())", 1.5 * math.pi),
        ("Fact(5) + FactDouble(7) + Combin(5, 2) + Multinomial(2, 3, 4) + Exp(Gammaln(4))", 120 + 105 + 10 + 1260 + 6),
        ("GCD(12, 18) + LCM(4, 6)", 18),
    ],
)
def test_equations(text, value):
    nodes = [binary("S", [1]), binary("T", [1]), lk.Discrete("F", ["false", "true"], [0, 1]), lk.Equation("Y", text)]
    assert lk.Network(nodes).query("Y").mean == approx(value)


@pytest.mark.parametrize(
    ("text", "law"),
    [
        ("Exponential(4)", stats.expon(scale=0.25)),
        ("Gamma(2, 3)", stats.gamma(2, scale=3)),
        ("Weibull(2, 5)", stats.weibull_min(5, scale=2)),
    ],
)
def test_distributions_take_genies_parameters(text, law):
    net = lk.Network([lk.Equation("Y", text)])
    assert net.sample(20_000, rng=0)["Y"].mean() == approx(law.mean(), rel=0.03)
    assert net.log_evidence({"Y": 1.5}) == approx(law.logpdf(1.5))
