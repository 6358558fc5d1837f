"""Plans the elimination of linear Gaussian variables, as a tree of small dense fronts (Duff and Reid 1983).

A variable goes only after its children, so no equation is ever solved for a parent. That would divide by a weight,
and lose all digits along a chain with little noise. Among those that may go, it takes the one of least degree.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count

# What NumPy's calls cost for each front, in multiplications.
OVERHEAD = 2e5
# Fewer variables than this are always one front.
FEWEST_TO_SPLIT = 32
# Each variable's parents that are continuous and not observed. Parents come first.
Arcs = Mapping[int, Sequence[int]]


@dataclass(slots=True)
class Front:
    """The `inner` variables go together, and leave a likelihood on the `outer` ones. Parents come first."""

    inner: list[int]
    findings: list[int]
    outer: list[int] = field(default_factory=list)
    children: list[int] = field(default_factory=list)  # the earlier fronts whose likelihoods it takes
    n_rows: int = 0  # of findings and of those likelihoods

    @property
    def most_rows(self) -> int:
        """More rows than this are first reduced to one for each variable."""
        return 2 * (len(self.inner) + len(self.outer)) + FEWEST_TO_SPLIT

    @property
    def side(self) -> int:
        """Of its largest matrix."""
        return len(self.inner) + len(self.outer) + min(self.n_rows, self.most_rows)

    @property
    def cells(self) -> int:
        """The most numbers that it works on at once, beside the means."""
        return 5 * self.side**2 + 4 * self.n_rows * (len(self.inner) + len(self.outer))

    @property
    def work(self) -> float:
        rows, width = min(self.n_rows, self.most_rows), len(self.inner) + len(self.outer)
        reducing = self.n_rows * (width**2 * (self.n_rows > rows) + len(self.outer) ** 2)
        # Products of whole matrices are far quicker than steps on rows.
        return (rows + 4) * self.side**2 + reducing + len(self.outer) * self.side**2 / 8


def fronts_of(arcs: Arcs, findings: Sequence[int], batch: int) -> list[Front]:
    """Return the fronts, each after its children, for a `batch` of matrices at a time."""
    seen = set(findings)
    whole = Front([v for v in arcs if v not in seen], list(findings), n_rows=len(findings))
    if len(whole.inner) < FEWEST_TO_SPLIT or batch * whole.work < 20 * OVERHEAD:
        return [whole]
    blocks = _blocks(arcs, whole.inner, findings, max(round((OVERHEAD / batch) ** (1 / 3)), 8))
    fronts = _linked(arcs, blocks, findings)
    return fronts if sum(batch * front.work + OVERHEAD for front in fronts) < batch * whole.work else [whole]


@dataclass(slots=True, eq=False)
class _Clique:
    """Some variables that a factor joins, and those that went into it but are in no front yet."""

    variables: set[int]
    block: list[int]
    merged: "_Clique | None" = None

    def current(self) -> "_Clique":
        last = self
        while last.merged:
            last = last.merged
        if last is not self:
            self.merged = last
        return last


def _blocks(arcs: Arcs, variables: Sequence[int], findings: Sequence[int], size: int) -> list[list[int]]:
    """Order by minimum degree, on the graph of cliques (George and Liu 1989), and cut the tree into blocks."""
    cliques: dict[int, list[_Clique]] = {v: [] for v in variables}
    waiting, blocks, clock = dict.fromkeys(variables, 0), list[list[int]](), count(0, -1)
    heap: list[tuple[int, int, int]] = []

    def add(family: Sequence[int]) -> None:
        clique = _Clique(set(family), [])
        for u in family:
            cliques[u].append(clique)

    def around(v: int) -> tuple[list[_Clique], _Clique, set[int]]:
        """Return a variable's cliques, the largest, and the neighbours that it lacks."""
        own = cliques[v] = list(dict.fromkeys(map(_Clique.current, cliques[v]))) or [_Clique({v}, [])]
        largest = own[0] if len(own) == 1 else max(own, key=lambda clique: len(clique.variables))
        others = set(arcs[v]).union(*[clique.variables for clique in own if clique is not largest])
        return own, largest, others - largest.variables

    for v in findings:
        if len(arcs[v]) > 1:
            add(arcs[v])
    for v in variables:
        for u in arcs[v]:
            waiting[u] += 1
    # A degree is worked out when it comes up. Ties go to the latest, which finishes a branch before it starts another.
    heap += sorted((0, next(clock), v) for v in variables if not waiting[v])
    while heap:
        known, time, v = heappop(heap)
        own, largest, others = around(v)
        if (degree := len(largest.variables) + len(others)) > known and heap and heap[0][:2] < (degree, time):
            heappush(heap, (degree, time, v))
            continue
        block = list[int]()
        for clique in own:
            if len(block) >= max(size, degree):
                blocks.append(block)
                block = []
            block += clique.block
            clique.merged = None if clique is largest else largest
        largest.variables |= others
        largest.variables.remove(v)
        block.append(v)
        full = len(block) >= max(size, degree) or not largest.variables
        largest.block = [] if full else block
        blocks += [block] * full
        for u in others:
            cliques[u].append(largest)
        for u in arcs[v]:
            waiting[u] -= 1
            if not waiting[u]:
                heappush(heap, (0, next(clock), u))
    return blocks


def _linked(arcs: Arcs, blocks: Sequence[Sequence[int]], findings: Sequence[int]) -> list[Front]:
    """A finding or a likelihood goes to the first front that has one of its variables."""
    place, home = {v: i for i, v in enumerate(arcs)}, {v: i for i, block in enumerate(blocks) for v in block}
    fronts = [Front(sorted(block, key=place.__getitem__), []) for block in blocks]
    for v in findings:
        fronts[min(map(home.__getitem__, arcs[v]), default=-1)].findings.append(v)
    for i, front in enumerate(fronts):
        children = [fronts[child] for child in front.children]
        reached = {u for v in (*front.inner, *front.findings) for u in arcs[v]}
        front.outer = sorted(reached.union(*(child.outer for child in children)).difference(front.inner))
        front.n_rows = len(front.findings) + sum(min(child.n_rows, len(child.outer)) for child in children)
        if front.outer:
            fronts[min(map(home.__getitem__, front.outer))].children.append(i)
    return fronts
