"""From no labels to a finished download, on the planner's path, in a real browser."""

import mailbox
import re
from contextlib import contextmanager
from email.message import EmailMessage

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from dtmpm import Project
from tests.projects import customers, overlapping_customers
from tests.web.answering import answer_until_a_pause, by_digit
from tests.web.serving import serving
from tests.web.test_browser import shown, tab

pytestmark = pytest.mark.slow

CLASSES = ["stays", "leaves"]


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Labels as CSV").press("Enter")
    return pd.read_csv(download.value.path(), index_col="id", dtype=str)


def tab_to(page, control):
    expect(control).to_be_visible()
    for _ in range(40):
        if control.evaluate("(each) => each === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError("Tab does not reach it.")


def allow(page, percent):
    """Set the limit, and go back to Label."""
    expect(page.locator("article")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    tab_to(page, page.get_by_label("Error allowed"))
    page.keyboard.type(f"{percent}\n")
    expect(page.locator("#said")).to_have_text("The goal is saved.")
    page.keyboard.press("Escape")
    page.keyboard.press("l")


def walk(page, give, project):
    """Answer, and press Enter at each pause. Return the ids and the download."""
    asked = answer_until_a_pause(page, give)
    while page.get_by_text("Ready for the audit").count():
        expect(page.locator("#next")).to_contain_text(re.compile(r"Start the audit.* \d+ answers? to go"))
        n_audits = len(Project(project)._space.ledger.audits())
        page.keyboard.press("Enter")
        expect(page.locator("#next")).to_contain_text("Answer the audit")
        assert len(Project(project)._space.ledger.audits()) == n_audits + 1
        asked += answer_until_a_pause(page, give)
    expect(page.locator("#next")).to_contain_text("the table is finished")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Labels as CSV")).to_be_focused()
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert len(set(asked)) == len(asked)
    return asked, pd.read_csv(download.value.path(), index_col="id", dtype=str)


def check_finished(labels, asked, truth, limit):
    truth = pd.Series(truth)
    assert set(labels.index[labels["status"].isin(["given", "audited"])]) == set(asked)
    assert (labels["label"][asked] == truth[asked]).all()
    assert set(labels["status"]) == {"given", "audited", "accepted"}
    assert (labels["label"] != truth[labels.index]).mean() <= limit


@contextmanager
def opened(browser, folder):
    with serving(folder, "label", "--project=p") as served, tab(browser, served.url) as page:
        yield page


def labelled(folder, table, truth, n_labels):
    project = Project(folder / "p", data=table, id="key", classes=sorted(set(truth), reverse=True))
    project.label(truth[:n_labels].to_dict())
    return project


def test_a_table_is_finished_by_keyboard(browser, tmp_path):
    table, truth = overlapping_customers(500)
    table.to_csv(tmp_path / "customers.csv", index=False)
    with (
        serving(tmp_path, "label", "customers.csv", "--id=key", "--project=p") as served,
        tab(browser, served.url) as page,
    ):
        expect(page.locator("#next")).to_contain_text("Name the classes")
        page.keyboard.type("stays, leaves\n")
        expect(page.get_by_role("option")).to_have_count(2)
        allow(page, 10)
        asked, labels = walk(page, by_digit(page, truth), tmp_path / "p")
        expect(page.locator(".lead")).to_contain_text("at most 10% of all 500 rows are wrong.")
    check_finished(labels, asked, truth, 0.1)
    assert Project(tmp_path / "p").plan()["step"] == "done"


def test_texts_of_150_classes_are_finished_by_keyboard(browser, tmp_path):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefghiklmnoprstu"), 7)) for _ in range(150)]
    shares = 1 / np.arange(1, 151) ** 1.5
    kinds = np.append(np.arange(150), random.choice(150, 850, p=shares / shares.sum()))
    ids, classes = (
        [f"t-{row}" for row in range(len(kinds))],
        [f"sync_{word[:4]}_{k}" for k, word in enumerate(words)],
    )
    texts = [f"please {words[k]} my {words[k][::-1]} order {row}" for row, k in enumerate(kinds)]
    pd.DataFrame({"key": ids, "text": texts}).to_csv(tmp_path / "texts.csv", index=False)
    truth = {id_: classes[k] for id_, k in zip(ids, kinds, strict=True)}
    arguments = [
        "label",
        "texts.csv",
        "--id=key",
        "--text=text",
        "--project=p",
        f"--classes={','.join(classes)}",
    ]

    def give(id_):
        page.keyboard.insert_text(truth[id_])
        page.keyboard.press("Enter")

    with serving(tmp_path, *arguments) as served, tab(browser, served.url) as page:
        allow(page, 40)
        asked, labels = walk(page, give, tmp_path / "p")
    check_finished(labels, asked, truth, 0.4)


def test_a_maildir_is_finished_by_keyboard(browser, tmp_path):
    random, box = np.random.default_rng(0), mailbox.Maildir(tmp_path / "Maildir")
    words = {"ham": "meeting agenda notes lunch draft review", "spam": "prize winner cash cheap pills offer"}
    for number in range(300):
        kind, message = "ham" if number % 3 else "spam", EmailMessage()
        message["From"], message["Subject"] = f"{kind}{number}@example.test", f"Number {number}"
        message["Message-ID"] = f"<{number}@example.test>"
        message.set_content(" ".join(random.choice(words[kind].split(), 12)))
        box.add(message)
    truth = {}

    def give(id_):
        number = int(re.search(r"Number (\d+)", page.locator("article").inner_text())[1])
        truth[id_] = "ham" if number % 3 else "spam"
        page.keyboard.press(page.get_by_role("option", name=truth[id_]).get_attribute("aria-keyshortcuts"))

    with serving(tmp_path, "label", "Maildir", "--project=p") as served, tab(browser, served.url) as page:
        allow(page, 15)
        asked, labels = walk(page, give, tmp_path / "p")
    assert labels["label"][asked].to_dict() == truth
    assert (labels["status"] == "accepted").sum() == 300 - len(asked) > 150
    assert abs((labels["label"] == "spam").sum() - 100) <= 45


def test_a_certificate_outlasts_more_answers_a_rename_and_a_fit(browser, tmp_path):
    table, truth = overlapping_customers(1500)
    project = labelled(tmp_path, table, truth, 400)
    project.label(truth[project.audit(200, scope="table", seed=0).index].to_dict())
    certificate = project.certify()
    with opened(browser, tmp_path) as page:
        expect(page.locator("#next")).to_contain_text(f"not accepted · {certificate.review} answers to go")
        asked = answer_until_a_pause(
            page, by_digit(page, truth.map({"stays": "leaves", "leaves": "stays"})), 3
        )
        expect(page.locator("#next")).to_contain_text(f"{certificate.review - 3} answers to go")
        page.keyboard.press("a")
        expect(page.locator(".rows button")).to_have_count(min(certificate.review - 3, 50))
        listed = page.locator(".rows button").evaluate_all("(all) => all.map((each) => each.dataset.id)")
        before = downloaded(page)
        assert (before["label"][asked] != truth[asked]).all()
        assert set(before["status"][asked]) == {"given"}
        assert set(before["status"][listed]) == {"review"}

        accepted = before["label"][before["status"] == "accepted"].replace("stays", "loyal")
        project.rename_class("stays", "loyal")
        expect(page.get_by_role("table", name="Figures by class")).to_contain_text("loyal")
        page.get_by_role("button", name="Fit again").press("Enter")
        expect(page.locator("#said")).to_contain_text("Fitted again")
        after = downloaded(page)
        expect(page.locator(".lead")).to_contain_text(
            f"{certificate.accepted:,} of them have the model's label"
        )
        assert after["label"][after["status"] == "accepted"].equals(accepted)


def test_an_audit_is_refused_if_too_small_and_can_be_set_aside(browser, tmp_path):
    table, truth = customers()
    project = labelled(tmp_path, table, truth, 30)
    with opened(browser, tmp_path) as page:
        shown(page)
        page.keyboard.press("a")
        page.get_by_label("Rows to check").fill("5")
        page.keyboard.press("Enter")
        advice = page.locator("form:has([name=size]) .notice")
        expect(advice).to_contain_text("Check")
        (least,) = re.findall(r"\d+", advice.inner_text())
        assert not project._space.ledger.audits()

        page.get_by_label("Rows to check").fill(least)
        page.keyboard.press("Enter")
        expect(page.locator("article")).to_contain_text("Audit")
        asked = answer_until_a_pause(page, by_digit(page, truth), 2)
        expect(page.locator("#tally")).to_contain_text("32 of")
        page.keyboard.press("a")
        expect(page.get_by_role("button", name="Labels as CSV")).to_be_visible()
        expect(page.locator("main .notice:visible")).to_have_count(0)
        page.get_by_role("button", name="Set the audit aside").press("Enter")
        expect(page.locator("#next")).to_contain_text("teach the model")
        assert downloaded(page)["label"][asked].equals(truth[asked])
        assert len(project._space.ledger.audits()) == 1

        page.get_by_role("button", name="Add a term for a class").press("Enter")
        page.get_by_label("At least").press("Enter")
        expect(page.locator("#said")).to_have_text("The goal is saved.")
        project.rename_class("stays", "loyal")
        page.reload()
        expect(page.get_by_role("group", name="Term for a class").locator("select").first).to_have_value(
            "loyal"
        )


def test_a_weak_class_is_said_before_the_guarantee(browser, tmp_path):
    table, truth = customers(2000)
    truth[::30] = "fraud"  # Nothing in the columns shows it.
    project = labelled(tmp_path, table, truth, 200)
    project.label(truth[project.audit(300, max_error=0.1, scope="table", seed=0).index].to_dict())
    assert project.certify().accepted
    with opened(browser, tmp_path) as page:
        page.get_by_role("link", name="Audit", exact=True).press("Enter")
        expect(page.locator("main section").first).to_contain_text(re.compile(r"finds \d+% of .fraud."))
        expect(page.locator(".certificate.plain")).to_contain_text("at most 10%")


def test_the_rows_of_nightly_updates_come_first(browser, tmp_path):
    table, truth = customers(3000)
    project = Project(tmp_path / "p", data=table[:1000], id="key", classes=CLASSES)
    project.finish(lambda rows: truth[rows.index], seed=0)
    for start in range(1000, 3000, 500):
        project.label(truth[project.pending().index].to_dict())
        project.update(table[start : start + 500])
    pending = project.pending().index
    with opened(browser, tmp_path) as page:
        expect(page.locator("#next")).to_contain_text(f"updates ask about · {len(pending)} answers to go")
        assert set(answer_until_a_pause(page, by_digit(page, truth))) == set(pending)
        expect(page.locator("#next")).to_contain_text("no row waits")
        page.keyboard.press("Enter")
        expect(page.locator(".certificate")).to_contain_text("Nightly audits accepted")
        expect(page.get_by_role("table", name="Figures by class")).to_have_count(0)
        assert downloaded(page)["label"][pending].equals(truth[pending])
    assert project.update()["pending"] == 0
