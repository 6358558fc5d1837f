"""Bounds and outer bins, as GeNIe means them, as Python does, and as our first release saved them."""

import math
import pickle
import warnings

import numpy as np
import pandas
import pytest
from networks import binary
from pytest import approx
from scipy import stats

import likeliest as lk

UNIFORM = """<equation id="A"><definition lower="0" upper="1">A=Uniform(0,1)</definition></equation>
<equation id="B"><parents>A</parents><definition lower="0" upper="0.5">B=A</definition></equation>
<equation id="C"><parents>B</parents><definition>C=2*B</definition></equation>"""
NORMAL = """<equation id="X"><definition lower="0" upper="3">X=Normal(0,2)</definition><discretization>
<interval upper="1"/><interval upper="2"/><interval upper="3"/></discretization></equation>
<cpt id="T"><state id="yes"/><state id="no"/><parents>X</parents><probabilities>1 0 .5 .5 0 1</probabilities></cpt>"""
FIRST_RELEASE = '<extensions><genie version="1.0" app="likeliest" name="network"></genie></extensions>'
MASSES = np.diff(stats.norm(0, 2).cdf([0, 1, 2, 3]))


@pytest.fixture
def twins(tmp_path):
    """From some nodes to their network, as it is loaded, saved and loaded again, rebuilt, and pickled."""

    def load(nodes, rejecting=False, extensions=""):
        option = ' rejectoutliers="true"' * rejecting
        (path := tmp_path / "n.xdsl").write_text(f"<smile{option}><nodes>{nodes}</nodes>{extensions}</smile>")
        net = lk.load(path)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if extensions else "error", lk.LossWarning)
            net.save(path)
        return net, lk.load(path), lk.Network(net.nodes), pickle.loads(pickle.dumps(net))

    return load


def test_outliers_are_rejected_only_at_and_below_their_node(twins):
    for net in twins(UNIFORM, rejecting=True):
        assert net.query("A", rng=0).mean == approx(0.5, abs=0.005)
    marginals = net.marginals(rng=0)
    assert [marginals[name].mean for name in "ABC"] == approx([0.5, 0.25, 0.5], abs=0.005)
    assert [net.query(name, rng=0).mean for name in "ABC"] == approx([0.5, 0.25, 0.5], abs=0.005)
    assert net.query("A", {"C": (0.5, None)}, rng=0).mean == approx(0.375, abs=0.005)
    for method in (None, "rejection"):
        assert net.log_evidence({"C": (0.5, None)}, method=method, rng=0) == approx(math.log(0.5), abs=0.03)
    assert net.marginals(method="rejection", rng=0)["A"].mean == approx(0.5, abs=0.005)
    with pytest.raises(lk.QueryError, match=r"B.* within the bounds"):
        net.query("B", {"A": 0.7})


def test_bins_share_out_what_lies_within_them(twins):
    shares = MASSES / MASSES.sum()
    assert shares == approx([0.442, 0.346, 0.212], abs=5e-4)
    for net in twins(NORMAL):
        marginals = net.marginals(rng=0)
        x = marginals["X"]
        assert x.exact and (x.mean, x.std) == (0, 2) and x.table == approx(shares) and "share out" in str(x)
        assert marginals["T"]["yes"] == approx(shares @ [1, 0.5, 0], abs=0.01)
    guess = net.query("X", method="likelihood_weighting", rng=0).binned
    assert (abs(guess.table - shares) < 4 * guess.standard_error.table).all() and guess.table.sum() == approx(1)
    assert net.query("X", {"T": "yes"}, rng=0).table[0] == approx(shares[0] / (shares @ [1, 0.5, 0]), abs=0.01)
    rows = net.predict_proba(pandas.DataFrame({"T": [None] * 2}), ["X"])
    assert rows.loc[0, ["X=0 to 1", "X=1 to 2", "X=2 to 3"]].tolist() == approx(shares)
    assert [net.query("T", {"X": x})["yes"] for x in (0, 1, 2, 3)] == [1, 0.5, 0, 0]
    assert net.mpe({"X": 0.5}).log_joint == approx(stats.norm(0, 2).logpdf(0.5))


def test_files_of_the_first_release_keep_their_answers(twins):
    for net in twins(UNIFORM, rejecting=True, extensions=FIRST_RELEASE):
        assert net.query("A", rng=0).mean == approx(0.25, abs=0.005)
    masses = np.diff(stats.norm(0, 2).cdf([-math.inf, 1, 2, math.inf]))
    for net in twins(NORMAL, extensions=FIRST_RELEASE):
        assert net.query("X").table == approx(masses) and net.query("T", {"X": -9})["yes"] == 1
    assert net["X"].states == ("0 to 1", "1 to 2", "2 to 3")
    endless = twins(NORMAL.replace('lower="0"', 'lower="-inf"'), extensions=FIRST_RELEASE)[0]
    assert endless["X"].states[0] == "-inf to 1"


@pytest.mark.parametrize("bounds", [None, (-1, 4)])
def test_pythons_meaning_is_saved_and_genies_is_reported(bounds, tmp_path):
    x = lk.Gaussian("X", [0, 3], 2, ["D"], bins=[0, 1, 2, 3], bounds=bounds)
    net = lk.Network([binary("D", [0.5]), x, lk.Gaussian("Y", 0, 1, bins=[-1, 0, math.inf])])
    with pytest.warns(lk.LossWarning, match="GeNIe will"):
        losses = net.save(path := tmp_path / "n.xdsl")
    assert ("ancestors" in losses[0]) == bool(bounds) and "X, Y" in losses[-1]
    assert lk.load(path).marginals(rng=0).to_dict() == net.marginals(rng=0).to_dict()
    path.write_text(path.read_text().replace('app="likeliest"', 'app="GeNIe 4.1"'))
    assert lk.load(path).query("D")["yes"] == 0.5 and lk.load(path).query("Y").table.sum() == approx(1)


def test_true_counts_as_0_only_in_a_file(twins):
    nodes = """<cpt id="S"><state id="true"/><state id="false"/><probabilities>.5 .5</probabilities></cpt>
    <equation id="Y"><parents>S</parents><definition>Y=If(S,100,0)</definition></equation>"""
    assert [net.query("Y", {"S": "true"}).mean for net in twins(nodes)] == [0] * 4
