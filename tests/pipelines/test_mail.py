from pipelines import mail_daily
from pipelines.benchmarks import mail_accuracy, mail_benchmark
from pipelines.mail_corpus import generate
from pipelines.mail_server import PASSWORD
from tests.programs import require


def test_a_hundred_labels_beat_bogofilter_and_spare_good_mail(data_dir, capsys):
    require("bogofilter")
    mail_accuracy.main([str(data_dir), "--corpora", "spamassassin", "--labels", "100", "--splits", "1"])
    ours, theirs = (
        list(map(float, line.split("|")[2:-1])) for line in capsys.readouterr().out.splitlines()[2:4]
    )
    good_called_spam, spam_called_spam, _, error, auc = ours
    assert error <= 3 < theirs[3]
    assert auc >= 99.5
    assert good_called_spam <= 0.3
    assert spam_called_spam >= 55


def test_a_replay_with_killed_jobs_learns_every_correction_and_loses_no_message(tmp_path, monkeypatch):
    require("dovecot")
    monkeypatch.setenv("DTMPM_IMAP_PASSWORD", PASSWORD)
    messages = generate(120)
    totals = mail_daily.replay([messages[:60], messages[60:]], tmp_path / "state")
    assert totals["learned"] == totals["corrections"] > 0
    assert totals["lost or doubled"] == 0
    assert totals["spam junked"] > 0


def test_the_benchmark_parses_every_copy_once(tmp_path):
    first, more, nothing, export, _ = mail_benchmark.benchmark(generate(50), tmp_path, 200, "mbox").values()
    assert (first.summary["messages"], more.summary["parsed"], export.summary["messages"]) == (200, 2, 202)
    assert not nothing.summary["relabeled"]
