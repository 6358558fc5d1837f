"""Small, hard models with continuous variables, and their right answers. `print(hard_model(seed))` shows one.

A model is a shape, such as a chain, with findings of any sort on its variables. Each part adds its nodes to the
network, and its density to an integral, in which whatever has a closed form is already summed out.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, product

import numpy as np
from hard_references import SCALES, Axis, Integral, Unresolved, names_in, value

import likeliest as lk

KINDS = ("single", "chain", "tree", "common effect", "loop", "unknown spread", "sum of parts", "tight block")
YES_NO = ["yes", "no"]
# Each family's scale, and its law with the location m and the spread w on that scale.
FAMILIES = {
    "normal": ("linear", "Normal({m}, {w})"),
    "t": ("linear", "Student({df}, {m}, {w})"),
    "Laplace": ("linear", "Laplace({m}, {w})"),
    "uniform": ("linear", "Uniform({m} - 2 * {w}, {m} + 2 * {w})"),
    "lognormal": ("log", "Lognormal({m}, {w})"),
    "gamma": ("log", "Gamma(1 / {w}^2, {w}^2 * Exp({m}))"),
    "Weibull": ("log", "Weibull(1 / {w}, Exp({m}))"),
    "exponential": ("log", "Exponential(Exp({m}))"),
    "beta": ("logit", "Beta((1 + Exp({m})) / {w}^2, (1 + 1 / Exp({m})) / {w}^2)"),
}
ON_SCALE = {"linear": "{0}", "log": "Ln({0})", "logit": "Ln({0} / (1 - {0}))"}
# Doubling the grids moves the answers of the first 1,000 seeds by less than their allowance.
ACCURACY = 3e-6


@dataclass(frozen=True)
class Question:
    """P(variable = state); with no state, the variable's mean; with no variable, ln P(e). `right` is within `error`."""

    variable: str | None
    state: str | None
    right: float
    std: float | None = None
    error: float = ACCURACY

    def ask(self, net, findings, **options):
        """Return likeliest's answer, its standard error, and the result that holds them."""
        if self.variable is None:
            result = net.log_evidence(findings, **options)
            return float(result), result.standard_error, result
        result = net.query(self.variable, findings, **options)
        if self.state is None:
            return result.mean, result.standard_error, result
        return result[self.state], result.standard_error[self.state], result

    def grade(self, answer, standard_error):
        """An answer is right within 4 standard errors, and good if these are small too."""
        if not abs(answer - self.right) <= 4 * standard_error + self.error:
            return "wrong"
        useful = 0.005 if self.state else 0.02 * self.std if self.variable else 0.02
        return "good" if standard_error < useful else "vague"


@dataclass(frozen=True)
class HardModel:
    kind: str
    net: lk.Network
    findings: dict
    questions: list[Question]
    features: list[str]
    source: str = field(repr=False)

    def __str__(self):
        return "\n".join(map(str, [f"{self.kind}: {self.features}", self.source, self.findings, *self.questions]))


@dataclass
class Quantity:
    """A variable, or a text over several. It lies some units from the centre on its scale, unless it is `heavy`."""

    text: str
    scale: str
    centre: float
    unit: float
    heavy: bool = False

    def line(self, at_centre=0.0, per_unit=1.0):
        slope = per_unit / self.unit
        return f"({at_centre - slope * self.centre:.9g} + {slope:.9g} * {ON_SCALE[self.scale].format(self.text)})"


