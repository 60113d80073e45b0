"""What the server and its worker both need to know. The server imports no learner."""

from dataclasses import dataclass, field
from typing import Any, Literal

ANSWERS, CERTIFICATE, REPORT = "answers.csv", "certificate.json", "report.html"
ExportName = Literal["labels.csv", "labels.parquet", "answers.csv", "certificate.json", "report.html"]


@dataclass(frozen=True)
class Outlook:
    """What the latest refit found. `doubts` holds the doubted label of each row, the worst first.

    Only the `strong` ones are marked, as most of the others are right.
    """

    progress: dict[str, Any] | None = None
    doubts: dict[int, str] = field(default_factory=dict)
    strong: frozenset[tuple[int, str]] = frozenset()
    guesses: dict[int, list[tuple[str, float]]] = field(default_factory=dict)
