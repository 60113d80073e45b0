"""The labelling loop in Python."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dtmpm.core.blas import one_blas_thread
from dtmpm.data.labels.agreement import agreement, agreement_warnings
from dtmpm.data.labels.votes import Vote, annotator_name
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import DtmpmWarning, InputError, as_argument, wording
from dtmpm.labeling.audit import NothingToAuditError
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.disputes import dispute_marks
from dtmpm.labeling.nightly.update import update, waiting_rows
from dtmpm.labeling.project import answers, guidance, signoff
from dtmpm.labeling.project.actions import Author
from dtmpm.labeling.project.advisor import Advisor
from dtmpm.labeling.project.finish import Oracle, finish
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.goal import goal_with
from dtmpm.labeling.project.hints import add_hints
from dtmpm.labeling.project.planner import NextStep, Planner
from dtmpm.labeling.project.python_values import (
    as_list,
    as_table_options,
    as_terms,
    hints_table,
    indexed_by_id,
    labels_by_id,
    spelt,
    usable_labels,
)
from dtmpm.labeling.project.refresh import open_project
from dtmpm.labeling.project.search import Condition, search
from dtmpm.labeling.project.status import describe, status
from dtmpm.labeling.results import amendments_of
from dtmpm.labeling.review import next_for_review
from dtmpm.labeling.sheets import require_sheet, write_sheet
from dtmpm.labeling.subject import audit_marks
from dtmpm.runs.export import export, tabulations
from dtmpm.trust.risk import Terms

Path = str | os.PathLike[str]

LAZY_ROWS = 5_000_000  # Beyond this, `export` gives a Dask frame.


@contextmanager
def _python_call() -> Iterator[None]:
    with wording(as_argument), one_blas_thread():
        yield


_in_python = _python_call()


class Project:
    """A folder that holds some rows, every label given to them, and what was made from those.

    `data` starts a project: a path or several, a pandas or Dask frame, an array or a list of strings.
    `options` are those of `dtmpm ingest`, such as `id="key"` or `text=["body"]`. With `classes`, any
    other label is refused until it is added. `refresh` reads changed data again and keeps the labels.
    `annotator` says who answers through this object. Where named people differ, their majority stands.
    """

    @_in_python
    def __init__(
        self,
        folder: Path,
        data: Any = None,
        *,
        classes: Iterable[Any] = (),
        annotator: str | None = None,
        seed: int | None = None,
        refresh: bool = False,
        workers: int | None = None,
        scheduler: str | None = None,
        **options: Any,
    ) -> None:
        self._space: Workspace = open_project(
            os.fspath(folder),
            data,
            as_table_options(options),
            classes=[spelt(name) for name in as_list(classes)],
            seed=seed,
            refresh=refresh,
            workers=workers,
            scheduler=scheduler,
        )
        self._author = Author("python").signed(spelt(annotator))
        self._advisor = Advisor(self._space)

    @property
    def folder(self) -> str:
        return self._space.folder

    @property
    def classes(self) -> list[str]:
        return self._space.log.classes()

    @property
    def descriptions(self) -> dict[str, str]:
        return guidance.descriptions(self._space)

    @property
    def labels(self) -> pd.DataFrame:
        """The current labels, with their origins and times, indexed by id."""
        frame = answers.answers_table(self._space).to_pandas()
        frame = frame.assign(time=pd.to_datetime(frame["time"], utc=True))
        return frame.drop(columns="id").set_axis(self._index(frame["id"]))

    @property
    def summary(self) -> dict[str, Any] | None:
        """What `dtmpm fit --json` prints, for the newest fit over all the rows."""
        run = signoff.newest_run(self._space)
        return signoff.with_agreement(self._space, run).summary if run else None

    @_in_python
    def suggest(
        self,
        n: int = 20,
        *,
        find: Any = None,
        review: bool = False,
        novel: bool = False,
        disputed: bool = False,
        out: Path | None = None,
    ) -> pd.DataFrame:
        """Return the rows most worth labelling or, with `find`, the likeliest to be of that class.

        With `review`, return the most doubtful of the rows that are neither answered nor accepted.
        With `novel`, return the rows least like any that has a label, one for each cluster.
        With `disputed`, return rows on which annotators are tied. The next answer to each settles it.
        The model is first brought up to date on a kept sample. `out` also writes the rows as a sheet.
        """
        if disputed and (novel or review or find is not None):
            raise InputError("disputed=True cannot go with find, review or novel. Ask for one kind of rows.")
        if disputed:
            disputes = answers.offer_disputes(self._space, n)
            return self._rows(list(disputes), out, dispute_marks(disputes))
        if novel and (review or find is not None):
            raise InputError("novel=True cannot go with find or review. Ask for one kind of rows at a time.")
        if novel:
            origins = self._advisor.novel(n)
        elif review:
            with self._space.cluster(next_for_review.__module__):
                rows = next_for_review(signoff.results(self._space)[0], self._space.ledger, n)
            origins = dict.fromkeys(rows.tolist(), answers.SOUGHT)
        else:
            origins = self._advisor.suggest(n) if find is None else self._advisor.find(spelt(find), n)
        self._space.rows.offer(origins)
        return self._rows(list(origins), out, {"origin": list(origins.values())})

    @_in_python
    def search(self, text: str = "", where: Iterable[tuple[str, str, Any]] = (), n: int = 20) -> pd.DataFrame:
        """Return the first rows that hold every word, and meet every condition such as ("age", ">", 60)."""
        conditions = [Condition(str(column), how, spelt(value)) for column, how, value in where]
        rows: list[int] = []
        for found, _ in search(self._space.dataset, text, conditions):
            if len(rows := rows + found[: n - len(rows)].tolist()) >= n:
                break
        self._space.rows.offer(dict.fromkeys(rows, answers.SOUGHT))
        return self._rows(rows)

    @_in_python
    def mistakes(self, n: int = 20) -> pd.DataFrame:
        """Return the labels that the model doubts most, with the class that it expects."""
        refit = self._advisor.refit()
        doubts, names = (refit.doubts()[:n], refit.classes) if refit else ([], ())
        found = [(names[doubt.given], names[doubt.likely], doubt.probability) for doubt in doubts]
        ids = self._space.rows.ids([doubt.row_number for doubt in doubts])
        return pd.DataFrame(found, self._index(ids), ["label", "likely", "probability"])

    @_in_python
    def label(
        self, labels: Mapping[Any, Any] | pd.Series | pd.DataFrame | Path, *, charset: str | None = None
    ) -> int:
        """Store labels by id, all or none, and return how many rows changed. They are on disk on return.

        Give a mapping, a series, a frame with a column "label", or a filled sheet. Gaps are passed over.
        A column "annotator" says who gave each label.
        """
        if isinstance(labels, str | os.PathLike):
            return answers.record_sheets(self._space, [os.fspath(labels)], self._author, charset)
        labels = indexed_by_id(labels, self._id_column)
        if not isinstance(labels, pd.DataFrame) or "annotator" not in set(labels) - set(
            self._space.about["columns"]
        ):
            return self._record(labels_by_id(labels))
        votes: dict[str, list[Vote]] = {}
        for name, own in labels.groupby(labels["annotator"].map(spelt).to_numpy(), sort=False):
            annotator = annotator_name(str(name)) or self._author.annotator
            for id_, label in labels_by_id(own, corrects=bool(name)).items():
                votes.setdefault(id_, []).append(Vote(label, annotator))
        return self._record(votes)

    @_in_python
    def skip(self, ids: Iterable[Any]) -> int:
        """Leave rows without a label, and suggest them no more."""
        return self._record(dict.fromkeys(map(spelt, as_list(ids))))

    @property
    def _id_column(self) -> str | None:
        header = self._space.dataset.encoding.header
        return header.id if header else None

    def _record(self, labels: Mapping[str, str | list[Vote] | None]) -> int:
        known = self._space.rows
        rows = known.find(labels)
        return answers.record(self._space, known, {rows[id_]: labels[id_] for id_ in labels}, self._author)

    def undo(self) -> bool:
        """Take back the newest call that changed labels or classes, and say whether there was one.

        A named annotator takes back only their own.
        """
        return self._space.log.undo(self._author, self._author.own) is not None

    def redo(self) -> bool:
        """Do again what `undo` last took back, and say whether there was any. A new change ends that."""
        return self._space.log.redo(self._author, self._author.own) is not None

    def add_classes(self, *names: Any) -> None:
        self._space.log.add_classes(map(spelt, names), self._author)

    @_in_python
    def describe(self, descriptions: Mapping[Any, str | None]) -> None:
        """Say what some classes mean, and add those that are new. A blank description means the name.

        With an embedded column, the project can then label every row before any answer.
        """
        if not isinstance(descriptions, Mapping | pd.Series):
            raise InputError("Give the descriptions as {class: description}.")
        given = {spelt(name): spelt(text) for name, text in descriptions.items()}
        guidance.describe_classes(self._space, given, self._author)

    @_in_python
    def hint(self, guesses: pd.DataFrame | pd.Series | Mapping[Any, Any] | Path) -> int:
        """Keep another system's guesses, which never become labels, and return how many rows have one.

        Give a frame indexed by id, with "label" and perhaps "probability"; a series; a mapping; or a file.
        """
        guesses = indexed_by_id(guesses, self._id_column)
        given = [os.fspath(guesses)] if isinstance(guesses, str | os.PathLike) else hints_table(guesses)
        count, doubts = add_hints(self._space, given)
        _warn(doubts)
        return count

    def rename_class(self, old: Any, new: Any) -> None:
        """If `new` is a class already, the two are merged."""
        self._space.log.rename_class(spelt(old), spelt(new), self._author)

    def remove_class(self, name: Any) -> None:
        """Remove a class that has no labels."""
        self._space.log.remove_class(spelt(name), self._author)

    @_in_python
    def progress(self) -> dict[str, Any] | None:
        """Return the estimated error, class shares and learning curve, how annotators agree, and advice."""
        progress = Planner(self._space, self._advisor, self._goal()).progress(
            signoff.training_entries(self._space)
        )
        agreed = agreement(self._space.log.votes())
        return progress and {**progress, "class_shares": dict(progress["class_shares"]), "agreement": agreed}

    @_in_python
    def fit(self) -> "Project":
        """Label every row from all the labels. Accepted rows keep their certified labels."""
        summary = signoff.fit_all(self._space).summary
        _warn([*summary["warnings"], *agreement_warnings(summary.get("agreement"))])
        return self

    @_in_python
    def audit(
        self,
        n: int = 400,
        *,
        max_error: float = 0.05,
        confidence: float = 0.95,
        scope: str = "accepted",
        min_precision: Mapping[Any, float] | None = None,
        min_recall: Mapping[Any, float] | None = None,
        seed: int | None = None,
        out: Path | None = None,
    ) -> pd.DataFrame:
        """Return a random sample to label from the top. Asked again, it returns the rows still to do."""
        terms = as_terms(max_error, confidence, scope, min_precision, min_recall)
        seed = None if seed is None else int(seed)
        if out is not None:
            require_sheet(os.fspath(out), False, self._space.sources)
        try:
            audit, rows = signoff.start_audit(self._space, int(n), terms, seed)
        except NothingToAuditError:
            return self._rows([])
        _warn(audit.draw.advice)
        return self._rows(list(rows), out, audit_marks(rows))

    @_in_python
    def finish(
        self,
        ask: Callable[[pd.DataFrame], Any],
        *,
        max_error: float | None = None,
        confidence: float | None = None,
        scope: str | None = None,
        min_precision: Mapping[Any, float] | None = None,
        min_recall: Mapping[Any, float] | None = None,
        budget: int | None = None,
        seed: int | None = None,
    ) -> Certificate:
        """Put rows to `ask` until the table is within the terms, or `budget` rows have been asked about.

        `ask` gets a frame indexed by id, and returns labels as `label` takes them. If it raises, every
        earlier answer is kept, and `finish` goes on from there when it is called again. Terms that are left
        out are those of the goal set on the page, or else 5% of the whole table with 95% confidence.
        """

        def answered(ids: list[str], values: pa.Table, step: NextStep) -> Iterator[tuple[str, str]]:
            rows = values.to_pandas().set_axis(self._index(ids))
            rows.attrs = step.to_json()
            found: dict[str, str] = {}
            with suppress(TimeoutError):
                found = usable_labels(ask(rows))
            yield from found.items()

        oracle = Oracle(f"the function {getattr(ask, '__name__', type(ask).__name__)}", answered)
        terms = self._goal(max_error, confidence, scope, min_precision, min_recall)
        certificate = finish(self._space, self._advisor, oracle, terms, budget, seed)
        _warn(certificate.warnings)
        return certificate

    @_in_python
    def plan(self, max_error: float | None = None, confidence: float | None = None) -> dict[str, Any]:
        """Say what to do next for the whole table, and about how many answers remain."""
        planner = Planner(self._space, self._advisor, self._goal(max_error, confidence))
        with self._space.cluster():
            return planner.step(draws=False).to_json()

    @_in_python
    def update(self, data: Any = None, **options: Any) -> dict[str, Any]:
        """Take in new or changed rows and the answers so far, and return how the guarantee stands."""
        status = update(self._space, data, (), self._author, as_table_options(options)).status
        _warn(status["drift"])
        return status

    @_in_python
    def pending(self, out: Path | None = None) -> pd.DataFrame:
        """Return the rows that updates have put to a person, and that have no answer yet."""
        origins = waiting_rows(self._space)
        return self._rows(list(origins), out, {"origin": list(origins.values())})

    @_in_python
    def certify(self) -> Certificate:
        """Return what the audit's answers show, and keep it in the project."""
        certificate = signoff.certify_audit(self._space)[1]
        _warn(certificate.warnings)
        return certificate

    @_in_python
    def export(
        self, out: Path | None = None, *, extras: Collection[str] = (), overwrite: bool = False
    ) -> Any:
        """Return every row's label as a frame indexed by id, with `status` once certified.

        Above five million rows it is a lazy Dask frame. With `out`, write a CSV or Parquet file instead
        and return its number of rows. `extras` may name "source", "probabilities" and "columns".
        """
        run, certificate = signoff.results(self._space)
        amendments, extras = amendments_of(run, self._space.ledger, certificate), as_list(extras)
        with self._space.cluster(export.__module__):
            if out is not None:
                self._space.require_apart(os.fspath(out))
                return export(run, amendments, os.fspath(out), extras=extras, overwrite=overwrite)
            tabulate, calls = tabulations(run, amendments, extras)
            if run.summary["rows"] <= LAZY_ROWS:
                return _as_frame(pa.concat_tables(run_tasks(tabulate, calls, title="Exporting")))
        import dask.dataframe as dd

        signoff.keep_run(self._space, run)
        meta = _block_frame(calls[0], tabulate).iloc[:0]
        return dd.from_map(_block_frame, calls, args=[tabulate], meta=meta, enforce_metadata=False)

    @_in_python
    def report(self, out: Path, *, overwrite: bool = False) -> None:
        """Write the HTML report, which leads with the certificate if there is one."""
        from dtmpm.report.page import write_report

        run, certificate = signoff.results(self._space)
        with self._space.cluster():
            write_report(run, os.fspath(out), certificate=certificate, overwrite=overwrite)

    def _goal(
        self,
        max_error: float | None = None,
        confidence: float | None = None,
        scope: str | None = None,
        min_precision: Mapping[Any, float] | None = None,
        min_recall: Mapping[Any, float] | None = None,
    ) -> Terms:
        goal = goal_with(
            self._space,
            max_error=max_error,
            confidence=confidence,
            scope=scope,
            min_precision=min_precision,
            min_recall=min_recall,
        )
        return as_terms(goal.max_error, goal.confidence, goal.scope, goal.min_precision, goal.min_recall)

    def _rows(
        self, rows: Sequence[int], sheet: Path | None = None, marks: Mapping[str, Sequence[str]] | None = None
    ) -> pd.DataFrame:
        dataset, numbers = self._space.dataset, np.array(rows, np.int64)
        if sheet is not None:
            require_sheet(os.fspath(sheet), False, self._space.sources)
            write_sheet(os.fspath(sheet), dataset, numbers, marks or {})
        return dataset.originals(numbers).to_pandas().set_axis(self._index(self._space.rows.ids(rows)))

    def _index(self, ids: Iterable[str]) -> pd.Index:
        if self._space.about["whole_ids"]:
            return pd.Index(list(map(int, ids)), np.int64, name="id")
        return pd.Index(list(ids), str, name="id")

    def __repr__(self) -> str:
        facts = "".join(f"\n  {name}: {text}" for name, text in describe(status(self._space)))
        return f"Project({self.folder!r}){facts}"

    def _repr_html_(self) -> str:
        left = 'style="text-align: left; vertical-align: top"'
        lines = [("Project", self.folder), *describe(status(self._space))]
        rows = (
            f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(text)}</td></tr>" for name, text in lines
        )
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, DtmpmWarning, stacklevel=4)


def _as_frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas().set_index("id")


def _block_frame(call: tuple[Any, ...], tabulate: Callable[..., pa.Table]) -> pd.DataFrame:
    return _as_frame(tabulate(*call))
