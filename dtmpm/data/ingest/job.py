"""The ingest job: read tables into a store, parsing each row once."""

import posixpath
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from dtmpm import files
from dtmpm.data.embedding.job import FEW_ROWS, Embedded, embed_rows
from dtmpm.data.encoding import Encoding
from dtmpm.data.encoding_fit import fit_encoding, settle_all
from dtmpm.data.ingest.grown import is_one_row_repeated
from dtmpm.data.ingest.merging import merge
from dtmpm.data.ingest.plan import Plan, expected_names, plan_append, plan_new, plan_predict
from dtmpm.data.ingest.relearning import relearned
from dtmpm.data.ingest.summary import IngestSummary
from dtmpm.data.ingest.totals import Totals, other_segments
from dtmpm.data.ingest.updating import recount
from dtmpm.data.ingest.writing import Findings, Intake, Watch
from dtmpm.data.labels.column import all_spellings, appended_classes, new_classes
from dtmpm.data.readers.base import TableFile
from dtmpm.data.readers.documents import open_documents, with_document_roles
from dtmpm.data.readers.files import form_of, open_tables
from dtmpm.data.readers.generated import LABEL, open_generated
from dtmpm.data.readers.options import NO_FORM, TableOptions
from dtmpm.data.readers.sources import find_files
from dtmpm.data.store.manifest import Transaction, digest, transaction
from dtmpm.data.store.schema import STORE_KIND, STORE_VERSION
from dtmpm.data.store.segments import Segment
from dtmpm.data.store.tables import Store, open_store
from dtmpm.engine.cluster import prefer_processes, require_visible
from dtmpm.errors import InputError

_NO_OPTIONS = TableOptions()
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_COMPRESSION_RATIO = 8
_PARSING_COST = 4
# With smaller files, or more columns, most of the time goes on Python's part in each.
_SMALL_FILE_BYTES = 2**20
_MANY_COLUMNS = 500


def work_of_parsing(sources: Sequence[str]) -> int:
    """Estimate it in bytes of stored features, the unit in which a cluster is judged worth starting."""
    return _PARSING_COST * sum(
        file.size * (_COMPRESSION_RATIO if file.url.endswith(_PACKED) else 1) for file in find_files(sources)
    )


def ingest(
    sources: Sequence[str],
    out: str,
    options: TableOptions = _NO_OPTIONS,
    *,
    append: bool = False,
    overwrite: bool = False,
    encoding: Encoding | None = None,
    lasting: bool = True,
    update: bool = False,
    skipped: Collection[str] = (),
) -> IngestSummary:
    """With an `encoding`, the rows are read for prediction: by its column names, and without labels.

    A `lasting` store is synced to the disk and keeps its own embeddings. One that a job makes on its way
    uses the user's cache.
    With `update`, appended rows replace those that have their ids and other values.
    Files with a `skipped` URL are not read.
    """
    if append and overwrite:
        raise InputError("--append and --overwrite contradict each other. Give one.")
    if update and not append:
        raise InputError("--update replaces rows of a store that is added to. Give --append as well.")
    found = find_files(sources, are_documents=bool(options.documents))
    inputs = [file for file in found if file.url not in skipped]
    if sum(file.size for file in inputs) < _SMALL_FILE_BYTES * len(inputs):
        prefer_processes()
    watch = Watch([file.url for file in inputs])
    require_visible(*(file.url for file in inputs))
    with transaction(files.absolute(out), STORE_KIND, STORE_VERSION, lasting=lasting) as change:
        _require_free(change, append or overwrite)
        old = open_store(change.url) if append and change.generation > 1 else None
        earlier = old.encoding if old else encoding
        expected = expected_names(options, earlier)
        with watch.reading():
            form = earlier.form if earlier else NO_FORM
            if options.documents:
                tables = [open_documents(sources, inputs, options.charset or form.charset)]
                options = options if earlier else with_document_roles(options)
            else:
                tables = open_tables(inputs, options, expected, form, skips_empty=old is not None)
        if old is not None:
            return _append(Intake(change, tables, watch), options, old, update)
        return _create(Intake(change, tables, watch), options, encoding, lasting)


def ingest_blocks(
    make_block: Callable[..., Any],
    calls: Sequence[tuple[Any, ...]],
    out: str,
    options: TableOptions = _NO_OPTIONS,
    *,
    overwrite: bool = False,
) -> IngestSummary:
    """Store what each call returns on a worker: an Arrow table, or X and y with -1 for no label."""
    with transaction(files.absolute(out), STORE_KIND, STORE_VERSION, lasting=True) as change:
        _require_free(change, overwrite)
        table = open_generated(make_block, calls)
        if table.header is not None and not table.header.named:
            options = replace(options, label=LABEL)
        return _create(Intake(change, [table]), options, None)


