"""Which rows the page shows, and what it says of them, in a real browser."""

import mailbox
from functools import partial

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from dtmpm import Project
from dtmpm.core.hashing import row_uniforms
from dtmpm.data.ingest.job import ingest_blocks
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.opening import opening_rows
from tests.projects import overlapping_customers
from tests.web.serving import serving
from tests.web.test_browser import shown, tab

pytestmark = pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")

LABEL = ("label", "--project=p", "--classes=yes,no")


def test_long_numbers_are_shown_and_matched_in_full(browser, tmp_path):
    # A float32 holds the first column, and would take any number near one of them for it.
    steps = np.arange(60) % 7
    table = pd.DataFrame({"bytes": 2**34 + steps * 2**20, "account": 123456789012345 + steps})
    table.to_csv(tmp_path / "t.csv", index=False)
    with serving(tmp_path, *LABEL, "t.csv") as served, tab(browser, served.url) as page:
        expect(page.locator("article dd")).to_have_text(list(map(str, table.iloc[int(shown(page))])))
        for name, number, count in (
            ("bytes", 2**34, 9),
            ("bytes", 2**34 + 1, 0),
            ("account", 123456789012351, 8),
        ):
            for text, conditions in ((str(number), []), ("", [[name, "=", str(number)]])):
                assert len(served.ask("search", text=text, conditions=conditions)["rows"]) == count
        page.goto(f"{served.url}#find")
        page.get_by_role("searchbox").fill("123456789012351")
        page.keyboard.press("Enter")
        expect(page.locator(".rows mark")).to_have_text(["123456789012351"] * 8)


def test_few_right_labels_are_doubtful_and_a_wrong_one_is(browser, tmp_path):
    table, truth = overlapping_customers(1500)
    project = Project(tmp_path / "p", table, id="key")
    for _ in range(3):
        project.label(truth[project.suggest(60).index])
    assert len(project.mistakes(180)) > 25
    project.label({(clear := table["key"][table["months"].idxmax()]): "leaves"})
    with serving(tmp_path, "label", "--project=p") as served, tab(browser, served.url) as page:
        served.settled()
        page.goto(f"{served.url}#review")
        expect(page.locator(".rows button").first).to_contain_text("Doubtful")
        listed = [row["id"] for row in served.ask("review", order="doubt")["rows"]]
        assert listed[0] == clear
        assert listed[:20] == project.mistakes(20).index.tolist()
        assert page.locator(".rows .badge.warn").count() <= 10


def sentences(count):
    random = np.random.default_rng(0)
    return [" ".join(["hello", *(f"word{n}" for n in random.integers(900, size=12))]) for _ in range(count)]


def test_a_copy_of_a_skipped_text_does_not_come_back(browser, tmp_path):
    pd.DataFrame({"text": sentences(4) * 10}).to_csv(tmp_path / "t.csv", index=False)
    with serving(tmp_path, *LABEL, "t.csv", "--text=text") as served, tab(browser, served.url) as page:
        seen = set()
        for _ in range(4):
            id_ = shown(page)
            seen.add(page.inner_text("article dd"))
            page.get_by_role("button", name="Skip").click()
            expect(page.locator(f'article[data-id="{id_}"]')).to_have_count(0)
            served.settled()
        assert len(seen) == 4
        assert served.ask("next", queue="label")["row"] is None


def test_the_first_row_is_not_nearly_empty(browser, tmp_path):
    pd.DataFrame({"text": [*sentences(200), "?"]}).to_csv(tmp_path / "t.csv", index=False)
    with serving(tmp_path, *LABEL, "t.csv", "--text=text") as served, tab(browser, served.url) as page:
        expect(page.locator("article")).to_contain_text("word")
    assert Project(tmp_path / "p").suggest(40).index[0] == 200  # It passes for the most typical.


def test_mail_that_is_cut_says_so(browser, tmp_path):
    box = mailbox.Maildir(tmp_path / "mail")
    for subject, count in (("long", 50), ("short", 20)):
        box.add(f"Subject: {subject}\nMessage-ID: <{subject}@example.org>\n\n" + "\n".join(sentences(count)))
    with serving(tmp_path, *LABEL, "mail") as served, tab(browser, served.url) as page:
        marks = {}
        for _ in range(2):
            id_, text = shown(page), page.inner_text("article")
            marks["long" in text] = "[The rest is not shown.]" in text
            page.get_by_role("button", name="Skip").click()
            expect(page.locator(f'article[data-id="{id_}"]')).to_have_count(0)
        assert marks == {True: True, False: False}


def unlabeled_block(n_rows, seed):
    return np.random.default_rng(seed).random((n_rows, 3), np.float32), np.full(n_rows, -1)


def test_a_large_table_opens_with_rows_that_are_truly_random(browser, tmp_path):
    ingest_blocks(partial(unlabeled_block, 500), [(seed,) for seed in range(6)], str(tmp_path / "store"))
    Project(tmp_path / "p", tmp_path / "store", classes=["yes", "no"])
    order = np.argsort(row_uniforms(np.arange(3000), 0)).tolist()
    assert list(opening_rows(Workspace(str(tmp_path / "p"))))[-1] == dict.fromkeys(order[:40], "random")
    assert not (tmp_path / "p" / "pool.zip").exists()
    with serving(tmp_path, *LABEL) as served, tab(browser, served.url) as page:
        expect(page.locator("article")).to_be_visible()
        served.settled()
        assert served.ask("next", tab="b", queue="label")["row"]["origin"] == "suggested"
