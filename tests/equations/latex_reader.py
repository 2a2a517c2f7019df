"""Reads the LaTeX of a model's equations as a person would, and works out its log density.

The reading shares no code with stanmagic, so tests and benchmarks can hold the equations to Stan.
"""

import re
from functools import cache, reduce

import numpy as np
from scipy import linalg, special, stats

TOKEN = re.compile(r"\\text\{[^{}]*\}|\\[A-Za-z]+|\\.|\d+(?:\.\d+)?|\S")
COMPARISONS = {
    "=": np.equal,
    r"\ne": np.not_equal,
    "<": np.less,
    r"\le": np.less_equal,
    ">": np.greater,
    r"\ge": np.greater_equal,
}


class Unsupported(Exception):
    """This reader lacks a function or a distribution, or the model is partly in Stan."""


def rep_matrix(value, *sizes):
    """Of a number, or of a row: no program that is read repeats a column."""
    return np.full(np.int_(sizes), value) if sizes[1:] else np.tile(value, (int(sizes[0]), 1))


class Discrete:
    def __init__(self, chances):
        self.logpmf = lambda k: np.log(chances[int(k) - 1])


class Density:
    def __init__(self, logpdf):
        self.logpdf = logpdf


def ordered(cdf):
    return lambda eta, cuts: Discrete(np.diff([0, *cdf(cuts - eta), 1]))


def lkj_cholesky(eta):
    def logpdf(root):
        rows = np.arange(1, len(root) + 1)
        return np.sum((len(root) - rows + 2 * eta - 2) * np.log(np.diag(root)))

    return Density(logpdf)


DISTRIBUTIONS = {
    "Bernoulli": stats.bernoulli,
    "Beta": stats.beta,
    "BetaBinomial": stats.betabinom,
    "Binomial": stats.binom,
    "Categorical": Discrete,
    "Cauchy": stats.cauchy,
    "Dirichlet": stats.dirichlet,
    "DiscreteRange": lambda first, last: stats.randint(first, last + 1),
    "Exponential": lambda rate: stats.expon(0, 1 / rate),
    "Flat": lambda: Density(lambda _: 0),
    "Gamma": lambda shape, rate: stats.gamma(shape, 0, 1 / rate),
    "InvGamma": lambda shape, scale: stats.invgamma(shape, 0, scale),
    "LKJ": lambda eta: Density(lambda matrix: (eta - 1) * np.linalg.slogdet(matrix)[1]),
    "LKJCholesky": lkj_cholesky,
    "Laplace": stats.laplace,
    "LogNormal": lambda mean, sd: stats.lognorm(sd, 0, np.exp(mean)),
    "Logistic": stats.logistic,
    "MultiNormal": stats.multivariate_normal,
    "MultiNormalCholesky": lambda mean, root: stats.multivariate_normal(mean, root @ root.T),
    "NegBinomial2": lambda mean, phi: stats.nbinom(phi, phi / (phi + mean)),
    "Normal": stats.norm,
    "OrderedLogistic": ordered(special.expit),
    "OrderedProbit": ordered(special.ndtr),
    "Poisson": stats.poisson,
    "StudentT": stats.t,
    "Uniform": lambda low, high: stats.uniform(low, high - low),
    "Weibull": lambda shape, scale: stats.weibull_min(shape, 0, scale),
}
FUNCTIONS = {
    "append_row": lambda a, b: np.hstack([a, b]) if np.ndim(a) < 2 else np.vstack([a, b]),
    "cholesky_decompose": lambda matrix: linalg.cholesky(matrix, lower=True),
    "cols": lambda matrix: matrix.shape[1],
    "cumulative_sum": np.cumsum,
    "diag_matrix": np.diag,
    "diag_pre_multiply": lambda vector, matrix: vector[:, None] * matrix,
    "dot_product": np.dot,
    "dot_self": lambda vector: vector @ vector,
    "elt_divide": np.divide,
    "exp": np.exp,
    "gp_exp_quad_cov": lambda x, a, r: a**2 * np.exp(-(np.subtract.outer(x, x) ** 2) / 2 / r**2),
    "lgamma": special.gammaln,
    "log": np.log,
    "log10": np.log10,
    "log_sum_exp": lambda *values: special.logsumexp(values),
    "logit": special.logit,
    "max": lambda *values: np.max(values),
    "mean": np.mean,
    "min": lambda *values: np.min(values),
    "modulus": np.fmod,
    "Phi": special.ndtr,
    "quad_form_diag": lambda matrix, vector: matrix * np.outer(vector, vector),
    "rep_matrix": rep_matrix,
    "rep_vector": lambda value, count: np.full(int(count), value),
    "rows": len,
    "sd": lambda values: np.std(values, ddof=1),
    "size": len,
    "softmax": special.softmax,
    "sum": np.sum,
    "to_vector": lambda values: np.ravel(values, "F"),
    "trunc": np.trunc,
}