def ingest_table(
    table: TableFile, out: str, options: TableOptions, encoding: Encoding | None = None
) -> IngestSummary:
    """Store a table that is already open, such as a frame."""
    with transaction(files.absolute(out), STORE_KIND, STORE_VERSION) as change:
        _require_free(change, False)
        return _create(Intake(change, [table]), options, encoding)


def append_table(table: TableFile, out: str, options: TableOptions, *, update: bool) -> IngestSummary:
    """Add a table that is already open to a store that exists."""
    with transaction(files.absolute(out), STORE_KIND, STORE_VERSION, lasting=True) as change:
        return _append(Intake(change, [table]), options, open_store(change.url), update)


def _require_free(change: Transaction, may_exist: bool) -> None:
    if change.generation > 1 and not may_exist:
        raise InputError(
            f"{change.url} already exists. Pass --append to add to it, or --overwrite to replace it."
        )


def _create(
    intake: Intake, options: TableOptions, given: Encoding | None, lasting: bool = False
) -> IngestSummary:
    tables = intake.tables
    plan = plan_new(tables, options) if given is None else plan_predict(tables, options, given)
    plan, findings = _read(intake, plan, range(len(tables)))
    if not findings.segments:
        raise InputError(f"{tables[0].url} has no rows.")
    if plan.header is None:
        encoding = _sparse_encoding(findings, given)
    else:
        encoding = given or fit_encoding(
            plan.header,
            findings.tallies,
            plan.readings,
            plan.categorical,
            plan.text,
            options.missing,
            plan.embed,
            plan.embedding,
            plan.group,
        )
    rule, classes = new_classes(tables, findings, options)
    totals = Totals(all_spellings(tables, findings), {}, list(plan.readings)).with_tallies(findings.tallies)
    content = {
        "encoding": _with_form(encoding, tables).to_json(),
        "classes": list(classes.counts.items()),
        **rule._asdict(),
        "id_type": None if plan.roles[0].id is None else "string" if findings.has_text_ids else "int64",
        "files": [],
        "keeps_embeddings": lasting and encoding.embedding is not None,
        "totals": totals.to_json(encoding),
    }
    added = _entries(tables, findings)
    summary = _commit(intake.change, content, findings.in_order(), added, findings, plan.notes)
    return replace(summary, label_doubts=classes.doubts)


def _append(intake: Intake, options: TableOptions, old: Store, update: bool) -> IngestSummary:
    if update and old.manifest["id_type"] is None:
        raise InputError(f"--update finds rows by id, and {old.url} has none. Make it again with --id.")
    tables, encoding = intake.tables, old.encoding.with_model_at(options.embedding_model)
    totals = Totals.of(old)
    plan = plan_append(tables, options, encoding, old, totals.empty)
    plan, findings = _read(intake, plan, range(len(tables)))
    written = findings.by_file()
    repeats = [number for number in written if _is_stored(old, tables[number].url, written[number], update)]
    outcome = [f"{tables[number].url} is already in the store, and was skipped." for number in repeats]
    plan.notes.extend(
        f"All rows of {tables[number].url} are equal, and as many were added before, so they were taken for "
        "a repeat and skipped. Only ids can tell such rows apart."
        for number in repeats
        if old.manifest["id_type"] is None and is_one_row_repeated(old.url, written[number])
    )
    if len(repeats) == len(written):
        return IngestSummary(
            old, [], notes=plan.notes if repeats else [], outcome=outcome or ["There are no rows to add."]
        )
    if repeats:
        plan, findings = _read(intake, plan, sorted(set(written) - set(repeats)))
    rule, (classes, doubts) = appended_classes(old, totals.labels, tables, findings, options)
    new = {tables[number].url: segments for number, segments in findings.by_file().items()}
    merged = merge(intake.change, old, new, _entries(tables, findings), list(classes), rule, update=update)
    segments, outcome = merged.segments, outcome + merged.outcome
    if segments == old.segments:
        return IngestSummary(old, [], outcome=outcome)
    if update:  # Each is stored once.
        findings.repeated_ids = 0
    totals = totals.after(old, segments)
    if merged.outcome or merged.n_replaced:
        classes = recount(totals.labels, list(classes), rule)
    if plan.header:
        encoding, totals = relearned(encoding, plan, findings.tallies, old.url, segments, totals)
    else:
        encoding = _sparse_encoding(findings, old.encoding)
    content = {
        "encoding": _with_form(encoding, tables).to_json(),
        "classes": list(classes.items()),
        **rule._asdict(),
        "id_type": "string" if findings.has_text_ids else old.manifest["id_type"],
        "files": merged.stored_files,
        "keeps_embeddings": old.manifest.get("keeps_embeddings", False),
        "totals": totals.to_json(encoding),
    }
    _remove_drafts(intake.change, segments)
    summary = _commit(intake.change, content, segments, merged.new_files, findings, plan.notes, old)
    with suppress(OSError):  # They only take up room.
        for segment in other_segments(old.segments, segments):
            files.remove(files.join(old.url, segment.path))
    return replace(summary, label_doubts=doubts, n_replaced=merged.n_replaced, outcome=outcome)


