"""A run's raw figures: saving them, and making the pages from them."""

import json
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self

from benchmarks import report
from benchmarks.chart import chart
from benchmarks.load_generator import BenchmarkError
from benchmarks.pages import write_results
from benchmarks.report import Outcome
from benchmarks.rows import ROWS, Reading

_CHART = "performance.svg"


@dataclass(frozen=True)
class Results:
    conditions: str
    """When, on what, and in how many rounds."""
    outcomes: list[Outcome]

    def save(self, path: Path) -> None:
        rows = {
            each.row.name: {"kafka": list(map(astuple, each.kafka)), "kop": list(map(astuple, each.kop))}
            for each in self.outcomes
        }
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"conditions": self.conditions, "rows": rows}), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        """Goals and wording are today's, whatever they were at the run."""
        try:
            saved = json.loads(path.read_text(encoding="utf-8"))
            outcomes = [
                Outcome(row, *([Reading(*each) for each in saved["rows"][row.name][side]] for side in ("kafka", "kop")))
                for row in ROWS
                if row.name in saved["rows"]
            ]
            return cls(saved["conditions"], outcomes)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise BenchmarkError(f"{path} does not hold the figures of a full run: {error!r}") from error

    def publish(self, repository: Path) -> None:
        docs, image = repository / "docs", f"![Each row's ratio against its goal]({_CHART})"
        (docs / _CHART).write_text(chart(self.outcomes), encoding="utf-8")
        write_results(
            docs / "performance.md", "bench", f"{self.conditions}\n\n{image}\n\n{report.table(self.outcomes)}"
        )
        write_results(repository / "README.md", "bench", report.headline(self.outcomes))
