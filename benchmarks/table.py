"""A benchmark's rows, their verdicts, and the Markdown table that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, field

COLUMNS = ("work", "first call", "warm", "rival", "ratio", "target", "met", "notes")


@dataclass
class Row:
    """Times are in seconds, and None where they were not measured."""

    work: str
    first: float | None = None
    warm: float | None = None
    rival: float | None = None
    speedup: float | None = None  # target: at least this many times as fast as the rival
    growth: float | None = None  # target: at most this many times the time of `rival`, a smaller job
    limit: float | None = None  # target: at most this long; warm, if that was measured
    provisos: dict[str, bool | None] = field(default_factory=dict)  # further targets, and whether each held
    note: str = ""
    failed: bool = False  # a wrong answer or a crash, as opposed to a missed target

    @property
    def ratio(self) -> float | None:
        if self.warm is None or self.rival is None:
            return None
        return self.warm / self.rival if self.growth else self.rival / self.warm

    @property
    def targets(self) -> dict[str, bool | None]:
        ratio, time = self.ratio, self.first if self.warm is None else self.warm
        found: dict[str, bool | None] = {}
        if self.speedup:
            found[f"≥ {self.speedup:,g}×"] = None if ratio is None else ratio >= self.speedup
        if self.growth:
            found[f"≤ {self.growth:,g}×"] = None if ratio is None else ratio <= self.growth
        if self.limit:
            found[f"≤ {duration(self.limit)}"] = None if time is None else time <= self.limit
        return found | self.provisos

    @property
    def verdict(self) -> str:
        """Empty unless a target was missed, or all were measured and met."""
        results = [result if result is None else bool(result) for result in self.targets.values()]
        if self.failed:
            return "FAILED"
        if False in results:
            return "no"
        return "yes" if results and None not in results else ""

    def __str__(self) -> str:
        times = map(duration, (self.first, self.warm, self.rival))
        ratio = "" if self.ratio is None else f"{figure(self.ratio)}×"
        return _line([self.work, *times, ratio, ", ".join(self.targets), self.verdict, self.note])


def figure(value: float) -> str:
    """To three significant figures, with no exponent."""
    return f"{float(f'{value:.3g}'):,.12g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    units = ("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)
    name, size = next((unit for unit in units if float(f"{seconds:.3g}") >= unit[1]), units[-1])
    return f"{figure(seconds / size)} {name}"


def markdown(heading: Sequence[str], rows: Sequence[Row]) -> str:
    lines = [*(f"- {line}" for line in heading), "", _line(COLUMNS), _line(["---"] * len(COLUMNS))]
    return "\n".join([*lines, *map(str, rows)]) + "\n"


def _line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"