def log_chance(distribution, value):
    return (getattr(distribution, "logpmf", None) or distribution.logpdf)(value)


def times(a, b):
    if np.ndim(a) == np.ndim(b) == 1 and len(a) != len(b):  # A column times a row.
        return np.outer(a, b)
    return a @ b if np.ndim(a) and np.ndim(b) else a * b


def lifted(function, *parts):
    return lambda counters: function(*(part(counters) for part in parts))


def pick(value, indexes):
    """Index as Stan does: from 1, and each axis on its own."""
    value = np.asarray(value)
    for axis, index in reversed(list(enumerate(indexes))):
        if not isinstance(index, slice):
            index = np.asarray(index, int) - 1
            assert np.all(index >= 0)
        value = value[(slice(None),) * axis + (index,)]
    return value[()]


class Parser:
    """Turns LaTeX into functions of a dictionary of counters."""

    def __init__(self, latex, reading):
        self.tokens, self.at, self.reading = [*TOKEN.findall(latex), ""], 0, reading

    def sees(self, *tokens):
        return self.tokens[self.at : self.at + len(tokens)] == list(tokens)

    def takes(self, *tokens):
        if is_seen := self.sees(*tokens):
            self.at += len(tokens)
        return is_seen

    def needs(self, *tokens):
        assert self.takes(*tokens), (tokens, self.tokens[self.at :])

    def next(self):
        self.at += 1
        return self.tokens[self.at - 1]

    def braced(self, read=None):
        self.needs("{")
        inside = (read or self.sum)()
        self.needs("}")
        return inside

    def word(self):
        letters = []
        while not self.sees("}"):
            letters.append(self.next())
        return "".join(letters).replace("\\", "")

    def listed(self, read=None):
        items = [(read or self.sum)()]
        while self.takes(","):
            items.append((read or self.sum)())
        return items

    def bracketed(self, read, ends="()"):
        self.needs(r"\left", ends[0])
        inside = read()
        self.needs(r"\right", ends[1])
        return inside

    def condition(self):
        tests = self.comparison()
        while self.sees(r"\text{ and }") or self.sees(r"\text{ or }"):
            is_and, other = "and" in self.next(), self.comparison()
            tests = self.connected(tests, other, is_and)
        return tests

    @staticmethod
    def connected(first, second, is_and):
        return lambda c: (first(c) and second(c)) if is_and else (first(c) or second(c))

    def comparison(self):
        left = self.sum()
        tests = []
        while self.tokens[self.at] in COMPARISONS:
            sign, right = COMPARISONS[self.next()], self.sum()
            tests.append(lifted(lambda a, b, sign=sign: np.all(sign(a, b)), left, right))
            left = right
        return (lambda counters: all(test(counters) for test in tests)) if tests else left

    def sum(self):
        total = lifted(np.negative, self.product()) if self.takes("-") else self.product()
        while self.sees("+") or self.sees("-"):
            total = lifted(np.add if self.next() == "+" else np.subtract, total, self.product())
        return total

    def product(self):
        factors = self.power()
        while self.sees(r"\,") or self.sees(r"\cdot") or self.sees(r"\odot"):
            multiply = np.multiply if self.next() == r"\odot" else times
            factors = lifted(multiply, factors, self.power())
        return factors

    def power(self):
        base = self.atom()
        if self.takes("^", "{", r"\top", "}"):
            return lifted(np.transpose, base)
        return lifted(np.float_power, base, self.braced()) if self.takes("^") else base

    def index(self):
        if self.takes(r"\cdot"):
            return lambda _: slice(None)
        low = (lambda _: 1) if self.sees("{", ":") else self.sum()
        if not self.takes("{", ":", "}"):
            return low
        high = (lambda _: None) if self.tokens[self.at] in ",}]" else self.sum()
        return lifted(lambda a, b: slice(int(a) - 1, b and int(b)), low, high)

    def family(self):
        """Return the distribution whose name comes next, if one does."""
        start = self.at
        if self.takes(r"\mathtt"):
            raise Unsupported("a distribution of the user's")
        if self.takes(r"\mathrm"):
            name = self.braced(self.word)
            is_half = self.takes("^", "{", "+", "}")
            if name == "Flat" or self.sees(r"\left", "("):
                if name not in DISTRIBUTIONS:
                    raise Unsupported(name)
                return DISTRIBUTIONS[name], is_half
        self.at = start
        return None, False

    def atom(self):
        token = self.tokens[self.at]
        if token[0].isdigit():
            self.at += 1
            return lambda _: float(token)
        if self.sees(r"\left", "("):
            inside = self.bracketed(self.condition)
            if not self.takes("_"):
                return inside
            indexes = self.braced(lambda: self.listed(self.index))
            return lifted(lambda value, *at: pick(value, at), inside, *indexes)
        if self.sees(r"\left", "["):
            return lifted(lambda *items: np.array(items), *self.bracketed(self.listed, "[]"))
        if self.sees(r"\left", "|"):
            return lifted(np.abs, self.bracketed(self.sum, "||"))
        if self.takes(r"\infty"):
            return lambda _: np.inf
        if self.takes("{", "-", r"\infty", "}"):
            return lambda _: -np.inf
        if self.takes(r"\frac"):
            return lifted(np.divide, self.braced(), self.braced())
        if self.takes(r"\sqrt"):
            return lifted(np.sqrt, self.braced())
        if self.takes(r"\mathbf", "{", "1", "}"):
            return lifted(float, self.bracketed(self.condition))
        if self.takes(r"\sum", "_"):
            return self.summation()
        if self.takes(r"\begin"):
            return self.cases()
        if self.takes(r"\Pr"):
            return self.bracketed(self.tail)
        if self.sees(r"\log") and not self.sees(r"\log", r"\left"):
            self.at += 1
            return lifted(np.log, self.atom())
        family, _ = self.family()
        if family:
            return self.bracketed(lambda: self.chance(family))
        if token in (r"\operatorname", r"\exp", r"\log") or self.sees(r"\Phi", r"\left"):
            return self.call()
        name, indexes = self.variable()
        return lambda counters: self.reading.value(name, [i(counters) for i in indexes], counters)

    def call(self):
        name = self.braced(self.word) if self.takes(r"\operatorname") else self.next()[1:]
        function = special.expit if self.takes("^", "{", "-", "1", "}") else FUNCTIONS.get(name)
        if function is None:
            raise Unsupported(name)
        return lifted(function, *self.bracketed(self.listed))

    def summation(self):
        self.needs("{")
        letter, _ = self.variable()
        self.needs("=")
        first = self.sum()
        self.needs("}", "^")
        last, term = self.braced(), self.product()
        return lambda c: sum(
            term(c | {letter: at}) for at in range(int(first(c)), int(last(c)) + 1)
        )

    def cases(self):
        self.braced(self.word)
        yes = self.sum()
        self.needs("&", r"\text{if }")
        test = self.condition()
        self.needs("\\\\")
        no = self.sum()
        self.needs("&", r"\text{otherwise}", r"\end")
        self.braced(self.word)
        return lambda counters: (yes if test(counters) else no)(counters)

    def tail(self):
        distribution = lifted(self.family()[0], *self.bracketed(self.listed))
        is_above = self.next() == ">"
        return lifted(lambda d, x: d.sf(x) if is_above else d.cdf(x), distribution, self.sum())

    def chance(self, family):
        value = self.sum()
        self.needs(r"\mid")
        return lifted(lambda d, x: np.exp(log_chance(d, x)), lifted(family, *self.listed()), value)

    def stem(self):
        if self.sees("{"):
            return self.braced(self.stem)
        token = self.next()
        if token == r"\overline":
            return f"mean of {self.braced(self.stem)}"
        if token in (r"\mathrm", r"\mathbf", r"\boldsymbol"):
            return self.braced(self.word)
        return token[6:-1] if token.startswith(r"\text{") else token.lstrip("\\")

    def label(self):
        word = self.reading.labels.get(self.tokens[self.at][6:-1])
        if word and self.tokens[self.at + 1] in ",}]":
            self.at += 1
            return word
        return self.index()

    def variable(self):
        name, indexes = self.stem(), []
        if self.takes("_", "{"):
            start, label = self.at, self.stem()
            is_label = self.tokens[self.at] in ",}" and not (
                self.at == start + 1 and label.isalpha()
            )
            is_label |= self.tokens[self.at] in ",}" and self.tokens[start].startswith("\\")
            longer = [n for n in (f"{name}_{label}", name + label) if n in self.reading.names]
            if label.isdigit() and name in self.reading.names:
                is_label &= not np.ndim(self.reading.values.get(name, []))
            if is_label and longer:
                name = longer[0]
                indexes = self.listed(self.label) if self.takes(",") else []
            else:
                self.at = start
                indexes = self.listed(self.label)
            self.needs("}")
        if self.takes("["):
            indexes = self.listed(self.label)
            self.needs("]")
        if self.sees("^", "{", "("):
            raise Unsupported("two variables of one name")
        at = [(lambda _, i=i: i[name]) if isinstance(i, dict) else i for i in indexes]
        return name, at


