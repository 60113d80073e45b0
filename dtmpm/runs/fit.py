"""The fit job: from an input with a few labels to a finished run."""

import platform
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np

from dtmpm import __version__, files
from dtmpm.data.dataset import Dataset
from dtmpm.data.inputs import RUN_STORE, Input, open_dataset
from dtmpm.data.labels.answers import label_rule
from dtmpm.data.labels.gaps import GAP_WORDS
from dtmpm.data.labels.hints import Hints
from dtmpm.data.labels.overlay import Labels, agreement_in, relabel, with_classes, with_labels
from dtmpm.data.readers.options import TableOptions
from dtmpm.engine.cluster import connect, require_visible
from dtmpm.engine.source import Names
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.learners.methods import DEFAULT_METHOD, HINTS_METHOD, METHODS, make_settings
from dtmpm.learners.summary import as_json, summarise
from dtmpm.outputs import keep_private, placing, require_apart
from dtmpm.runs.classes import choose_classes
from dtmpm.runs.guidance import name_guides
from dtmpm.runs.harm import reliance
from dtmpm.runs.hints import kept_hints, require_method, source_hints, with_hinted_classes
from dtmpm.runs.influence import Glance, leading
from dtmpm.runs.lost_labels import lost_labels
from dtmpm.runs.notes import write_notes
from dtmpm.runs.progress import measure_progress
from dtmpm.runs.run import Run
from dtmpm.runs.writer import RunWriter, writing_run
from dtmpm.trust.profile import take_profile

Inherit = Callable[[Run, Dataset], dict[str, Any]]

_LIBRARIES = ("dask", "distributed", "numpy", "pyarrow", "scipy", "zarr")


@dataclass(frozen=True)
class FitOptions:
    """What the user chose, as JSON values. `settings` and `table` leave out what is at its default."""

    method: str = DEFAULT_METHOD
    settings: dict[str, Any] = field(default_factory=dict)
    positive: str | None = None
    labels: list[str] = field(default_factory=list)
    table: dict[str, Any] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    hints: list[str] = field(default_factory=list)

    def like(self, run: Run, data: Input) -> "FitOptions":
        """Take from an earlier run whatever is not chosen here. Its labels files come before these."""
        earlier = FitOptions(**run.summary["options"])
        return FitOptions(
            self.method,
            {**(earlier.settings if self.method == earlier.method else {}), **self.settings},
            self.positive or earlier.positive,
            [*(name for name in earlier.labels if name not in self.labels), *self.labels],
            {**(earlier.table if data.kind == run.summary["input"]["kind"] else {}), **self.table},
            hints=self.hints,
            descriptions=self.descriptions or (earlier.descriptions if self.method == earlier.method else {}),
        )


