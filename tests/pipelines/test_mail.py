import shutil

import pytest

from pipelines import mail_daily
from pipelines.benchmarks import mail_accuracy, mail_benchmark
from pipelines.mail_corpus import generate


def test_a_hundred_labels_meet_the_targets_on_real_mail(data_dir, capsys):
    if shutil.which("bogofilter") is None:
        pytest.skip("install bogofilter")
    mail_accuracy.main([str(data_dir), "--labels", "100", "--splits", "1"])
    ours, theirs = (
        list(map(float, line.split("|")[3:-1])) for line in capsys.readouterr().out.splitlines()[2:]
    )
    error, _, auc, ham_called_spam, *_ = ours
    assert error <= 2.0 < theirs[0]
    assert auc >= 0.997
    assert ham_called_spam <= 0.5


def test_the_daily_run_syncs_once_a_day_and_loses_no_ham(tmp_path, capsys):
    mail_daily.replay(generate(144), tmp_path, n_labels=12, start=10)
    lines = capsys.readouterr().out.splitlines()
    *_, generation, messages, _, _, _, error, _ = lines[-5].split("|")
    assert (int(generation), int(messages)) == (7, 144)
    assert float(error) < 3
    assert lines[-2].endswith(" 0 spam")


def test_the_benchmark_parses_every_copy_once(tmp_path):
    first, more, nothing, export, _ = mail_benchmark.benchmark(generate(50), tmp_path, 200, "mbox").values()
    assert (first.summary["messages"], more.summary["parsed"], export.summary["messages"]) == (200, 2, 202)
    assert not nothing.summary["relabeled"]