class Row:
    def __init__(self, latex, reading):
        self.reading = reading
        statement, _, conditions = latex.partition(r"\qquad")
        left, right = statement.split("&", 1)
        self.is_censored, self.left = "censored" in left, Parser(left, reading)
        parser = Parser(right, reading)
        self.is_definition = parser.takes("=")
        self.conditions = [self.condition(c.strip()) for c in conditions.split(r",\;") if c.strip()]
        if self.is_definition:
            (self.name, self.indexes), self.term = self.left.variable(), parser.sum()
        elif parser.takes(r"\mathrel", "{", "+", "}", "="):
            self.term = parser.sum()
        else:
            parser.needs(r"\sim")
            self.term = self.distributed(parser)
        parser.needs("")

    def distributed(self, parser):
        family, is_half = parser.family()
        arguments = parser.bracketed(parser.listed) if parser.sees(r"\left") else []
        distribution = lifted(cache_if_possible(family), *arguments)
        if self.is_censored:
            is_above = self.limit.next() == ">"
            tail = (lambda d, x: d.logsf(x)) if is_above else (lambda d, x: d.logcdf(x))
            return lifted(tail, distribution, self.limit.sum())
        value = self.left.sum()
        term = lifted(log_chance, distribution, value)
        if is_half:
            return lifted(lambda t, x: t + np.log(2) if x >= 0 else -np.inf, term, value)
        if not parser.takes(r"\text{ truncated to }"):
            return term

        def mass(d, low, high):
            return d.cdf(high) - d.cdf(low - 1 if hasattr(d, "pmf") else low)

        ends = parser.bracketed(parser.listed, "[]")
        return lifted(lambda t, m: t - np.log(m), term, lifted(mass, distribution, *ends))

    def condition(self, latex):
        """Return a function from the counters so far to the list of their continuations."""
        parser = Parser(latex, self.reading)
        if parser.takes(r"\text{known to be}"):
            self.limit = parser
        elif parser.takes(r"\text{if }"):
            test = parser.condition()
            return lambda counters: [counters] if test(counters) else []
        elif re.fullmatch(r"[^<>]+ = .*, .*", latex):
            letter, _ = parser.variable()
            parser.needs("=")
            first = parser.sum()
            assert parser.takes(",", r"\dots", ",") or parser.takes(",")
            last = parser.sum()
            return lambda c: [c | {letter: at} for at in range(int(first(c)), int(last(c)) + 1)]
        elif not (self.is_definition or re.search(r"\\text\{.* .*\}$", latex)):
            limit = parser.comparison()
            return lambda counters: [counters] if limit(counters) else self.breach(latex)
        return lambda counters: [counters]

    def breach(self, latex):
        raise AssertionError(f"A draw of Stan's is outside {latex}.")

    def cases(self):
        def extended(cases, condition):
            return [longer for counters in cases for longer in condition(counters)]

        return reduce(extended, self.conditions, [{}])


