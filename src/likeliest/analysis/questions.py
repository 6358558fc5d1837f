"""The questions beyond posteriors. Each lowers what it needs by the one path, and then asks again and again."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from likeliest.analysis import reasons
from likeliest.analysis.deciding import questions as deciding
from likeliest.analysis.information import by_information
from likeliest.analysis.sensitivity import change_in, of_posterior
from likeliest.errors import QueryError
from likeliest.infer.choose import check_many_eliminations, eliminating
from likeliest.infer.eliminator import Eliminator
from likeliest.infer.problem import Problem
from likeliest.infer.queries import Query
from likeliest.infer.settings import Names
from likeliest.infer.targets import discrete_only, numbers_of, targets_in
from likeliest.results.explanations import Explanation
from likeliest.results.next_tests import NextTests
from likeliest.results.sensitivities import Sensitivity


@contextmanager
def _varying(query: Query, variables: Sequence[int], client: str) -> Iterator[tuple[Problem, Eliminator]]:
    """Yield factors on which `client` may try other findings and other numbers."""
    check_many_eliminations(query.settings)
    problem = query.lower("joint", discrete_only(query.model, list(variables), client), varying=client)
    with eliminating(problem, query.settings, client) as eliminator:
        yield problem, eliminator


def next_tests(
    query: Query, variables: Names | None, observable: Names | None, costs: Mapping[str, float] | None
) -> NextTests:
    if variables is None:
        return deciding.next_tests(query, observable, costs)
    targets = targets_in(query.model, variables)
    candidates = None if observable is None else numbers_of(query.model, observable, "the observable variables")
    with _varying(query, list(dict.fromkeys([*targets, *(candidates or ())])), "Ranking tests") as (
        problem,
        eliminator,
    ):
        return by_information(problem, eliminator, targets, candidates, costs)


def sensitivity(query: Query, variable: str | None, state: object, change: float) -> Sensitivity:
    change = change_in(change)
    if hasattr(variable, "items") or (variable is None and state is not None):
        raise QueryError(
            "Name a variable and its state first. For the expected utility, write sensitivity(evidence=...)."
        )
    if variable is None:
        return deciding.sensitivity(query, change)
    with _varying(query, targets_in(query.model, variable), "Sensitivity") as (problem, eliminator):
        return of_posterior(problem, eliminator, state, change)


def explain(query: Query, variables: Names) -> Explanation:
    with _varying(query, targets_in(query.model, variables), "Explaining") as (problem, eliminator):
        return reasons.explain(problem, query.settings, eliminator)
