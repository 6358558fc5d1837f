"""Works out why a diagnosis leads, by asking again with findings left out.

A finding's weight is Good's weight of evidence (1950): the log of the factor by which it multiplies the odds.
"""

import math
from collections.abc import Collection, Iterable, Sequence

from likeliest.analysis.inquiry import Inquiry
from likeliest.analysis.standings import Ranked, Standing, standing
from likeliest.analysis.surprise import Surprise, surprise
from likeliest.results.explanations import LEVEL, Explanation, Reason


class _Diagnosis:
    """The MAP of the targets, held against subsets of the findings. Those that are `fixed` are in every subset."""

    def __init__(self, inquiry: Inquiry, targets: Sequence[int], fixed: Collection[int]) -> None:
        self.inquiry, self.model, self.findings, self.targets = inquiry, inquiry.model, inquiry.findings, targets
        self.fixed, self.free = fixed, [v for v in self.findings.given if v not in fixed]
        self.known: dict[frozenset[int], bool] = {}
        self.whole = self.given(self.free, for_odds=True)
        self.states, self.tied = self.whole.best[0].states, _tied(self.whole)
        self.sides, self.texts = self.whole.sides(self.states), self.findings.as_text(self.model)

    def named(self, ranked: Ranked) -> dict[str, str]:
        return {self.model.names[v]: self.model.states[v][s] for v, s in zip(self.targets, ranked.states, strict=True)}

    def given(self, variables: Iterable[int], for_odds: bool = False) -> Standing:
        if progress := self.inquiry.settings.progress:
            progress(0.0)
        return standing(self.inquiry, self.targets, self.findings.only([*variables, *self.fixed]), for_odds)

    def leads(self, variables: Iterable[int], own: Standing | None = None) -> bool:
        """A tie counts only if the diagnosis is tied given all the findings."""
        if (key := frozenset(variables)) not in self.known:
            own = own or self.given(key)
            first = [ranked.states for ranked in own.best]
            self.known[key] = self.tied and self.states in first if _tied(own) else first[0] == self.states
        return self.known[key]

    def sufficient(self, weakest_first: list[int]) -> list[int]:
        for few in ([], *([v] for v in reversed(weakest_first))):
            if self.leads(few):
                return few
        kept, count = weakest_first, math.inf
        while len(kept) < count:
            count = len(kept)
            for v in list(kept):
                if self.leads(rest := [u for u in kept if u != v]):
                    kept = rest
        return kept

    def reason(self, v: int, odd: Surprise) -> Reason:
        rest = [u for u in self.free if u != v]
        without, now = self.given(rest, for_odds=True), self.sides
        then, name, code = without.sides(self.states), self.model.names[v], self.findings.codes[v]
        self.leads(rest, without)
        weight = 0.0 if then.others == -math.inf else (now.own - now.others) - (then.own - then.others)
        predicted, rarity = odd.predictions.get(v, (None, None))
        return Reason(
            name,
            self.model.states[v][code] if code >= 0 else self.texts[name],
            weight if abs(weight) > 1e-12 * (1 + abs(now.own)) else 0.0,
            then.probability,
            self.named(without.best[0]) if without.best[0].log > then.own + without.slack else None,
            predicted,
            odd.p_values.get(v),
            odd.p_values.get(v, 1.0) <= LEVEL,
            rarity,
            now.error + then.error,
        )


def _tied(own: Standing) -> bool:
    return len(own.best) > 1 and own.best[0].log - own.best[1].log <= own.slack


def explain(inquiry: Inquiry, targets: Sequence[int]) -> Explanation:
    model, findings = inquiry.model, inquiry.findings
    # Nothing predicts a decision that was taken, so it is no reason.
    diagnosis = _Diagnosis(inquiry, targets, [v for v in findings.given if model.nodes[v].kind == "decision"])
    odd = surprise(inquiry, sorted(v for v in diagnosis.free if findings.codes[v] >= 0 or v in findings.measures))
    reasons = {v: diagnosis.reason(v, odd) for v in sorted(diagnosis.free)}
    sufficient = diagnosis.sufficient(sorted(reasons, key=lambda v: reasons[v].weight))
    (first, *second), sides = diagnosis.whole.best, diagnosis.sides
    return Explanation(
        diagnosis.named(first),
        sides.probability,
        diagnosis.named(second[0]) if second else None,
        math.exp(second[0].log - sides.total) if second else 0.0,
        first.log - second[0].log if second else math.inf,
        tuple(sorted(reasons.values(), key=lambda reason: -abs(reason.weight))),
        {reasons[v].variable: reasons[v].finding for v in reversed(sufficient)},
        min(odd.p_values.values(), default=None),
        odd.cases,
        inquiry.settings.seed(),
        inquiry.sampling is None,
        sides.probability_error,
        inquiry.sampling,
        diagnosis.tied,
        odd.estimated,
    )