def cache_if_possible(family):
    """SciPy takes long to make a distribution, and a prior's arguments repeat."""
    cached = cache(family)
    return lambda *numbers: (family if any(map(np.ndim, numbers)) else cached)(*numbers)


class Reading:
    """The equations at one value of the data and parameters.

    `names` includes those of the variables that the equations define. `labels` has, for each word
    that stands for a number, that number for each variable.
    """

    def __init__(self, latex, values, names=(), labels=None):
        self.values, self.labels = values, labels or {}
        sections = dict(
            re.findall(r"textbf\{([^\n]*)\}\n\\begin\{align\*\}\n(.*?)\n\\end", latex, re.S)
        )
        if any("in Stan" in title and "Generated" not in title for title in sections):
            raise Unsupported("part of it is in Stan")
        rows = []
        for title, body in sections.items():
            for line in body.split(" \\\\\n") if "Generated" not in title else ():
                if line.startswith(" &"):
                    rows[-1] += line[2:].replace(r"\quad {}", " ")
                else:
                    rows.append(line)
        self.names = {*values, *names}
        self.rows = [Row(row, self) for row in rows]
        self.definitions = {}

    def elements(self, name):
        """Return a function for each element or part of a variable that a line defines."""
        if name not in self.definitions:
            own = self.definitions[name] = {}
            for row in self.rows:
                if row.is_definition and row.name == name:
                    for counters in row.cases():
                        place = tuple(index(counters) for index in row.indexes)
                        if place and place[-1] == slice(None):
                            place = place[:-1]
                        if any(isinstance(index, slice) for index in place):
                            raise Unsupported("a range on the left of a definition")
                        assert place not in own, f"{name}{place} is defined twice."
                        own[place] = cache(lambda row=row, c=counters: row.term(c))
        return self.definitions[name]

    def value(self, name, indexes, counters):
        if name in counters:
            return counters[name]
        if not (own := self.elements(name)):
            return (
                np.pi
                if name == "pi" and name not in self.values
                else pick(self.values[name], indexes)
            )
        single = 0
        while single < len(indexes) and np.isscalar(indexes[single]):
            single += 1
        for count in range(single, -1, -1):
            if tuple(indexes[:count]) in own:
                return pick(own[tuple(indexes[:count])](), indexes[count:])
        start = tuple(indexes[:single])
        following = {place[single] for place in own if place[:single] == start}
        rest = indexes[single + 1 :]
        wanted = pick(sorted(following), indexes[single : single + 1])
        return np.array([self.value(name, [*start, at, *rest], {}) for at in wanted])

    def log_density(self):
        added = (row for row in self.rows if not row.is_definition)
        return sum(float(row.term(counters)) for row in added for counters in row.cases())


def density_gaps(fit, latex, count=3):
    """Return the equations' log density less Stan's, at some of a fit's draws."""
    program, posterior = fit.model.program.as_written, fit.idata.posterior
    chosen = np.linspace(0, posterior.sizes["draw"] - 1, count).astype(int)
    draws = {d.name: posterior[d.name].values[0, chosen] for d in program.declared("parameters")}
    names = {name.partition("#")[0] for name in program.scopes.symbols}
    read = [
        Reading(latex, fit.data.values | {n: v[at] for n, v in draws.items()}, names).log_density()
        for at in range(count)
    ]
    stans = fit.model.compiled().log_density(fit.data.values, fit.settings, draws)
    assert np.ptp(stans) > 0.01, "The draws are too alike to show anything."
    return read - stans
