"""The ingest job: read tables into a store, parsing each row once."""

import posixpath
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from dtmpm import files
from dtmpm.data.embedding.job import FEW_ROWS, Embedded, embed_rows
from dtmpm.data.encoding import Encoding
from dtmpm.data.encoding_fit import fit_encoding, settle_all
from dtmpm.data.ingest.plan import Plan, expected_names, plan_append, plan_new, plan_predict
from dtmpm.data.ingest.summary import IngestSummary
from dtmpm.data.ingest.writing import Findings, write_segments
from dtmpm.data.labels import find_ids
from dtmpm.data.readers.base import TableFile
from dtmpm.data.readers.files import form_of, open_tables
from dtmpm.data.readers.generated import LABEL, open_generated
from dtmpm.data.readers.labels import count_classes, find_class, unlabeled_marker
from dtmpm.data.readers.options import NO_FORM, TableOptions
from dtmpm.data.readers.sources import find_files
from dtmpm.data.readers.spelling import quoted, value_key
from dtmpm.data.store.manifest import Transaction, digest, transaction
from dtmpm.data.store.schema import STORE_KIND, STORE_VERSION
from dtmpm.data.store.segments import Segment
from dtmpm.data.store.tables import Store, open_store
from dtmpm.engine.cluster import require_visible
from dtmpm.errors import DtmpmWarning, InputError

_NO_OPTIONS = TableOptions()
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip")
_COMPRESSION_RATIO = 8
_PARSING_COST = 4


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
) -> IngestSummary:
    """With an `encoding`, the rows are read for prediction: by its column names, and without labels.

    A `lasting` store keeps its own embeddings. One that a job makes on its way uses the user's cache.
    """
    if append and overwrite:
        raise InputError("--append and --overwrite contradict each other. Give one.")
    inputs = find_files(sources)
    require_visible(*(file.url for file in inputs))
    with transaction(files.absolute(out), STORE_KIND, STORE_VERSION) as change:
        _require_free(change, append or overwrite)
        old = open_store(change.url) if append and change.generation > 1 else None
        earlier = old.encoding if old else encoding
        tables = open_tables(
            inputs, options, expected_names(options, earlier), earlier.form if earlier else NO_FORM
        )
        if old is not None:
            return _append(change, tables, options, old)
        return _create(change, tables, options, encoding, lasting)


def ingest_blocks(
    make_block: Callable[..., Any],
    calls: Sequence[tuple[Any, ...]],
    out: str,
    options: TableOptions = _NO_OPTIONS,
    *,
    overwrite: bool = False,
) -> IngestSummary:
    """Store what each call returns on a worker: an Arrow table, or X and y with -1 for no label."""
    with transaction(files.absolute(out), STORE_KIND, STORE_VERSION) as change:
        _require_free(change, overwrite)
        table = open_generated(make_block, calls)
        if table.header is not None and not table.header.named:
            options = replace(options, label=LABEL)
        return _create(change, [table], options, None)


def ingest_table(
    table: TableFile, out: str, options: TableOptions, encoding: Encoding | None = None
) -> IngestSummary:
    """Store a table that is already open, such as a frame."""
    with transaction(files.absolute(out), STORE_KIND, STORE_VERSION) as change:
        _require_free(change, False)
        return _create(change, [table], options, encoding)


def _require_free(change: Transaction, may_exist: bool) -> None:
    if change.generation > 1 and not may_exist:
        raise InputError(
            f"{change.url} already exists. Pass --append to add to it, or --overwrite to replace it."
        )


def _create(
    change: Transaction,
    tables: Sequence[TableFile],
    options: TableOptions,
    given: Encoding | None,
    lasting: bool = False,
) -> IngestSummary:
    plan = plan_new(tables, options) if given is None else plan_predict(tables, options, given)
    plan, findings = _read(change, tables, plan, range(len(tables)))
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
        )
    unlabeled = options.unlabeled
    if unlabeled is None:
        unlabeled = unlabeled_marker(findings.labels, svmlight=plan.header is None)
    content = {
        "encoding": _with_form(encoding, tables).to_json(),
        "classes": list(count_classes(findings.labels, unlabeled).items()),
        "unlabeled": unlabeled,
        "id_type": None if plan.roles[0].id is None else "string" if findings.has_text_ids else "int64",
        "files": [],
        "segments": [],
        "keeps_embeddings": lasting and encoding.embedding is not None,
    }
    return _commit(change, content, tables, findings, plan.notes)


