"""Samples, and the Markdown that they are published as."""

from dataclasses import dataclass, field
from statistics import median, quantiles

_HEADINGS = ("Work", "fleetns", "Compared with", "Its time", "Ratio", "Target", "Result")


@dataclass
class Timing:
    """Seconds, beside those of a peer. `target` is the highest ratio of the medians that meets it."""

    work: str
    peer: str
    target: float | None = None
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)

    def cells(self):
        ratio = median(self.ours) / median(self.theirs)
        figures = _spread(self.ours), self.peer, _spread(self.theirs), f"{ratio:.2f}"
        return self.work, *figures, *_judged(ratio, self.target)


class Tail(Timing):
    """Judged by its 99th percentile, and `target` is in milliseconds."""

    def cells(self):
        ours, theirs = (quantiles(seconds, n=100)[-1] * 1000 for seconds in (self.ours, self.theirs))
        figures = _tail(ours, self.ours), self.peer, _tail(theirs, self.theirs), f"{ours / theirs:.2f}"
        return self.work, *figures, *_judged(ours, self.target, " ms")


@dataclass
class Memory:
    work: str
    mebibytes: float
    target: int | None

    def cells(self):
        verdict = _judged(self.mebibytes, self.target, " MiB")
        return self.work, f"{self.mebibytes:.1f} MiB", "", "", "", *verdict


@dataclass
class Amount:
    """A count or a cost that has no peer, such as requests or seconds of CPU."""

    work: str
    value: float
    unit: str
    target: float | None

    def cells(self):
        verdict = _judged(self.value, self.target, f" {self.unit}")
        return self.work, f"{round(self.value, 1):g} {self.unit}", "", "", "", *verdict


@dataclass
class Idle:
    """`requests` counts those to the API server by (verb, resource)."""

    work: str
    requests: dict[tuple[str, str], int]
    ref_checks: int
    fetches: int

    def cells(self):
        counts = [f"{count} {verb} {resource}" for (verb, resource), count in sorted(self.requests.items())]
        seen = f"{', '.join(counts)}; git: {self.ref_checks} ref checks, {self.fetches} fetches"
        quiet = all(verb == "watch" or resource == "leases" for verb, resource in self.requests)
        verdict = "met" if quiet and not self.fetches else "MISSED"
        return self.work, seen, "", "", "", "only watches, the lease and the ref check", verdict


def markdown(rows):
    lines = [_HEADINGS, ["---"] * len(_HEADINGS), *(row.cells() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _judged(value, target, unit=""):
    if target is None:
        return "none", ""
    return f"at most {target:g}{unit}", "met" if value <= target else "MISSED"


def _tail(p99, seconds):
    middle, worst = median(seconds) * 1000, max(seconds) * 1000
    return f"{p99:.1f} ms (median {middle:.1f}, worst {worst:.1f}, n={len(seconds)})"


def _spread(seconds):
    scale, digits, unit = (1000, 1, "ms") if median(seconds) < 0.2 else (1, 2, "s")
    middle, low, high = (f"{pick(seconds) * scale:.{digits}f}" for pick in (median, min, max))
    return f"{middle} {unit} ({low} to {high}, n={len(seconds)})"
