"""Time the mail commands on a large archive made of copies of the SpamAssassin corpus.

Each copy has its own Message-ID, so that none is recognised and every one is parsed. Every command
is a process of its own, and its time includes imports and starting any cluster.
"""

import argparse
import contextlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from dtmpm.mail.message import count_words, read_message
from pipelines.mail_corpus import Mail, deliver, generate, give_labels, load_corpus, mbox_entry


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    summary: dict[str, Any]


def copies(corpus: Sequence[Mail], numbers: range) -> Iterator[Mail]:
    for number in numbers:
        raw, is_spam = corpus[number % len(corpus)]
        message = raw.partition(b"\n")[2] if raw.startswith(b"From ") else raw
        yield Mail(b"Message-ID: <copy%d@example.org>\n" % number + message, is_spam)


def append(archive: Path, layout: str, corpus: Sequence[Mail], numbers: range) -> None:
    if layout == "maildir":
        deliver(archive, copies(corpus, numbers), numbers.start)
    else:
        with archive.open("ab") as file:
            file.writelines(mbox_entry(message.raw) for message in copies(corpus, numbers))


def timed(*arguments: object, message: Path | None = None) -> Timing:
    """Run a mail command, and watch the resident memory of each of its processes."""
    command = [sys.executable, "-m", "dtmpm", "mail", *map(str, arguments), "--json"]
    cpu_before, started, peak = _children_cpu(), time.perf_counter(), 0
    with tempfile.TemporaryFile() as output, open(message or "/dev/null", "rb") as source:
        process = psutil.Popen(command, stdin=source, stdout=output)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, psutil.TimeoutExpired):
                peak = max(peak, *(each.memory_info().rss for each in [process, *process.children(True)]))
                process.wait(0.1)
        seconds = time.perf_counter() - started
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Timing(seconds, _children_cpu() - cpu_before, peak, json.load(output))


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def parsing_rate(corpus: Sequence[Mail]) -> float:
    """Return the messages parsed and hashed in a CPU second, with no reading or learning."""
    started = time.process_time()
    count_words(read_message(message.raw).words for message in corpus)
    return len(corpus) / (time.process_time() - started)


def listing_cost(archive: Path) -> float:
    """Return the CPU seconds to start Python and list every file with its size and times."""
    code = "import os, sys\nfor top, _, names in os.walk(sys.argv[1]): [os.stat(f'{top}/{n}') for n in names]"
    before = _children_cpu()
    subprocess.run([sys.executable, "-c", code, archive], check=True)
    return _children_cpu() - before


def benchmark(corpus: Sequence[Mail], folder: Path, size: int, layout: str) -> dict[str, Timing]:
    archive, state = folder / "archive", folder / "state"
    append(archive, layout, corpus, range(size))
    given = deliver(folder / "given", copies(corpus, range(min(100, size // 2))))
    give_labels(state, given, given)
    timings = {"First sync": timed("sync", "--state", state, archive)}
    append(archive, layout, corpus, range(size, size + size // 100))
    timings["Sync of 1% more"] = timed("sync", "--state", state, archive)
    timings["Sync of nothing new"] = timed("sync", "--state", state, archive)
    timings["Export"] = timed("export", "--state", state, "--out", folder / "verdicts.csv")
    (folder / "message").write_bytes(corpus[-1].raw)
    timings["Classify"] = timed("classify", "--state", state, message=folder / "message")
    return timings


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="?", help="the data folder or tar file (default: made-up mail)"
    )
    parser.add_argument("--messages", type=int, default=200_000)
    parser.add_argument("--layout", choices=["maildir", "mbox"], default="maildir")
    args = parser.parse_args(argv)
    corpus = load_corpus(args.data) if args.data else generate(1_000)
    with tempfile.TemporaryDirectory(prefix="dtmpm-") as scratch:
        timings = benchmark(corpus, Path(scratch), args.messages, args.layout)
        listing = listing_cost(Path(scratch) / "archive")
    print("| Command | Seconds | CPU seconds | Largest process, MiB |\n|---|---|---|---|")
    for name, timing in timings.items():
        print(
            f"| {name} | {timing.seconds:.2f} | {timing.cpu_seconds:.2f} | {timing.peak_bytes / 2**20:.0f} |"
        )
    first, second, nothing, *_ = timings.values()
    parsing, syncing = parsing_rate(corpus), first.summary["messages"] / first.cpu_seconds
    print(f"\nParsing and hashing alone: {parsing:,.0f} messages per CPU second.")
    print(f"First sync: {syncing:,.0f} messages per CPU second, or {parsing / syncing:.2f} times the cost.")
    print(f"Starting Python and listing the folders: {listing:.3f} CPU seconds.")
    print(f"Sync of nothing new: {nothing.cpu_seconds / listing:.2f} times that.")
    print(
        f"Parsing {second.summary['parsed']:,} more cost {second.seconds / first.seconds:.1%} "
        f"of its time and {second.cpu_seconds / first.cpu_seconds:.1%} of its CPU time."
    )


if __name__ == "__main__":
    main()
