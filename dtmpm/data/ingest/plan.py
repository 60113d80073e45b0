"""Before any row is read: which column of which file plays what part, and how it is to be read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse

from dtmpm.data.embedding.model import EmbeddingModel
from dtmpm.data.encoding import CATEGORY, EMPTY, GROUP, TEXT, Encoding
from dtmpm.data.encoding_fit import readings_of
from dtmpm.data.ingest.writing import ColumnPositions
from dtmpm.data.readers.base import TableFile
from dtmpm.data.readers.columns import WORDS, Reading
from dtmpm.data.readers.header import Header, listed
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.data.store.tables import Store, require_same_form
from dtmpm.errors import InputError, Remedy


@dataclass(frozen=True)
class Plan:
    """`header` is None for sparse rows."""

    header: Header | None
    roles: list[ColumnPositions]
    readings: dict[str, Reading] = field(default_factory=dict)
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    embed: tuple[str, ...] = ()
    embedding: EmbeddingModel | None = None
    group: str | None = None


def expected_names(options: TableOptions, encoding: Encoding | None) -> list[str]:
    """Return names that a header, if there is one, should hold."""
    given = [options.label, options.id, options.group, *options.drop]
    given += [*options.categorical, *options.text, *options.embed]
    names = [name for name in given if name is not None and any(map(str.isalpha, name))]
    if encoding is not None and encoding.header is not None and encoding.header.named:
        names += encoding.header.names
    return names


def plan_new(tables: Sequence[TableFile], options: TableOptions) -> Plan:
    """The file with the most columns sets the header, so a file of unlabelled rows may lack the label."""
    widest = max(tables, key=lambda table: len(table.header.names) if table.header else 0)
    if widest.header is None:
        return _plan_sparse(tables, options, keeps_labels=True)
    header = widest.header.with_roles(options, widest.url)
    categorical = tuple(header.find(column, "--categorical", widest.url) for column in options.categorical)
    text = tuple(header.find(column, "--text", widest.url) for column in options.text)
    embed = tuple(header.find(column, "--embed", widest.url) for column in options.embed)
    group = None if options.group is None else header.find(options.group, "--group", widest.url)
    if group is not None and group not in set(header.inputs) - {*categorical, *text, *embed}:
        raise InputError(f"Column {quoted(group)} is the --group, so it cannot be given to another option.")
    words = {*categorical, *text, *embed, group}
    indices = [name for name in widest.index_columns if name in set(header.inputs) - words]
    header = replace(header, dropped=(*header.dropped, *indices))
    readings = {
        name: Reading(WORDS if name in words else None, options.date_order, options.missing)
        for name in header.inputs
    }
    plan = Plan(
        header,
        [],
        readings,
        categorical,
        text,
        embed=embed,
        embedding=_embedding(options, embed, header),
        group=group,
    )
    if indices:
        plan.notes.append(f"Left out as the row numbers that pandas, Dask or R saved: {listed(indices)}.")
    for table in tables:
        newer = _newer_columns(header, _header_of(table))
        if newer:
            plan.notes.append(f"{table.url} has no {listed(newer)}, so its rows have gaps there.")
        needed = [*filterfalse(set(newer).__contains__, header.inputs), *filter(None, [header.id])]
        _add_file(plan, header, table, needed)
        if header.label is not None and plan.roles[-1].label is None:
            plan.notes.append(
                f"{table.url} has no column {quoted(header.label)}, so its rows are unlabelled."
            )
    return plan


def _newer_columns(header: Header, own: Header) -> list[str]:
    """Return the columns that were added after a file was written, unless it looks like another table."""
    theirs = set(map(name_key, own.names))
    absent = [name for name in header.inputs if name_key(name) not in theirs]
    is_older = header.named and own.named and theirs <= set(map(name_key, header.names))
    return absent if is_older and 2 * len(absent) <= len(header.inputs) else []


def _embedding(options: TableOptions, embed: Sequence[str], header: Header) -> EmbeddingModel | None:
    if unused := [name for name in embed if name not in header.inputs]:
        raise InputError(
            f"Column {quoted(unused[0])} cannot be embedded: it is the label, the id or dropped."
        )
    if embed:
        return EmbeddingModel.named(
            options.embedding_model, bool(options.embed_sparingly), bool(options.documents)
        )
    if options.embedding_model or options.embed_all or options.embed_sparingly:
        raise InputError("No column is to be embedded.", Remedy("embed", when="with the column of texts"))
    return None


def plan_append(
    tables: Sequence[TableFile], options: TableOptions, encoding: Encoding, old: Store, empty: Collection[str]
) -> Plan:
    """The `empty` columns have no stored value, so the new rows decide what they are."""
    header, store = encoding.header, old.url
    if header is None:
        return _plan_sparse(tables, options, keeps_labels=True)
    _require_same_roles(header, encoding, options, store)
    categorical = tuple(header.find(column, "--categorical", store) for column in options.categorical)
    text = tuple(header.find(column, "--text", store) for column in options.text)
    readings = readings_of(encoding, options.date_order, options.missing)
    for name in set(empty) - {*categorical, *text}:
        readings[name] = replace(readings[name], kind=None, last_year=None)
    plan = Plan(header, [], readings, categorical, text)
    for table in tables:
        _add_file(
            plan, header, table, [*(column.name for column in encoding.used), *filter(None, [header.id])]
        )
    has_whole_ids = old.manifest["id_type"] == "int64"
    return replace(plan, roles=[replace(roles, has_whole_ids=has_whole_ids) for roles in plan.roles])


def _require_same_roles(header: Header, encoding: Encoding, options: TableOptions, store: str) -> None:
    asked = header.with_roles(options, store)
    kinds = {column.name: column.kind for column in encoding.columns}
    agreements = {
        "--label": asked.label in (None, header.label),
        "--id": asked.id in (None, header.id),
        "--group": not options.group or kinds.get(header.find(options.group, "--group", store)) == GROUP,
        "--drop": set(asked.dropped) <= set(header.dropped),
    }
    texts = {header.find(column, "--text", store) for column in options.text}
    embed = {header.find(column, "--embed", store) for column in options.embed}
    categories = {header.find(column, "--categorical", store) for column in options.categorical}
    for flag, names, kind in (
        ("--categorical", categories - texts - embed, CATEGORY),
        ("--text", texts, TEXT),
    ):
        agreements[flag] = all(kinds.get(name, EMPTY) in (kind, EMPTY) for name in names)
    embedded = {c.name for c in encoding.columns if c.is_embedded or (encoding.embedding and c.kind == EMPTY)}
    agreements["--embed"] = embed <= embedded
    is_sparing = bool(encoding.embedding and encoding.embedding.sparing)
    agreements["--embed-all"] = not options.embed_all or bool(embedded and not is_sparing)
    agreements["--embed-sparingly"] = not options.embed_sparingly or is_sparing
    for flag, agrees in agreements.items():
        if not agrees:
            raise InputError(
                f"{store} was made with another {flag}. Leave it out: --append reuses the store's."
            )


def plan_predict(tables: Sequence[TableFile], options: TableOptions, encoding: Encoding) -> Plan:
    """Read only what the model needs. The ids are --id, else the column they were in at the fit, if any."""
    for table in tables:
        require_same_form(encoding, table.header is None, table.url)
    if encoding.header is None or all(table.header is None for table in tables):
        return _plan_sparse(tables, options, keeps_labels=False)
    needed = [column.name for column in encoding.used]
    roles = []
    for table in tables:
        own = _header_of(table).with_roles(options, table.url)
        positions = encoding.header.positions_in(own, needed, table.url)
        id_ = positions.get(encoding.header.id or "") if own.id is None else own.names.index(own.id)
        roles.append(ColumnPositions({name: positions[name] for name in needed}, id=id_))
    if len({role.id is None for role in roles}) > 1:
        raise InputError(f"Only some of the files have the id column {quoted(encoding.header.id or '')}.")
    notes = [str(note) for table in tables for note in table.notes]
    return Plan(
        encoding.header, roles, readings_of(encoding, options.date_order, options.missing), notes=notes
    )


def _plan_sparse(tables: Sequence[TableFile], options: TableOptions, keeps_labels: bool) -> Plan:
    for table in tables:
        require_same_form(Encoding(None), table.header is None, table.url)
    for name in ("label", "id", "drop", "categorical", "text", "embed", "missing"):
        if getattr(options, name):
            raise InputError(
                f"--{name} does not apply to {tables[0].url}, which is an svmlight file. Leave it out."
            )
    return Plan(None, [ColumnPositions(keeps_labels=keeps_labels)] * len(tables))


def _header_of(table: TableFile) -> Header:
    if table.header is None:
        raise InputError(f"{table.url} holds svmlight rows, unlike the other rows. Use one format.")
    return table.header


def _add_file(plan: Plan, header: Header, table: TableFile, needed: Sequence[str]) -> None:
    own = _header_of(table)
    positions = header.positions_in(own, needed, table.url)
    taken = set(positions.values())
    if extra := [name for at, name in enumerate(own.names) if at not in taken]:
        plan.notes.append(f"Not in the store, so left out of {table.url}: {listed(extra)}.")
    columns = {name: positions[name] for name in header.inputs if name in positions}
    plan.notes.extend(map(str, table.notes))
    plan.roles.append(
        ColumnPositions(columns, positions.get(header.label or ""), positions.get(header.id or ""))
    )
