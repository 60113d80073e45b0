"""Look at the mailbox, plan, ask if the plan is unusual, and carry it out under the journal."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from dtmpm.errors import InputError, JobError
from dtmpm.mail.answers import labels_with_answers
from dtmpm.mail.apply import maildir, server
from dtmpm.mail.apply.plan import Mailbox, Step
from dtmpm.mail.catalog import Catalog
from dtmpm.mail.folders import Listing, is_remote
from dtmpm.mail.imap.account import Credentials
from dtmpm.mail.imap.session import ImapSession
from dtmpm.mail.interval import interval_between
from dtmpm.mail.journal import COPIED, DONE, DROPPED, MOVE, Action, Journal, in_force, original
from dtmpm.mail.labels import IMPLIED, MailLabel
from dtmpm.mail.roles import Roles
from dtmpm.mail.segments import Stored
from dtmpm.mail.state import State, open_state, require_synced, writing
from dtmpm.mail.survey import ServerView, account_reader, logged_in, view_server
from dtmpm.mail.topics import Proposals
from dtmpm.mail.watch import lessons_since

USUAL_COUNT = 10  # So few are never worth a question, however small the inbox.
BATCH = 100


@dataclass(frozen=True)
class ApplyOptions:
    """A plan that touches more than `max_share` of the inbox is unusual."""

    by_keyword: bool = False
    topic_cutoff: float = 0.9
    max_share: float = 0.2
    dry_run: bool = False

    def __post_init__(self) -> None:
        for flag, value in (("--topic-cutoff", self.topic_cutoff), ("--max-share", self.max_share)):
            if not 0 <= value <= 1:
                raise InputError(f"{flag} must lie between 0 and 1, not {value:g}.")


@dataclass(frozen=True)
class ApplySummary:
    """`actions` describes what was done, or would be. `counts` counts them by `Step.why`.

    `left` counts messages that the user has handled since they were planned, or since the undone run.
    """

    run: int | None
    dry_run: bool
    inbox: int
    unusual: bool
    counts: dict[str, int]
    left: int
    actions: list[dict[str, str]]


@dataclass(frozen=True)
class _Visit:
    """`labels` includes what the user has said since the last sync, which the next sync will keep."""

    state: State
    session: ImapSession | None
    journal: Journal
    mailbox: Mailbox
    labels: dict[bytes, MailLabel]


def apply(
    folder: str, options: ApplyOptions, credentials: Credentials, confirm: Callable[[str], bool]
) -> ApplySummary:
    """`confirm` is asked whether to go on with an unusual plan."""
    with _visiting(folder, credentials, options.dry_run) as visit:
        manifest, mailbox = visit.state.manifest, visit.mailbox
        if "model" in manifest.pieces and manifest.cutoffs.spam is None and manifest.supported_cutoff is None:
            raise InputError(
                "These verdicts are from an earlier release, which called too much good mail spam. "
                "Run `dtmpm mail sync --relearn` first."
            )
        proposed = Proposals.of(visit.state).by_key().items()
        proposals = {key: topic for key, topic in proposed if topic.probability >= options.topic_cutoff}
        steps = list(
            mailbox.steps(visit.state.verdicts(), visit.labels, proposals, by_keyword=options.by_keyword)
        )
        count, size = sum(step.why != "ham" for step in steps), len(mailbox.inbox)
        is_unusual = count > max(USUAL_COUNT, options.max_share * size)
        if is_unusual and not options.dry_run:
            verb = "tag" if options.by_keyword else "move"
            question = (
                f"This would {verb} {count:,} of the {size:,} messages in the inbox ({count / size:.0%})."
            )
            if not confirm(question):
                raise JobError(
                    f"{question} Nothing was changed. "
                    "See them with --dry-run, then pass --yes or raise --max-share."
                )
        return replace(_carry_out(visit, steps, options.dry_run), unusual=is_unusual)


def undo(folder: str, credentials: Credentials, *, dry_run: bool = False) -> ApplySummary:
    """Take back the last run that has not been taken back."""
    with _visiting(folder, credentials, dry_run) as visit:
        actions, undone = visit.mailbox.actions, visit.journal.undone_runs()
        runs = {action.number: action.run for action in actions if action.status == DONE}
        # The messages of a run may have been out of reach when it was undone, as on an unmounted disk.
        moves = [action for action in actions if action.run in undone and action.kind == MOVE]
        undone -= {runs[step.action.undoes] for step in visit.mailbox.reversals(moves, "undo")}
        run = max(set(runs.values()) - undone - {0}, default=None)
        ours = [action for action in actions if action.run == run and action.status == DONE]
        steps = list(visit.mailbox.reversals(ours, "undo"))
        summary = _carry_out(visit, steps, dry_run, run=0)
        if run is not None and not dry_run:
            visit.journal.set_undone(run)
        left = len(in_force(actions) & {action.number for action in ours}) - len(summary.actions)
        return replace(summary, run=run, left=left)


@contextmanager
def _visiting(folder: str, credentials: Credentials, dry_run: bool) -> Iterator[_Visit]:
    require_synced(state := open_state(folder))
    for archive in state.manifest.archives:
        if not is_remote(archive) and not os.path.exists(archive):
            raise InputError(f"{archive} is gone. If it has moved, run `dtmpm mail sync` on it there first.")
    with writing(folder) as state, logged_in(state, credentials) as session:
        visit = _look(state, session, dry_run)
        if not dry_run and session is not None and _finish_copies(visit, session):
            session.leave()
            visit = _look(state, session, dry_run)
        if not visit.mailbox.folders:
            raise InputError("`apply` changes only Maildirs and IMAP accounts, and the archive has neither.")
        yield visit


def _look(state: State, session: ImapSession | None, dry_run: bool) -> _Visit:
    old, listing, view = Catalog.from_arrays(state.read("catalog")), Listing.of(state), ServerView()
    folders, shared, named = list(listing.walk.maildirs), set[str](), set[str]()
    if session is not None:
        reader = account_reader(state, session, old, lambda key, raw: None)
        view, shared, named = view_server(state, reader), reader.shared, reader.named
        state = state.changed(remote_folders=view.folders)
        folders += [url for url in view.folders if url not in view.problems]
    catalog, roles = Catalog(old.updated(listing.files).files | view.contents), Roles.of(state.manifest)
    journal = Journal(state.folder)
    actions = journal.settled(catalog, roles, record=not dry_run)
    manifest, labels = state.manifest, labels_with_answers(state)
    since = lessons_since(
        state, interval_between(manifest, manifest, old, catalog, state.verdicts(), actions)
    )
    labels |= {key: new for key, new in since.labels.items() if new.reason != IMPLIED or key not in labels}
    moved = state.moved_by_hand() | since.moved
    new_junk = "" if session is None else server.junk_to_create(session)
    mailbox = Mailbox(manifest.archives, catalog, roles, folders, moved, actions, new_junk, shared, named)
    return _Visit(state, session, journal, mailbox, labels)


def _finish_copies(visit: _Visit, session: ImapSession) -> bool:
    """On a server without MOVE, a killed run can leave a message in both folders. Remove the original."""
    catalog, roles = visit.mailbox.catalog, visit.mailbox.roles
    copied = [action for action in visit.mailbox.actions if action.status == COPIED]
    copies, steps = catalog.copies({action.key for action in copied}), []
    for action in copied:
        place = original(action, copies[action.key], catalog)
        if place and any(roles.folder(other) == roles.at(action.target) for other in copies[action.key]):
            steps.append(Step(action, place, ""))
        else:
            visit.journal.set_statuses([action._replace(status=DONE)])
    for batch in _batches(steps):
        if ready := server.unchanged(session, batch):
            done = server.carry_out(session, [step.action for step in ready])
            visit.journal.set_statuses(action._replace(status=DONE) for action in done)
    return bool(copied)


def _batches(steps: Sequence[Step]) -> Iterator[list[Step]]:
    alike = defaultdict(list)
    for step in steps:
        alike[step.action.kind, step.action.folder, step.action.target].append(step)
    for group in alike.values():
        yield from (group[start : start + BATCH] for start in range(0, len(group), BATCH))


def _carry_out(visit: _Visit, steps: Sequence[Step], dry_run: bool, run: int | None = None) -> ApplySummary:
    """The actions of an undo have the `run` 0, so that they are not undone in their turn."""
    if run is None:
        run = max((action.run for action in visit.mailbox.actions), default=0) + 1
    done = list(steps) if dry_run else [step for batch in _batches(steps) for step in _do(visit, batch, run)]
    captions = Stored.of(visit.state).captions(visit.state, {step.action.key for step in done})
    described = [
        {
            "action": action.kind,
            "why": why,
            "source": place.source,
            "folder": visit.mailbox.roles.at(action.target).name,
            "message_id": captions[action.key].message_id if action.key in captions else "",
            "subject": captions[action.key].subject if action.key in captions else "",
        }
        for action, place, why in done
    ]
    counts, size = dict(Counter(step.why for step in done)), len(visit.mailbox.inbox)
    return ApplySummary(
        run if done and not dry_run else None, dry_run, size, False, counts, len(steps) - len(done), described
    )


def _do(visit: _Visit, batch: list[Step], run: int) -> list[Step]:
    carry_out: Callable[[Sequence[Action]], list[Action]] = maildir.carry_out
    if is_remote(batch[0].action.folder):
        assert visit.session is not None
        batch, carry_out = server.unchanged(visit.session, batch), partial(server.carry_out, visit.session)
    if not batch:
        return []
    planned = visit.journal.add([step.action._replace(run=run) for step in batch])
    done = set(carry_out(planned))
    visit.journal.set_statuses(
        action._replace(status=DONE if action in done else DROPPED) for action in planned
    )
    return [step for step, action in zip(batch, planned, strict=True) if action in done]
