"""A proposal from bucket elimination, in which a bucket that is too large is split (Dechter and Rish 2003).

Each part of a split bucket eliminates its own copy of the variable, and messages over that variable tie the parts
together. With no split, the draws are exact. Otherwise half the draws follow each of two kinds of message.

- Cautious ones are those of weighted mini-buckets (Liu and Ihler 2011). They bound the weights, and keep the modes.
- Bold ones are those of loopy propagation (Choi and Darwiche 2006). Often far closer, they can lock on one mode.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from likeliest.infer.methods.sampling.steps import Instruction, thresholds_of
from likeliest.kernel.compiled import BLEND, DRAW, MIX
from likeliest.support.arrays import Floats, axes_of

ROUNDS, DAMPING = 8, 0.5
# No message between the parts of a bucket may all but rule a state out, since it is only a guess.
LEAST_LOG_MESSAGE = -30.0

# Variables in their order of elimination, and logs with an axis for each.
LogFactor = tuple[tuple[int, ...], Floats]


@dataclass(eq=False)
class _MiniBucket:
    """A mini-bucket. Its first variable is eliminated."""

    scope: tuple[int, ...]
    inputs: list["LogFactor | _MiniBucket"]
    message: Floats = field(init=False)
    conditional: Floats = field(init=False)  # logs, of the first variable given the others
    belief: Floats = field(init=False)  # over the others


class MiniBuckets:
    """`states` has the number of each variable's states, in the order of elimination. Building it makes no table."""

    def __init__(self, states: Mapping[int, int], factors: Sequence[LogFactor], most_cells: float) -> None:
        self.states, self.rank = states, {v: r for r, v in enumerate(states)}
        waiting: dict[int, list[LogFactor | _MiniBucket]] = {v: [] for v in states}
        for factor in factors:
            waiting[factor[0][0]].append(factor)
        self.buckets: list[list[_MiniBucket]] = []
        for inputs in waiting.values():
            self.buckets.append(self._split(inputs, most_cells))
            for part in self.buckets[-1]:
                if part.scope[1:]:
                    waiting[part.scope[1]].append(part)
        sizes = [self._cells(part.scope) for bucket in self.buckets for part in bucket]
        self.cells, self.largest = sum(sizes), max(sizes, default=1)
        self.exact = all(len(bucket) == 1 for bucket in self.buckets)

    def _cells(self, scope: Any) -> int:
        return math.prod([self.states[v] for v in scope])

    def _split(self, inputs: list[LogFactor | _MiniBucket], most_cells: float) -> list[_MiniBucket]:
        """Put each input, the largest first, into the part that it enlarges least."""
        parts: list[tuple[set[int], list[LogFactor | _MiniBucket]]] = []
        for item in sorted(inputs, key=lambda item: -self._cells(_scope_of(item))):
            scope, best, least = set(_scope_of(item)), None, math.inf
            # The latest few, so that a variable with thousands of children takes linear time.
            for part in parts[-16:]:
                before, growth = self._cells(part[0]), self._cells(scope - part[0])
                if growth < least and (growth == 1 or before * growth <= most_cells):
                    best, least = part, growth
            if best is None:
                parts.append(best := (set(), []))
            best[0].update(scope)
            best[1].append(item)
        return [_MiniBucket(tuple(sorted(scope, key=self.rank.__getitem__)), items) for scope, items in parts]

    @np.errstate(divide="ignore", under="ignore")
    def steps(
        self, coin: int, poll: Callable[[], object], mode: Mapping[int, int] | None
    ) -> tuple[list[Instruction], float]:
        """Return the steps that draw the variables, and the log of a weight that every draw shares.

        The variable `coin` says which kind of message a draw follows. Given a `mode`, the bold ones start from it.
        """
        cautious, log_weight = self._proposal(False, poll)
        if self.exact:
            return [self._step(bucket, [own], coin) for bucket, own in zip(self.buckets, cautious, strict=True)][
                ::-1
            ], log_weight
        bold, other = self._proposal(True, poll, mode)
        steps = [self._step(bucket, own, coin) for bucket, *own in zip(self.buckets, cautious, bold, strict=True)]
        toss: Instruction = DRAW, coin, 2, [(thresholds_of(np.ones(2)), [])]
        return [toss, *reversed(steps), (MIX, coin, 0, [(np.array([log_weight, other]), [])])], 0.0

    def _proposal(
        self, bold: bool, poll: Callable[[], object], mode: Mapping[int, int] | None = None
    ) -> tuple[list[list[Floats]], float]:
        """Return each part's table, with a column for each state: logs in a split bucket, and else thresholds."""
        stand_ins = [np.zeros((len(bucket), self.states[bucket[0].scope[0]])) for bucket in self.buckets]
        for bucket, messages in zip(self.buckets, stand_ins, strict=True):
            if mode and len(bucket) > 1:
                messages[:, np.arange(messages.shape[1]) != mode[bucket[0].scope[0]]] = LEAST_LOG_MESSAGE
        for _ in range(0 if self.exact else ROUNDS):
            self._sweep_up(stand_ins, bold, poll)
            self._sweep_back(stand_ins, bold)
        log_weight, tables = self._sweep_up(stand_ins, bold, poll), list[list[Any]]()
        for bucket, messages in zip(self.buckets, stand_ins, strict=True):
            poll()
            rows = [vars(part).pop("conditional").reshape(messages.shape[1], -1).T for part in bucket]
            if len(bucket) == 1:
                tables.append([thresholds_of(np.exp(rows[0]))])
            else:
                tables.append(
                    [logs - own if bold else logs / len(bucket) for logs, own in zip(rows, messages, strict=True)]
                )
        return tables, log_weight

    def _sweep_up(self, stand_ins: list[Floats], bold: bool, poll: Callable[[], object]) -> float:
        log_total = 0.0
        for bucket, messages in zip(self.buckets, stand_ins, strict=True):
            poll()
            power = 1 if bold else len(bucket)
            for part, stand_in in zip(bucket, messages, strict=True):
                product = self._spread(stand_in, part.scope[:1], part)
                for item in sorted(part.inputs, key=lambda item: len(_scope_of(item))):
                    logs = item.message if isinstance(item, _MiniBucket) else item[1]
                    product = product + self._spread(logs, _scope_of(item), part)
                peak = _finite(product.max(axis=0))
                product -= peak
                product *= power
                total = np.log(np.exp(product).sum(axis=0))
                product -= _finite(total)
                part.conditional, part.message = product, np.asarray(total / power + peak)
                log_total += 0.0 if part.scope[1:] else float(part.message)
        return log_total

    def _spread(self, table: Floats, scope: Sequence[int], part: _MiniBucket) -> Floats:
        return table.reshape([self.states[v] if v in scope else 1 for v in part.scope])

    def _sweep_back(self, stand_ins: list[Floats], bold: bool) -> None:
        for bucket, messages in zip(reversed(self.buckets), reversed(stand_ins), strict=True):
            beliefs = []
            for part in bucket:
                belief = np.exp(part.conditional) * (part.belief if part.scope[1:] else 1.0)
                beliefs.append(belief.reshape(len(belief), -1).sum(axis=1))
                for item in part.inputs:
                    if isinstance(item, _MiniBucket):
                        item.belief = belief.sum(axis=tuple(i for i, v in enumerate(part.scope) if v not in item.scope))
            if len(bucket) > 1 and not bold:
                own = _levelled(np.log(beliefs))
                messages += DAMPING * (own.mean(axis=0) - own) / len(bucket)
            elif len(bucket) > 1:
                own = _levelled(np.log(beliefs) - messages)
                messages[:] = messages + DAMPING * (_levelled(own.sum(axis=0) - own) - messages)

    def _step(self, bucket: list[_MiniBucket], kinds: Sequence[Sequence[Any]], coin: int) -> Instruction:
        v, n = bucket[0].scope[0], self.states[bucket[0].scope[0]]
        if len(bucket) > 1:
            pairs = zip(bucket, *kinds, strict=True)
            return (
                BLEND,
                v,
                n,
                [(np.hstack(own).ravel(), axes_of(part.scope[1:], self.states, 2 * n)) for part, *own in pairs],
            )
        axes = axes_of(bucket[0].scope[1:], self.states, n)
        if len(kinds) == 1:
            return DRAW, v, n, [(kinds[0][0], axes)]
        return DRAW, v, n, [(np.concatenate([own[0] for own in kinds]), [*axes, (coin, len(kinds[0][0]))])]


def _scope_of(item: LogFactor | _MiniBucket) -> tuple[int, ...]:
    return item.scope[1:] if isinstance(item, _MiniBucket) else item[0]


def _finite(logs: Any) -> Any:
    """A row of zeros stays one, with no NaN."""
    return np.where(logs > -math.inf, logs, 0.0)


def _levelled(logs: Floats) -> Floats:
    peak = _finite(logs.max(axis=1, keepdims=True))
    levelled: Floats = np.maximum(logs - peak, LEAST_LOG_MESSAGE)
    return levelled