class Draft:
    def __init__(self, rng):
        self.rng, self.numbers, self.features, self.n_hidden = rng, count(), set(), 0
        self.laws, self.equations, self.discrete, self.bins, self.findings = {}, {}, {}, {}, {}
        # `truth` is one draw, often far in a tail, about which the findings are placed.
        self.truth, self.axes, self.likelihoods, self.aliases = {}, {}, [], {}
        self.means, self.chances, self.tilts, self.accuracy = {}, {}, ["1"], ACCURACY

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, p):
        return self.rng.random() < p

    def size(self, low, high):
        return float(f"{np.exp(self.rng.uniform(np.log(low), np.log(high))):.3g}")

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def on_axes(self, text):
        return re.sub(r"\b\w+\b", lambda word: self.aliases.get(word[0], word[0]), text)

    def law(self, family, m, w, df=(4, 5, 8)):
        self.features.add(family)
        return FAMILIES[family][1].format(m=m, w=w, df=self.pick(*df))

    def draw(self, law, tail=None):
        law = value(law, self.truth)
        return float(self.pick(law.isf, law.isf, law.ppf)(tail) if tail else law.ppf(self.rng.uniform(0.02, 0.98)))

    def hide(self, law, table=None):
        name, self.n_hidden = self.name("X"), self.n_hidden + 1
        (self.laws if table is None else table)[name] = law
        return name

    def axis(self, x, log_density):
        far = 12 * 4.0 ** np.arange(1, 10 if x.heavy else 3)
        edges = x.centre + x.unit * (np.r_[-far[::-1], -12:13:1.5, far] + self.rng.uniform(-0.7, 0.7))
        self.axes[x.text] = Axis(self.on_axes(log_density), x.scale, np.unique(edges.clip(*SCALES[x.scale][3])))
        return x

    def cause(self, stem, p):
        name = self.name(stem)
        self.discrete[name] = lk.Discrete(name, YES_NO, [p, 1 - p]), f"yes with {p}"
        self.axes[name], self.truth[name] = Axis(f'Ln(If({name} = "yes", {p}, 1 - {p}))'), "no"
        self.chances[name] = f'1.0 * ({name} = "yes")'
        self.features |= {"rare cause"} if p < 1e-3 else set()
        return f'{name} = "yes"'

    # Hidden variables

    def variable(self, law, x, tail=None):
        """Give x, whose node exists, an axis with this law."""
        self.axis(x, f"{law}.logpdf({x.text})")
        self.means[x.text] = x.text, "0"
        to_value, to_scale, _, _ = SCALES[x.scale]
        self.truth[x.text] = self.draw(law, tail)
        if tail:
            self.features.add("tail")
            reach = np.clip(to_scale(self.truth[x.text]), x.centre - 10 * x.unit, x.centre + 10 * x.unit)
            self.truth[x.text] = float(to_value(reach))
        return x

    def twisted(self, m, unit):
        """Return a location that a rare fault may shift, and how far in a tail the truth lies."""
        if self.chance(0.35):
            p = self.size(1e-8, 1e-3)
            return f"If({self.cause('Fault', p)}, {m + self.size(3, 8) * unit:.6g}, {m})", p * self.size(0.01, 3)
        return m, self.size(1e-14, 1e-4) if self.chance(0.45) else None

    def root(self, *families, plain=False):
        family = self.pick(*families or FAMILIES)
        scale = FAMILIES[family][0]
        w = self.size(0.01, 100) if scale == "linear" else 1 if family == "exponential" else self.size(0.25, 1.8)
        w = min(w, 1.1) if family == "beta" else w
        m = round(self.rng.normal() * (self.pick(0, 3, 30) * w if scale == "linear" else 1.5), 3)
        x = Quantity("", scale, m, w * max(w, 1) if family == "gamma" else w, family in ("t", "Laplace"))
        (m, tail), vague = (m, None) if plain else self.twisted(m, w), False
        if not plain and isinstance(m, float) and scale != "logit" and self.chance(0.35):
            x.centre, x.unit, x.heavy = m + w * self.rng.uniform(-1, 1), w / self.size(30, 3000), True
            vague, tail = True, None
        elif tail and scale == "linear" and self.chance(0.3):
            w, x.heavy = f"If({self.cause('Fault', max(tail, 1e-8))}, {self.size(5, 100) * w:.6g}, {w})", True
        x.text = self.hide(law := self.law(family, m, w))
        self.variable(law, x, tail)
        for states in product(YES_NO, repeat=len(names_in(law))):
            self.axes[x.text].cut(value(law, dict(zip(names_in(law), states, strict=True))).ppf([0, 0.5, 1]))
        if vague:
            self.features.add("vague prior")
            self.truth[x.text] = float(SCALES[scale][0](x.centre))
            for _ in range(self.pick(2, 3, 12)):
                self.reading(x, "t", 0.7)
        return x

    def child(self, parent, last=False):
        """A last child may be tied more tightly, or with corners, since its noise can then be the axis."""
        if last and self.chance(0.4):
            family = self.pick("normal", "t", "Laplace", "uniform")
            w, m, noise = (
                self.size(1e-4, 0.01) if self.chance(0.5) else self.size(0.1, 1),
                parent.line(),
                self.name("Z"),
            )
            self.features |= {"tight link"} if w < 0.1 else set()
            law = self.law(family, "{0}", "{1}")
            self.axis(Quantity(noise, "linear", 0, 1, family == "t"), f"{law.format(0, 1)}.logpdf({noise})")
            self.axes[noise].cut(-2, 0, 2)
            name = self.hide(law.format(m, w))
            self.truth[name], self.aliases[name] = self.draw(self.laws[name]), f"({m} + {w} * {noise})"
            self.means[name] = name, "0"
            return Quantity(name, "linear", 0, 1, True)
        family = self.pick("normal", "t", *([] if parent.heavy else ["lognormal", "gamma", "Weibull", "beta"]))
        scale, w = FAMILIES[family][0], self.size(0.06, 1.2)
        unit = self.size(0.1, 10) if scale == "linear" else self.size(0.15, 0.6)
        x = Quantity("", scale, round(self.rng.normal() * 3 * unit, 2), unit, parent.heavy or family == "t")
        m = parent.line(x.centre, unit * self.rng.uniform(0.6, 1.1))
        if scale == "linear" and self.chance(0.2):
            self.features.add("several modes")
            m, x.heavy = f"({x.centre} + {unit} * ({parent.line()}^2 / 4 - 1))", True
        x.text = self.hide(law := self.law(family, m, f"{w * unit:.3g}"))
        return self.variable(law, x, self.size(1e-8, 1e-3) if self.chance(0.1) else None)

    # Findings

    def at(self, x):
        """Return the true value of x, and the length of a unit there."""
        true = float(value(x.text, self.truth))
        return true, x.unit * {"linear": 1, "log": true, "logit": true * (1 - true)}[x.scale]

    def cut(self, x, *values):
        if x.text in self.axes:
            self.axes[x.text].cut(*values)

    def see(self, law, seen, log_likelihood=None, table=None):
        name = self.name("Y")
        (self.laws if table is None else table)[name], self.findings[name] = law, seen
        self.likelihoods.append(self.on_axes(log_likelihood or f"{law}.logpdf({seen})"))

    def width(self, x):
        return self.size(0.003 if x.text in self.axes else 0.08, 1)

    def span(self, true, unit):
        self.features.add("interval")
        half = unit * self.pick(self.size(1e-4, 0.02), self.size(0.05, 1))
        return self.pick((true - half, true + half), (true - half, true + half), (true, np.inf), (-np.inf, true))

    def reading(self, x, family=None, w=None, off=0.0):
        smooth = ["normal", "t", "t"]
        family = family or self.pick(*smooth, *(["Laplace", "uniform"] if x.text in self.axes else []))
        unit = self.at(x)[1]
        w = float(f"{(w or self.width(x)) * unit:.3g}")
        seen = self.draw(law := self.law(family, x.text, w, df=(1, 2, 3, 4))) + off * unit
        ends = self.span(seen, w) if not off and self.chance(0.2) else None
        for end in ends or [seen]:
            self.cut(x, end + w * np.array([-128, -32, -8, -2, 0, 2, 8, 32, 128]))
        self.see(law, ends or seen, ends and f"Ln(Between({law}, {ends[0]}, {ends[1]}))")

    def skewed(self, x):
        """A positive reading, a share or a count."""
        family = self.pick("lognormal", "gamma", "Weibull", "exponential", "beta", "Poisson", "Poisson", "binomial")
        true = float(value(x.line(), self.truth))
        m = x.line(-0.5 * true + (np.log(self.size(0.5, 300)) if family == "Poisson" else self.rng.normal()), 0.5)
        m = f"Max(-20, Min(20, {m}))" if x.heavy else m
        if family in FAMILIES:
            return self.see(law := self.law(family, m, self.size(0.05, 1)), self.draw(law))
        self.features.add(family)
        share = x.text if x.scale == "logit" else f"1 / (1 + 1 / Exp({m}))"
        law = f"Poisson(Exp({m}))" if family == "Poisson" else f"Binomial({self.pick(5, 40, 1000)}, {share})"
        seen = int(self.draw(law))
        if family == "Poisson" and self.n_hidden < 5 and self.chance(0.5):
            # A gamma rate between them makes the count negative binomial.
            shape = self.size(0.4, 30)
            rate, odds = self.hide(f"Gamma({shape}, Exp({m}) / {shape})"), f"(1 + {shape} / Exp({m}))"
            self.means[rate] = f"{shape + seen} / {odds}", f"{shape + seen} / {odds}^2"
            law = f"NegativeBinomial({shape}, 1 / (1 + Exp({m}) / {shape}))"
            return self.see(f"Poisson({rate})", seen, f"{law}.logpmf({seen})")
        return self.see(law, seen, f"{law}.logpmf({seen})")

    def outliers(self, x):
        """Readings in two clusters, or with one astray."""
        how, w, (true, unit) = self.pick("heavy tails", "indicator", "Bernoulli"), self.width(x) / 2, self.at(x)
        offs = self.pick([0, 0, 1], [0, 0, 0, 1], [0, 0, 1, 1], [0, 1], [1, 1, 0, 0, 0])
        self.features |= {f"outlier by {how}"} | ({"several modes"} if sum(offs) * 3 > len(offs) else set())
        gap, p = self.pick(-1, 1) * self.size(1.5, 6), self.size(1e-8 if self.chance(0.4) else 0.01, 0.1)
        good, bad = f"{w * unit:.3g}", f"{self.size(3, 30) * unit:.3g}"
        for off in offs:
            seen = true + unit * (off * gap + w * self.rng.normal())
            self.cut(x, seen + w * unit * np.array([-8, -2, 2, 8]))
            if how == "heavy tails":
                self.reading(x, "t", w, off * gap)
            elif how == "indicator":
                self.see(f"Normal({x.text}, If({self.cause('Broken', p)}, {bad}, {good}))", seen)
            else:
                a, b = f"Normal({true:.6g}, {bad})", f"Normal({x.text}, {good})"
                mixed = f"Ln({p} * {a}.pdf({seen}) + (1 - {p}) * {b}.pdf({seen}))"
                self.see(f"If(Bernoulli({p}), {a}, {b})", seen, mixed, self.equations)

    def folded(self, x):
        """A reading that cannot tell two sides apart."""
        self.features.add("several modes")
        (true, unit), gap, w = self.at(x), self.pick(-1, 1) * self.size(0.3, 2.5), self.width(x) / 2
        fold = float(f"{true - gap * unit:.9g}")
        form, slope = self.pick(("({})^2", 2 * abs(gap)), ("Abs({})" if x.text in self.axes else "({})^2", 1))
        self.cut(x, fold, *(fold + unit * (side * gap + w * np.array([-16, -4, 0, 4, 16])) for side in (-1, 1)))
        m = form.format(f"({x.text} - {fold}) / {unit:.9g}")
        self.see(law := self.law(self.pick("normal", "t"), m, f"{w * slope:.3g}"), self.draw(law))

    def switch(self, x, edge, unit):
        """Add a discrete child that turns to yes near the edge. Return its name, and the chance of yes."""
        how, name = self.pick("step", "Probit", "Logit", *([] if x.text in self.bins else ["bins"])), self.name("Alarm")
        low, high, slope = self.size(1e-10, 0.01), self.size(0.5, 0.99), self.size(2, 300) / unit
        self.features.add("threshold")
        self.cut(x, edge + np.array([-16, -4, 0, 4, 16]) / slope)
        chance = f"If({x.text} > {edge}, {high}, {low})"
        if how == "step":
            node = lk.Categorical(name, YES_NO, lambda v: [p := np.where(v > edge, high, low), 1 - p], [x.text])
        elif how == "bins":
            self.bins[x.text] = [-np.inf, edge, np.inf]
            node = lk.Discrete(name, YES_NO, [[low, 1 - low], [high, 1 - high]], [x.text])
        else:
            node = getattr(lk, how)(name, YES_NO, -slope * edge, weights={x.text: slope})
            chance = f"{how}({slope} * ({x.text} - {edge}))"
        self.discrete[name] = node, f"yes with {chance}, by {how}"
        return name, chance

    def threshold(self, x):
        true, unit = self.at(x)
        if self.chance(0.25):
            self.features.add("threshold")
            self.cut(x, true)
            jump = self.size(2, 8)
            return self.see(f"Normal(If({x.text} > {true}, {jump}, 0), 1)", jump + self.rng.normal())
        name, chance = self.switch(x, true, unit)
        self.findings[name] = "yes"
        return self.likelihoods.append(f"Ln({chance})")

    def interval(self, x):
        """On x itself, or on its sum, product or maximum with a new variable."""
        true, unit = self.at(x)
        if self.n_hidden >= 5 or x.text in self.equations or self.chance(0.3):
            low, high = self.findings[x.text] = self.span(true, unit)
            self.cut(x, low, high)
            self.means.pop(x.text)
            return self.likelihoods.append(f"Ln(1.0 * ({low} < {x.text}) * ({x.text} < {high}))")
        how = self.pick("sum", "maximum", *([] if x.scale == "linear" else ["product"]))
        self.features.add(f"interval on a {how}")
        w, skewed = self.size(0.2, 1.4), ["lognormal", "gamma", "Weibull", "exponential"]
        law, text, inverse = {
            "sum": (self.law(self.pick(*skewed), f"{np.log(unit):.3g}", w), "{} + {}", "{} - {}"),
            "product": (self.law(self.pick(*skewed, "beta"), 0, w), "{} * {}", "{} / {}"),
            "maximum": (self.law(self.pick("t", "uniform"), true, w * unit), "Max({}, {})", "If({1} > {0}, -inf, {0})"),
        }[how]
        self.truth[other := self.hide(law)] = self.draw(law)
        ends = self.span(float(value(text := text.format(x.text, other), self.truth)), unit)
        self.cut(x, *(end - side * unit * np.r_[0, 0.1 ** np.arange(7)] for end in ends for side in (-1, 1)))
        low, high = (inverse.format(end, x.text) for end in ends)
        return self.see(text, ends, f"Ln(Between({law}, {low}, {high}))", self.equations)

    def observe(self, x):
        sorts = [self.reading, self.skewed, self.outliers, self.folded]
        if x.text in self.axes and x.text not in self.findings:
            sorts += [self.threshold, self.interval, self.interval]
        self.pick(*sorts)(x)

    # Shapes. Each returns the quantities that get a finding, and those that may.

    def single(self):
        return [x := self.root()], [x]

    def chain(self):
        xs, n = [self.root()], self.pick(2, 3, 4, 5)
        while len(xs) < n:
            xs.append(self.child(xs[-1], last=len(xs) == n - 1))
        return xs[-1:], xs[:-1]

    def tree(self):
        inner = [self.root()]
        inner += [self.child(inner[0])] if self.chance(0.6) else []
        return [self.child(inner[-(i % 2)], last=True) for i in range(self.pick(2, 3))], inner

    def join(self, a, b):
        """Return something that depends on both."""
        if self.chance(0.3):
            return Quantity(f"({a.line(1, 0.5)} * {b.line(1, 0.5)})", "linear", 0, 1, True)
        return Quantity(f"({a.line()} {self.pick('+', '-')} {b.line()})", "linear", 0, 1, True)

    def common_effect(self):
        a = self.root()
        if self.chance(0.5):
            xs = [a, *(self.root(plain=True) for _ in range(self.pick(1, 2)))]
            return [self.join(xs[0], other) for other in xs[1:]], [*xs, self.child(xs[-1], last=True)]
        # The total is the axis, in place of its second term.
        b = self.child(a) if self.chance(0.5) else a
        adds, w = b.scale == "linear", self.size(0.2, 1.5) * b.unit
        law = self.law(self.pick("normal", "t") if adds else self.pick("lognormal", "gamma", "Weibull"), 0, w)
        term, total = self.hide(law), self.name("Total")
        self.equations[total] = f"{b.text} {'+' if adds else '*'} {term}"
        self.aliases[term] = f"({total} {'-' if adds else '/'} {b.text})"
        self.truth[term], self.means[term], self.means[total] = self.draw(law), (term, "0"), (total, "0")
        self.truth[total] = float(value(self.equations[total], self.truth))
        x = Quantity(total, "linear" if adds else "log", b.centre, b.unit, True)
        self.features.add(f"interval on a {'sum' if adds else 'product'}")
        # Heavy tails follow the ridge between the two axes further out than the grids resolve it.
        self.accuracy *= 30
        self.interval(self.axis(x, f"{law}.logpdf({term})" + ("" if adds else f" - Ln({b.text})")))
        return [], [a, b, Quantity(term, x.scale, 0, w, True)]

    def loop(self):
        left, right = [root := self.root()], [root]
        for side in [left, right, left, right][: self.pick(2, 2, 3, 4)]:
            side.append(self.child(side[-1]))
        return [self.join(left[-1], right[-1])], left + right[1:]

    def unknown_spread(self):
        """Readings with an unknown centre and spread, or groups that are pooled by them (Neal's funnel)."""
        x = self.root("normal", "t", "uniform", "Laplace")
        law = self.law(self.pick("lognormal", "gamma", "exponential"), f"{np.log(x.unit):.3g}", self.size(0.5, 1.2))
        spread = self.variable(law, Quantity(self.hide(law), "log", np.log(x.unit), 1)).text
        if self.chance(0.5):
            law = self.law(self.pick("normal", "t"), x.text, spread)
            for i in range(self.pick(3, 5, 10)):
                self.see(law, self.draw(law, 1e-4 if i == 2 else None))
            return [], [x]
        for _ in range(self.pick(2, 3)):
            group, noise = self.hide(f"Normal({x.text}, {spread})"), self.size(0.1, 2) * x.unit
            seen, pull = self.draw(self.laws[group]), f"({spread}^2 / ({spread}^2 + {noise**2}))"
            self.means[group] = f"{x.text} + {pull} * ({seen} - {x.text})", f"{pull} * {noise**2}"
            summed = f"Normal({x.text}, ({spread}^2 + {noise**2})^0.5).logpdf({seen})"
            self.see(f"Normal({group}, {noise})", seen, summed)
        return [x], []

    def sum_of_parts(self):
        """A sum of gammas with one scale is gamma, and each one's share of it is beta."""
        shapes, (m, tail) = [self.size(0.3, 8) for _ in range(self.pick(2, 3, 4, 5))], self.twisted(0.0, 0.3)
        prices, k, total = [self.size(0.1, 100) for _ in shapes], sum(shapes), self.name("Total")
        parts = [self.hide(f"Gamma({own}, Exp({m}) / {price})") for own, price in zip(shapes, prices, strict=True)]
        self.equations[total] = " + ".join(f"{price} * {part}" for price, part in zip(prices, parts, strict=True))
        mean = f"({shapes[0] / k / prices[0]} * {total})"
        self.means[parts[0]] = mean, f"{mean}^2 * {(k / shapes[0] - 1) / (k + 1)}"
        self.features.add("gamma")
        x = self.variable(f"Gamma({k}, Exp({m}))", Quantity(total, "log", np.log(k), k**-0.5), tail)
        if self.chance(0.4):
            return [x], [x]
        self.features.add("interval on a sum")
        self.interval(x)
        return [], []

    def tight_block(self):
        """Variables that are jointly normal on their scale, with a reading of the first. The last is the axis."""
        family, n = self.pick("lognormal", "lognormal", "normal"), self.pick(3, 4, 5)
        scale, (m, tail), noise = FAMILIES[family][0], self.twisted(0.0, 0.4), self.size(0.2, 2)
        names, seen = [self.hide(self.law(family, m, 0.4))], self.draw(self.law(family, 0, noise))
        on_scale, pull = ON_SCALE[scale].format, 0.16 / (0.16 + noise**2)
        summed = f"{self.law(family, m, np.hypot(0.4, noise))}.logpdf({seen})"
        self.see(self.law(family, on_scale(names[0]), noise), seen, summed)
        # Row i has variable i's weight on each one's own noise, once the reading is known.
        m, rows = f"({1 - pull} * {m} + {pull * SCALES[scale][1](seen)})", np.zeros((n, n))
        rows[0, 0] = noise * pull**0.5
        for i in range(1, n):
            weights = self.rng.dirichlet(np.ones(i)) * np.r_[self.rng.random(i - 1) < 0.5, 1]
            weights /= weights.sum()
            rows[i], rows[i, i] = weights @ rows[:i], self.pick(self.size(1e-4, 0.01), self.size(0.01, 0.5))
            terms = [f"{w} * {on_scale(name)}" for w, name in zip(weights, names, strict=True) if w]
            names.append(self.hide(self.law(family, " + ".join(terms), rows[i, i])))
        self.features.add("tight link")
        std, slope = np.linalg.norm(rows[-1]), rows[1] @ rows[-1] / (rows[-1] @ rows[-1])
        mean, left = f"({m} + {slope} * ({on_scale(names[-1])} - {m}))", np.sum((rows[1] - slope * rows[-1]) ** 2)
        lognormal = f"Exp({mean} + {left / 2})", f"Exp(2 * {mean} + {left}) * {np.expm1(left)}"
        self.means[names[1]] = lognormal if scale == "log" else (mean, f"{left}")
        return [x := self.variable(self.law(family, m, std), Quantity(names[-1], scale, 0, std), tail)], [x]

    # Questions

    def add_targets(self, integral, x):
        """Add an alarm near the posterior's middle, or a loss whose mean hangs on a rare event."""
        if not self.chances or self.chance(0.3):
            edge, unit = integral.upper_quantile(x.text, self.size(0.01, 0.9)), integral.moments(x.text)[1]
            name, self.chances[name] = self.switch(x, edge, unit)
        if self.chance(0.35):
            p, how = self.size(1e-8, 1e-4), self.pick("cause", "Bernoulli", "tail", "tail")
            if how == "tail":
                self.cut(x, edge := integral.upper_quantile(x.text, p))
                event, chance = f"{x.text} > {edge}", f"(1.0 * ({x.text} > {edge}))"
                self.tilts.append(chance)
            else:
                event, chance = self.cause("Disaster", p) if how == "cause" else f"Bernoulli({p})", p
            name, loss, usual = self.name("Loss"), float(f"{self.size(10, 1000) / p:.3g}"), "Lognormal(2, 0.5)"
            self.features.add("rare loss")
            self.equations[name], (mean, variance) = f"If({event}, {loss}, 0) + {usual}", value(usual, {}).stats()
            return {name: (f"{loss} * {chance} + {mean}", f"{loss**2} * {chance} * (1 - {chance}) + {variance}")}
        return {}

    def node(self, name, law):
        """The same law may be written as a Gaussian, an Equation or a Continuous node."""
        parents, bins = names_in(law), self.bins.get(name)
        if law.startswith("Normal") and not re.search(r"If|Ln|Abs|\^|\) \* \(", law) and self.chance(0.6):
            zeros = dict.fromkeys(parents, 0.0)
            mean, std = value(law, zeros).args
            weights = {parent: value(law, zeros | {parent: 1.0}).args[0] - mean for parent in parents}
            if not names_in(law.rpartition(",")[2]):
                return lk.Gaussian(name, mean, std, weights=weights, bins=bins)
        if re.match("Normal|Uniform|Lognormal|Beta|Poisson|Binomial", law) and self.chance(0.7):
            return lk.Equation(name, law, bins=bins)
        return lk.Continuous(
            name, lambda *given: value(law, dict(zip(parents, given, strict=True))), parents, bins=bins
        )

    def finish(self, kind, doubled):
        seen, others = getattr(self, kind.replace(" ", "_"))()
        for x in [*seen, *(x for x in others if self.chance(0.4))]:
            self.observe(x)
        texts = " ".join([*self.laws.values(), *self.equations.values()])
        if not self.features & {"interval", "threshold"} and set(re.findall(r"\w+(?=\()|\^", texts)) <= {
            "Normal",
            "If",
        }:
            raise Unresolved
        start = {name: axis.edges for name, axis in self.axes.items()}
        integral = Integral(self.axes, self.likelihoods)
        integral.refine()
        on_axes = [name for name in self.axes if name in self.laws or name in self.equations]
        losses = self.add_targets(integral, Quantity(self.pick(*on_axes), "linear", 0, 1))
        integral.refine(self.tilts)
        if doubled:
            for name in (name for name, edges in start.items() if edges is not None):
                self.axes[name].halve()
            integral.refine(self.tilts, max_panels=1000)
        questions = [Question(None, None, integral.log_total(), error=self.accuracy)]
        for name in self.rng.permutation(list(self.chances))[:1].tolist():
            questions.append(Question(name, "yes", integral.moments(self.chances[name])[0], error=self.accuracy))
        means = {name: self.means[name] for name in self.rng.permutation(list(self.means))[: 2 - len(losses)].tolist()}
        for name, texts in (means | losses).items():
            mean, std = integral.moments(*map(self.on_axes, texts))
            error = self.accuracy * (min(mean, std) if name in losses else std)
            questions.append(Question(name, None, mean, std, error))
        nodes = [self.node(*item) for item in self.laws.items()] + [node for node, _ in self.discrete.values()]
        nodes += [lk.Equation(name, text, bins=self.bins.get(name)) for name, text in self.equations.items()]
        texts = self.laws | self.equations | {name: text for name, (_, text) in self.discrete.items()}
        source = "\n".join(f"{node.name} ({type(node).__name__}): {texts[node.name]}" for node in nodes)
        findings = {
            name: tuple(end if np.isfinite(end) else None for end in seen) if isinstance(seen, tuple) else seen
            for name, seen in self.findings.items()
        }
        return HardModel(kind, lk.Network(nodes), findings, questions, sorted(self.features), source)


def hard_model(seed, doubled=False):
    """Return the model of this seed. `doubled` works out its answers on grids twice as fine, to check them."""
    for attempt in count():
        with suppress(Unresolved):
            return Draft(np.random.default_rng([seed, attempt])).finish(KINDS[seed % len(KINDS)], doubled)
    return None