def _remove_drafts(change: Transaction, segments: Sequence[Segment]) -> None:
    """Remove what this job wrote and then replaced. A kill after the commit would leave it for good."""
    kept = {segment.path for segment in segments}
    for folder in change.folders:
        for name in files.names_in(files.join(change.url, folder)):
            if name != "zarr.json" and f"{folder}/{name}" not in kept:
                files.remove(files.join(change.url, folder, name))


def _is_stored(old: Store, url: str, written: list[Segment], update: bool) -> bool:
    """A file is known by its rows, under any name. To update, it must not have been updated itself."""
    if update:
        return {segment.digest for segment in written} <= {segment.digest for segment in old.segments}
    own, stored = _file_digest(written), old.manifest["files"]
    if all(file["digest"] != own for file in stored):
        return False
    is_latest = {file["url"]: file["digest"] for file in stored}.get(url) == own
    return is_latest or old.manifest["id_type"] is not None or not is_one_row_repeated(old.url, written)


def _read(intake: Intake, plan: Plan, numbers: Sequence[int]) -> tuple[Plan, Findings]:
    """Write some files as segments, and once more if later rows show that a column was misjudged."""
    if len(plan.readings) > _MANY_COLUMNS:
        prefer_processes()
    while True:
        findings = intake.write({number: plan.roles[number] for number in numbers}, plan.readings)
        locate = partial(findings.locate, intake.tables)
        readings, misread = settle_all(findings.tallies, plan.readings, locate)
        plan = replace(plan, readings=readings)
        if not misread:
            return plan, findings


def _with_form(encoding: Encoding, tables: Sequence[TableFile]) -> Encoding:
    return replace(encoding, form=form_of(tables, encoding.form))


def _sparse_encoding(findings: Findings, known: Encoding | None) -> Encoding:
    """Indices count from 1 unless there is a 0 among them. New rows may bring higher ones."""
    first_index = 0 if findings.has_index_zero else 1
    if known is not None and known.header is None:
        if first_index < known.first_index:
            raise InputError(
                "The new rows count their indices from 0, and the earlier ones from 1. Use one form."
            )
        first_index = known.first_index
    n_indices = max(findings.n_indices - first_index, known.n_features if known else 1)
    return Encoding(None, n_indices=n_indices, first_index=first_index)


def _file_digest(segments: list[Segment]) -> str:
    return digest([segment.digest for segment in segments])


def _entries(tables: Sequence[TableFile], findings: Findings) -> list[dict[str, Any]]:
    """Return what the manifest says of each file."""
    return [
        {
            "url": tables[number].url,
            "format": tables[number].description,
            "rows": sum(segment.n_rows for segment in written),
            "digest": _file_digest(written),
        }
        for number, written in findings.by_file().items()
    ]


def _commit(
    change: Transaction,
    content: dict[str, Any],
    segments: list[Segment],
    added: list[dict[str, Any]],
    findings: Findings,
    notes: list[str],
    old: Store | None = None,
) -> IngestSummary:
    listed = [segment._asdict() for segment in segments]
    content = {**content, "files": content["files"] + added, "segments": listed}
    embedded = _prepare_texts(Store(change.url, content), old)
    change.commit(content, {posixpath.dirname(segment.path) for segment in segments})
    return IngestSummary(open_store(change.url), added, findings, notes, embedded)


def _prepare_texts(store: Store, old: Store | None) -> Embedded:
    """Texts that are to be embedded sparingly are left for a fit, which needs only some of them."""
    model, n_rows = store.encoding.embedding, store.n_rows
    if old is not None and "totals" in old.manifest and _texts(old.encoding) == _texts(store.encoding):
        listed = [segment._asdict() for segment in other_segments(store.segments, old.segments)]
        store = Store(store.url, {**store.manifest, "segments": listed})  # The others are ready.
    store.hash_texts()
    if model and store.manifest["keeps_embeddings"] and (not model.sparing or n_rows <= FEW_ROWS):
        return embed_rows(store.source())
    return Embedded()


def _texts(encoding: Encoding) -> list[tuple[str, str]]:
    return [(column.name, column.hashing) for column in encoding.used if column.has_words]
