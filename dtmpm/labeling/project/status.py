"""How a project stands, without fitting anything."""

from collections.abc import Mapping
from typing import Any

from dtmpm.data.labels.agreement import agreement, describe_agreement
from dtmpm.labeling.certify import recorded_certificate
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.folder import Workspace

_LISTED_CLASSES = 20


def status(space: Workspace) -> dict[str, Any]:
    """Return JSON values. `run` is the summary of the newest fit over all the rows."""
    counts, run, audit = space.log.counts(), signoff.newest_run(space), signoff.open_audit(space)
    certificate = recorded_certificate(run, space.ledger) if run else None
    return {
        "kind": "project",
        "project": space.folder,
        "sources": space.about["urls"],
        "rows": space.about["rows"],
        "seed": space.seed,
        "labeled": sum(counts.values()),
        "skipped": space.log.n_skipped(),
        "agreement": agreement(space.log.votes()),
        "classes": list(counts),
        "labeled_counts": list(counts.values()),
        "run": run.summary if run else None,
        "is_behind": signoff.is_behind(space),
        "audit": {"rows": len(audit.rows), "answered": len(audit.answers)} if audit else None,
        "certificate": certificate.to_json() if certificate else None,
        "notice": str(notice) if (notice := space.source_notice()) else None,
    }


def describe(found: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return a status as headings and their lines."""
    classes = [
        f"{name} {count:,}" for name, count in zip(found["classes"], found["labeled_counts"], strict=True)
    ]
    if len(classes) > _LISTED_CLASSES:
        classes[_LISTED_CLASSES:] = [f"and {len(classes) - _LISTED_CLASSES} more"]
    run, audit, certificate = found["run"], found["audit"], found["certificate"]
    lines = [
        ("Data", f"{found['rows']:,} rows" + "".join(f" from {url}" for url in found["sources"][:1])),
        ("Warning", found["notice"]),
        ("Labels", f"{found['labeled']:,} given, {found['skipped']:,} skipped"),
        ("People", describe_agreement(found["agreement"])),
        ("Classes", ", ".join(classes)),
        ("Fit", run and _fit_line(run, found["is_behind"])),
        ("Audit", audit and f"{audit['answered']:,} of {audit['rows']:,} rows answered"),
        ("Certified", certificate and " ".join(certificate["statement"][:2])),
    ]
    return [(name, text) for name, text in lines if text]


def _fit_line(run: Mapping[str, Any], is_behind: bool) -> str:
    low, high = run["error_interval"]
    line = (
        f"on {run['labeled']:,} labels; by its own estimate, {low:.0%} to {high:.0%} of its labels are wrong"
    )
    if run["error_estimate"] is None:
        line = f"on {run['labeled']:,} labels; its error is unknown"
    return line + "; the labels have changed since" * is_behind
