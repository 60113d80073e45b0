"""Bring the state up to date with an archive, and relabel it."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from dtmpm.errors import InputError, JobError
from dtmpm.mail.answers import has_news, with_answers
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.folders import Listing, is_remote
from dtmpm.mail.imap.account import Credentials, only_account
from dtmpm.mail.interval import interval_between
from dtmpm.mail.journal import Journal
from dtmpm.mail.labels import label_counts
from dtmpm.mail.message import FEATURES_VERSION
from dtmpm.mail.receipt import SyncSummary, leave_receipt, void_receipt
from dtmpm.mail.rekeying import rekeyed
from dtmpm.mail.roles import Roles
from dtmpm.mail.segments import Cluster, Stored
from dtmpm.mail.settings import SyncSettings, checked_archives
from dtmpm.mail.spool import Spool
from dtmpm.mail.state import State, open_state, writing
from dtmpm.mail.survey import ServerView, account_reader, logged_in, view_server
from dtmpm.mail.verdicts import Verdicts
from dtmpm.mail.watch import taught

_ATTEMPTS = 3  # At finding messages that are moved while they are being read.
_AS_BEFORE, _FROM_ENVIRONMENT = SyncSettings(), Credentials()


def sync(
    folder: str,
    archives: Sequence[str],
    settings: SyncSettings = _AS_BEFORE,
    *,
    relearn: bool = False,
    credentials: Credentials = _FROM_ENVIRONMENT,
    cluster: Cluster = nullcontext,
) -> SyncSummary:
    archives = checked_archives(archives)
    with writing(folder) as before:
        state = with_answers(settings.over(before, archives))
        state = state.changed(features=FEATURES_VERSION)
        is_upgrade = bool(before.manifest.archives) and before.manifest.features != FEATURES_VERSION
        if relearn or is_upgrade:
            state = state.changed(labels_pending=True)
        listing, spool = Listing.of(state), Spool(state, cluster)
        is_quiet = state == before and _is_settled(state, listing)
        if is_quiet and not only_account(archives):
            _leave_receipt(state, settings, listing)
            return _last_summary(state, listing.walk.unreadable)
        old = Catalog.from_arrays(state.read("catalog"))
        server = _download(before, state, old, spool, credentials)
        state = state.changed(remote_folders=server.folders).with_piece("downloaded", None)
        on_server = {url: found for url, found in old.files.items() if is_remote(url)}
        if is_quiet and state == before and server.contents == on_server:
            return _last_summary(state, listing.walk.unreadable | server.problems)
        stored = spool.parsed()
        parsed = Catalog() if is_upgrade else old
        with cluster(parsed.growth(parsed.changed(listing.files))):
            summary = _update(before, state, old, stored, listing, server)
        _leave_receipt(open_state(folder), settings, listing)
        return summary


def _is_settled(state: State, listing: Listing) -> bool:
    return (
        listing.digest == state.manifest.listing
        and not state.manifest.labels_pending
        and Journal(state.folder).last_number() == state.manifest.journal_seen
    )


def _leave_receipt(state: State, settings: SyncSettings, listing: Listing) -> None:
    if _is_settled(state, listing) and not only_account(archives := state.manifest.archives):
        leave_receipt(state.folder, archives, settings, listing.digest, _last_summary(state, {}))
        if has_news(state):  # Answers take no lock, so the receipt may have seen one that this sync has not.
            void_receipt(state.folder)


def _download(
    before: State, state: State, old: Catalog, spool: Spool, credentials: Credentials
) -> ServerView:
    """If the connection is lost for good, keep the downloads for the next sync, and nothing else."""
    with logged_in(state, credentials) as session:
        if session is None:
            return ServerView()
        reader = account_reader(state, session, old, spool.keep)
        if before.manifest.features != state.manifest.features:
            reader.wanted_again = spool.parsed().outdated_keys()
        try:
            server = view_server(state, reader)
        except (JobError, KeyboardInterrupt):
            kept = before.changed(segments=list(spool.parsed().keys))
            kept.with_piece("downloaded", Catalog(reader.known).to_arrays()).commit()
            raise
    named = {url for url in state.manifest.roles if is_remote(url)} - before.manifest.roles.keys()
    if missing := named - server.folders.keys():
        raise InputError(f"There is no folder {min(missing)}.")
    return server


def _update(
    before: State, state: State, old: Catalog, stored: Stored, listing: Listing, server: ServerView
) -> SyncSummary:
    from dtmpm.mail.relabel import relabel  # A sync that finds nothing new does without the learners.

    is_upgrade = before.manifest.features != state.manifest.features
    catalog = Catalog() if is_upgrade else old
    for attempt in range(1, _ATTEMPTS + 1):
        catalog = catalog.updated(listing.files)
        stored, lost = stored.extended(state, catalog.first_places().values())
        catalog = catalog.without(lost)
        if attempt == _ATTEMPTS or not (listing.walk.disturbed or catalog.has_vanished_files):
            break
        listing = Listing.of(state)
    state = state.changed(listing="" if catalog.has_stale_files else listing.digest)
    catalog = Catalog(catalog.files | server.contents)
    if catalog != old:
        state = state.with_piece("catalog", catalog.to_arrays())
    if is_upgrade and old.files:
        state, old = rekeyed(state, old, catalog)
    earlier = {*before.manifest.segments, *stored.outdated}
    fresh = Stored({name: keys for name, keys in stored.keys.items() if name not in earlier})
    problems = listing.walk.unreadable | server.problems | _partly_read(state, fresh, catalog)

    last, actions = state.verdicts(), Journal(state.folder).settled(catalog, Roles.of(state.manifest))
    interval = interval_between(before.manifest, state.manifest, old, catalog, last, actions)
    state, corrections = taught(before, state, interval, stored, actions)
    state, verdicts = relabel(before, state, stored, catalog, last, actions)
    state = state.with_piece("summary", _standing(state, verdicts, catalog))
    state.commit()
    if state.manifest.generation == before.manifest.generation:
        return _last_summary(state, problems)
    arrived = int(np.sum(last.rows_of(verdicts.keys) < 0))
    return _last_summary(
        state,
        problems,
        relabeled=True,
        new=arrived,
        parsed=len(fresh.all_keys()),
        deleted=len(last.keys) + arrived - len(verdicts.keys),
        changed=int(np.sum(verdicts.generations == state.manifest.generation)) - arrived,
        corrections=corrections,
        space_fitted=state.manifest.pieces.get("model") != before.manifest.pieces.get("model"),
    )


def _partly_read(state: State, fresh: Stored, catalog: Catalog) -> dict[str, str]:
    problems = {key: caption.problem for key, caption in fresh.captions(state).items() if caption.problem}
    return {
        place.source: problems[key] for key, places in catalog.copies(problems).items() for place in places
    }


def _standing(state: State, verdicts: Verdicts, catalog: Catalog) -> dict[str, Any]:
    """Return the part of the summary that holds until something changes."""
    from dtmpm.mail.support import advice
    from dtmpm.mail.topics import Proposals

    labels, cutoff = state.labels(), state.manifest.cutoffs_in_force.spam
    return {
        "messages": len(verdicts.keys),
        "verdicts": verdicts.counts(),
        "labels": label_counts(labels),
        "problems": catalog.skipped(),
        "spam_cutoff": cutoff if "model" in state.manifest.pieces else None,
        "advice": advice(state.manifest, verdicts, labels),
        "topics": Proposals.of(state).counts(),
    }


def _last_summary(state: State, problems: dict[str, str], **news: Any) -> SyncSummary:
    standing = state.read("summary")
    assert standing is not None
    return SyncSummary(
        state.manifest.generation, **standing | {"problems": standing["problems"] | problems}, **news
    )