def fit(
    data: Input,
    out: str,
    options: FitOptions,
    *,
    given: Labels | None = None,
    hints: Hints | None = None,
    like: Run | None = None,
    since: Run | None = None,
    inherit: Inherit | None = None,
    overwrite: bool = False,
    resume: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Run:
    """Labels that are `given` stand in place of the data's. The summary counts changes `since` a run.

    Labels that the run it is `like` had from files are kept, and so are its hints, unless there are
    `hints` already. Those of the options' files lie over either.
    `inherit` sees the run and its rows just before it is finished, and returns changes to its manifest.
    """
    options = replace(options, labels=list(map(files.absolute, options.labels)))
    options = replace(options, hints=list(map(files.absolute, options.hints)))
    hints = hints or (like.hints if like and options.method in (DEFAULT_METHOD, HINTS_METHOD) else None)
    require_method(options.method, bool(hints or options.hints))
    settings = make_settings(options.method, options.settings)
    if options.descriptions and options.method != DEFAULT_METHOD:
        raise InputError(
            f"Only the {DEFAULT_METHOD} method learns from --describe. Leave it or --method out."
        )
    require_apart(out, [*data.urls, *options.labels, *options.hints])
    size = data.size()
    preload = [__name__, METHODS[options.method].module]
    with (
        placing(out),
        writing_run(out, overwrite=overwrite, resume=resume) as writer,
        connect(workers, scheduler, size=size, preload=preload),
        ExitStack() as scratch,
    ):
        earlier = writer.resumed_options
        if earlier.get("method") == options.method and earlier.get("dtmpm") != __version__:
            # The same command must go on with the defaults of the version that began it.
            now = as_json(asdict(settings))
            kept = {name: earlier[name] for name in now.keys() & earlier.keys() if earlier[name] != now[name]}
            settings = make_settings(options.method, kept | options.settings)
        return _fit(data, writer, options, settings, given, hints, like, since, inherit, scratch)


def _fit(
    data: Input,
    writer: RunWriter,
    options: FitOptions,
    settings: Any,
    given: Labels | None,
    hints: Hints | None,
    like: Run | None,
    since: Run | None,
    inherit: Inherit | None,
    scratch: ExitStack,
) -> Run:
    started = time.perf_counter()
    require_visible(writer.marker)
    if data.is_copied and all(map(files.is_local, [writer.url, *data.urls])):
        keep_private(writer.url, data)
    with _noted_warnings() as input_warnings:
        table, copy = TableOptions(**options.table), files.join(writer.folder, RUN_STORE)
        stored = open_dataset(
            data,
            table,
            copy,
            has_label_files=bool(options.labels or given or options.descriptions or hints or options.hints),
        )
        dataset = with_labels(relabel(stored, given) if given else stored, options.labels, table)
        if like and (kept := lost_labels(like, stored, dataset, options.labels, table)):
            dataset = with_labels(stored, options.labels, table, kept)
        dataset = with_classes(dataset, options.descriptions)
        agreement = agreement_in(dataset)
        if hints or options.hints:
            hints, dataset = _with_hints(hints, stored, dataset, options, writer.folder, scratch)
        if options.descriptions and len(dataset.classes) < 2:
            raise InputError(f"Only the class {dataset.classes[0]!r} is described. Describe the others too.")
        class_ratio = options.settings.get("class_ratio")
        source, classes = choose_classes(dataset.source(), dataset.classes, options.positive, class_ratio)
    guides = name_guides(options.descriptions, classes, dataset.encoding)
    source = replace(source, names=Names(classes, dataset.encoding.feature_name), guides=guides)
    parameters = as_json(asdict(settings))
    chosen = {"method": options.method, "positive": options.positive, **parameters, "dtmpm": __version__}
    if options.descriptions:
        chosen["descriptions"] = options.descriptions
    if hints:
        chosen["hints"] = hints.identity
    if finished := writer.begin({"data": dataset.identity, "options": chosen}):
        return finished

    hooks = writer.hooks(source_hints(hints, dataset.classes, source.class_map) if hints else None)
    result = METHODS[options.method].learner(source, settings, hooks)

    scratch.close()
    blocks = writer.blocks(source.sizes)
    counts = np.sum([block["counts"] for block in blocks], axis=0)
    summary = summarise(result, options.method, source, classes, counts)
    glance = Glance.at(source)
    summary |= {
        "leading_features": leading(dataset, source, result.model, glance),
        **agreement,
        "seconds": round(time.perf_counter() - started, 3),
        "warnings": [*input_warnings, *result.warnings],
        "input": {"kind": data.kind, "urls": data.urls, "identity": stored.identity},
        "options": asdict(options),
        "parameters": parameters,
        "seed": settings.random_state,
        "versions": _versions(),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    about = {
        "estimator": METHODS[options.method].estimator,
        "parameters": parameters,
        "classes": list(classes),
        "encoding": dataset.encoding.to_json(),
        "origins": vars(source.origins),
        "attributes": {
            "n_features_in_": source.n_features,
            "n_iter_": result.rounds,
            "converged_": result.converged,
            "history_": result.history,
            **{f"{name}_": value for name, value in result.details.items()},
        },
    }
    content = {"summary": as_json(summary), "blocks": blocks, "tables": getattr(stored, "sources", [])}
    content |= {"hints": hints.to_json()} if hints else {}
    relied = reliance(result.model, stored.encoding, glance.X)
    profile = take_profile(stored.source(), stored.encoding, glance.X, relied, verify=False)
    write_notes(writer.folder, profile, result.held_out)
    if inherit:
        content |= inherit(writer.preview(result.model, about, content), stored)
    content["summary"] |= measure_progress(writer.preview(result.model, about, content), since)
    return writer.commit(result.model, about, content)


def _with_hints(
    earlier: Hints | None,
    stored: Dataset,
    labeled: Dataset,
    options: FitOptions,
    folder: str,
    scratch: ExitStack,
) -> tuple[Hints, Dataset]:
    """Keep the hints, placed for as long as the `scratch` is open, and add their classes."""
    table = TableOptions(**options.table)
    unlabeled = label_rule(stored, table).unlabeled
    classes = GAP_WORDS if unlabeled == "" else labeled.classes
    hints = scratch.enter_context(kept_hints(folder, earlier, options.hints, stored, table.charset, classes))
    settled = list(options.descriptions) if len(options.descriptions) > 1 else None
    hints = replace(hints, classes=hints.classes or settled)
    return hints, with_hinted_classes(labeled, hints, options.method, unlabeled, warns=bool(options.hints))


@contextmanager
def _noted_warnings() -> Iterator[list[str]]:
    """Collect doubts about the input, so that they are kept in the run and printed with the learner's."""
    noted: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DtmpmWarning)
            yield noted
    except InputError:  # A doubt may be what explains the refusal.
        for note in caught:
            warnings.showwarning(note.message, note.category, note.filename, note.lineno)
        raise
    noted += dict.fromkeys(str(note.message) for note in caught if note.category is DtmpmWarning)


def _versions() -> dict[str, str]:
    return {
        "dtmpm": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in _LIBRARIES},
    }
