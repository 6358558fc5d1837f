"""The joint posterior of continuous variables, as users get it."""

import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner
from networks import binary
from pytest import approx

import likeliest as lk
from likeliest.cli.main import main

HARVEST = lk.example("harvest")


def test_it_prints_and_converts():
    joint = HARVEST.query(["Cost", "Harvest"])
    assert isinstance(joint, lk.ContinuousJoint) and joint.exact and joint.variables == ("Cost", "Harvest")
    assert joint.mean == approx([4.4, 5]) and joint.covariance == approx(np.array([[2.84, -1], [-1, 1]]))
    assert joint.correlation[0, 1] == approx(-(2.84**-0.5)) and pickle.loads(pickle.dumps(joint)) == joint
    assert list(joint.to_frame().columns) == ["variable", "mean", "std", "Cost", "Harvest"]
    assert "A mixture of 2 normals" in str(joint) and "Correlation" in joint.to_html() and str(joint).endswith("Exact.")
    fields = json.loads(CliRunner().invoke(main, ["query", "example:harvest", "Cost", "Harvest", "--json"]).stdout)
    assert fields == joint.to_dict() | {"exact": True} and fields["components"][0]["states"] == {"Subsidy": "true"}
    with pytest.raises(KeyError, match="no states"):
        joint["Cost"]


def test_a_variable_that_is_observed_correlates_with_none():
    joint = HARVEST.query(["Cost", "Harvest"], {"Cost": 3.5, "Subsidy": "true", "Buys": "true"})
    assert joint.mean == approx([3.5, 4.75]) and joint.correlation.tolist() == [[1, 0], [0, 1]]
    assert [own.states for own in joint.components] == [{}]


def test_separate_groups_are_joined_by_their_discrete_parents():
    nodes = [binary("A", [0.5]), binary("B", [1, 0], "A"), *(lk.Gaussian(f"x{v}", [0, 2], 1, [v]) for v in "AB")]
    joint = lk.Network([*nodes, lk.Equation("other", "Lognormal(0, 1)")]).query(["xA", "xB"], {"other": (1, 2)})
    assert joint.covariance.tolist() == [[2, 1], [1, 2]] and len(joint.components) == 2
    with pytest.raises(lk.ImpossibleEvidence):
        lk.Network(nodes).query(["xA", "xB"], {"A": "yes", "B": "no"})


@pytest.mark.parametrize("options", [{"evidence": {"Buys": "true"}}, {"method": "rejection"}])
def test_one_that_is_not_exact_is_refused(options):
    with pytest.raises(lk.QueryError, match=r"('Buys'|Leave out the method).*`sample`"):
        HARVEST.query(["Cost", "Harvest"], **options)