def _append(
    change: Transaction, tables: Sequence[TableFile], options: TableOptions, old: Store
) -> IngestSummary:
    encoding = old.encoding.with_model_at(options.embedding_model)
    plan = plan_append(tables, options, encoding, old.url)
    plan, findings = _read(change, tables, plan, range(len(tables)))
    # A file is known by its rows, so a repeat is harmless under any name.
    known = {file["digest"] for file in old.manifest["files"]}
    repeats = [number for number, written in findings.by_file().items() if _file_digest(written) in known]
    notes = plan.notes + [
        f"{tables[number].url} is already in the store, and was skipped." for number in repeats
    ]
    if len(repeats) == len(tables):
        return IngestSummary(old, [], notes=notes)
    if repeats:
        plan, findings = _read(change, tables, plan, sorted(set(range(len(tables))) - set(repeats)))
    if not findings.segments:
        return IngestSummary(old, [], notes=notes or ["There are no rows to add."])
    if old.manifest["id_type"] is not None:
        _warn_of_known_ids(old, findings)
    unlabeled = _marker_for_append(old, options.unlabeled, findings)
    content = {
        "encoding": _with_form(
            encoding if plan.header else _sparse_encoding(findings, old.encoding), tables
        ).to_json(),
        "classes": list(count_classes(findings.labels, unlabeled, old.class_counts).items()),
        "unlabeled": unlabeled,
        "id_type": "string" if findings.has_text_ids else old.manifest["id_type"],
        "files": old.manifest["files"],
        "segments": old.manifest["segments"],
        "keeps_embeddings": old.manifest.get("keeps_embeddings", False),
    }
    return _commit(change, content, tables, findings, notes)


def _read(
    change: Transaction, tables: Sequence[TableFile], plan: Plan, numbers: Sequence[int]
) -> tuple[Plan, Findings]:
    """Write some files as segments, and once more if later rows show that a column was misjudged."""
    chosen = {number: (tables[number], plan.roles[number]) for number in numbers}
    while True:
        findings = write_segments(change, chosen, plan.readings)
        readings, misread = settle_all(findings.tallies, plan.readings, partial(findings.locate, tables))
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


def _marker_for_append(old: Store, given: str | None, findings: Findings) -> str | None:
    """The marker applies to the whole store, so a new one must not be a class of the stored rows."""
    marker = old.unlabeled if given is None else given
    if marker is None:
        marker = unlabeled_marker(
            {**old.class_counts, **findings.labels}, svmlight=old.encoding.header is None
        )
    changed = marker is not None and old.unlabeled and value_key(marker) != value_key(old.unlabeled)
    if marker is not None and (changed or find_class(old.classes, marker) is not None):
        raise InputError(
            f"{quoted(marker)} would mean unlabelled in the new rows, but does not in {old.url}. "
            "Spell the labels as they are there, or make the store again with --unlabeled."
        )
    return marker


def _warn_of_known_ids(old: Store, findings: Findings) -> None:
    """Catch a file that has grown since it was added, by the first id of each new segment."""
    for id_, rows in find_ids(old.source(), set(findings.first_ids.values())).items():
        if any(row.id == id_ for row in rows):
            message = f"{old.url} already had a row with id {quoted(id_)}. Some rows may now be there twice."
            warnings.warn(message, DtmpmWarning, stacklevel=2)
            return


def _file_digest(segments: list[Segment]) -> str:
    return digest([segment.digest for segment in segments])


def _commit(
    change: Transaction,
    content: dict[str, Any],
    tables: Sequence[TableFile],
    findings: Findings,
    notes: list[str],
) -> IngestSummary:
    added = [
        {
            "url": tables[number].url,
            "format": tables[number].description,
            "rows": sum(segment.n_rows for segment in written),
            "digest": _file_digest(written),
        }
        for number, written in findings.by_file().items()
    ]
    segments = content["segments"] + [findings.segments[key]._asdict() for key in sorted(findings.segments)]
    content = {**content, "files": content["files"] + added, "segments": segments}
    embedded = _prepare_texts(Store(change.url, content))
    change.commit(content, {posixpath.dirname(segment["path"]) for segment in segments})
    return IngestSummary(open_store(change.url), added, findings, notes, embedded)


def _prepare_texts(store: Store) -> Embedded:
    """A large table's texts are left for a fit to embed, which needs only some of them."""
    store.hash_texts()
    model = store.encoding.embedding
    if model and store.manifest["keeps_embeddings"] and (model.all_rows or store.n_rows <= FEW_ROWS):
        return embed_rows(store.source())
    return Embedded()
