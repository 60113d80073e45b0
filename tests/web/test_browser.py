"""From a new project to a certified download, by keyboard, in a real browser."""

import re
from contextlib import contextmanager

import pandas as pd
from playwright.sync_api import expect

from dtmpm import Project
from dtmpm.labeling.demo_messages import messages
from tests.projects import customers
from tests.web.answering import answer_until_a_pause, by_digit
from tests.web.serving import serving

expect.set_options(timeout=25_000)

HOSTILE = '<img src="/x" onerror="document.title=1"><script>document.title=1</script>'

# The answers are typed inside the page: a round trip from the test for each would take most of its time.
ANSWER = """async ([keys, count]) => {
  const shown = () => document.querySelector("article")?.dataset.id;
  for (let turn = 0; turn < count; turn++) {
    const id = shown();
    const moved = new Promise((resolve) => new MutationObserver((_, observer) => {
      if (shown() !== id) resolve(observer.disconnect());
    }).observe(document.querySelector("main"), { childList: true, subtree: true }));
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: keys[id], bubbles: true }));
    await moved;
    await new Promise((resume) => setTimeout(resume));
  }
}"""


@contextmanager
def tab(browser, url, **options):
    """Fails on a script error, a breach of the content security policy or a request to anywhere else."""
    faults = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.set_default_timeout(25_000)
        page.on("pageerror", faults.append)
        page.on(
            "console",
            lambda line: re.search("Content Security|Trusted", line.text) and faults.append(line.text),
        )
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        try:
            yield page
        except Exception as error:
            error.add_note(f"The page showed:\n{page.locator('body').inner_text()[:3000]}")
            raise
    assert not faults


def shown(page):
    return page.locator("article").get_attribute("data-id")


def answer(page, truth, classes, count):
    shown(page)
    page.evaluate(ANSWER, [{id_: str(classes.index(name) + 1) for id_, name in truth.items()}, count])


def audit_and_download(page, truth, classes, size):
    page.keyboard.press("a")
    page.get_by_label("Among").select_option("accepted")
    page.get_by_label("Error allowed").fill("25")
    page.keyboard.press("Enter")
    expect(page.locator("#said")).to_have_text("The goal is saved.")
    page.get_by_label("Rows to check").fill(str(size))
    page.keyboard.press("Enter")
    expect(page.locator("article")).to_contain_text("Audit")
    page.keyboard.press("g")
    expect(page.locator(".guess")).not_to_contain_text("%")
    answer_until_a_pause(page, by_digit(page, truth, classes))
    page.keyboard.press("Enter")
    expect(page.locator(".lead")).to_contain_text("With 95% confidence, at most 25% of the")
    with page.expect_download() as download:
        page.get_by_role("button", name="Labels as CSV").press("Enter")
    labels = pd.read_csv(download.value.path(), index_col="id")
    accepted = labels[labels["status"] == "accepted"]
    expect(page.locator(".lead")).to_contain_text(f" {len(accepted):,} accepted rows")
    assert (labels["status"] == "audited").sum() in range(1, size + 1)
    assert (accepted["label"] != truth[accepted.index]).mean() <= 0.25
    return labels


def test_a_table(browser, tmp_path):
    (table, truth), classes = customers(), ["stays", "leaves"]
    table.to_csv(tmp_path / "customers.csv", index=False)
    with (
        serving(tmp_path, "label", "customers.csv", "--id=key", "--project=p") as served,
        tab(browser, served.url) as page,
    ):
        page.get_by_role("textbox", name="Classes").fill("stays, leaves")
        page.keyboard.press("Enter")
        expect(page.get_by_role("option")).to_have_count(2)

        first = shown(page)
        page.keyboard.press("s")
        expect(page.locator("article")).not_to_have_attribute("data-id", first)
        page.keyboard.press("u")
        expect(page.locator("article")).to_have_attribute("data-id", first)
        answer(page, truth, classes, 20)
        current = shown(page)
        page.reload()
        assert shown(page) == current
        expect(page.locator("#model")).to_have_text("Model fitted on 20 labels")
        expect(page.locator(".guess")).to_be_empty()
        page.keyboard.press("g")
        expect(page.locator(".guess")).to_contain_text("%")

        # A wrong label on a clear row comes first among the doubtful, and is put right there.
        labeled = Project(tmp_path / "p").labels.index
        clear = table[~table["key"].isin(labeled) & (table["calls"] == 11) & (table["months"] < 8)][
            "key"
        ].iloc[-1]
        page.keyboard.press("f")
        page.get_by_role("searchbox").fill(clear)
        page.keyboard.press("Enter")
        expect(page.locator(".rows button").first).to_be_focused()
        page.keyboard.press("1")
        expect(page.locator("#model")).to_have_text("Model fitted on 21 labels")
        page.keyboard.press("r")
        expect(page.locator(".rows button:focus")).to_contain_text(re.compile(f"{clear}.*Doubtful"))
        page.keyboard.press("Enter")
        assert shown(page) == clear
        page.keyboard.press("2")
        expect(page.locator(".rows button").first).to_contain_text("leaves")

        page.keyboard.press("p")
        expect(page.get_by_role("table", name="Class shares")).to_contain_text("%")
        labels = audit_and_download(page, truth, classes, 40)
        assert Project(tmp_path / "p").export()["label"].to_dict() == labels["label"].to_dict()

        table[1:].to_csv(tmp_path / "customers.csv", index=False)
        expect(page.locator("#notices")).to_contain_text("has changed")
        served.process.terminate()
        served.process.wait()
        expect(page.locator("#offline")).to_contain_text("does not answer")


def test_text_in_a_narrow_dark_window(browser, tmp_path):
    table, names = messages(400)
    truth = pd.Series(names, table["ticket"]).where(lambda name: name == "billing", "other")
    table.loc[0, "message"] = HOSTILE
    table.to_csv(tmp_path / "tickets.csv", index=False)
    arguments = [
        "label",
        "tickets.csv",
        "--id=ticket",
        "--text=message",
        "--project=p",
        "--classes=billing,other",
    ]
    window = {"viewport": {"width": 380, "height": 700}, "color_scheme": "dark"}
    with serving(tmp_path, *arguments) as served, tab(browser, served.url, **window) as page:
        answer(page, truth, ["billing", "other"], 40)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380

        # With many classes they are typed. A new one takes a second Enter.
        served.change("add_classes", names=[f"topic {number}" for number in range(100)])
        page.keyboard.press("Alt+f")
        page.get_by_role("searchbox").fill("onerror")
        page.keyboard.press("Enter")
        expect(page.locator(".rows button:focus")).to_contain_text(HOSTILE)
        expect(page.locator("#tally")).to_be_visible()
        page.keyboard.press("Enter")
        expect(page.locator("article")).to_contain_text(HOSTILE)
        expect(page.get_by_role("option")).to_have_count(102)
        page.get_by_role("combobox").fill("<i>new")
        page.keyboard.press("Enter")
        expect(page.get_by_role("option", selected=True)).to_contain_text("New class “<i>new”")
        page.get_by_role("combobox").fill("top 57")
        page.keyboard.press("Enter")
        expect(page.locator(".rows .verdict")).to_have_text("topic 57")
        page.keyboard.press("c")
        page.get_by_role("button", name="Merge topic 57").press("Enter")
        page.get_by_label("Merge into").select_option(truth["T-10000"])
        page.get_by_role("button", name="Merge", exact=True).press("Enter")
        expect(page.locator("#said")).to_contain_text("is merged")
        project = Project(tmp_path / "p")
        assert project.labels.loc["T-10000", "label"] == truth["T-10000"]
        for name in project.classes[2:]:
            project.remove_class(name)
        expect(page.locator(".classes li")).to_have_count(2)
        audit_and_download(page, truth, ["billing", "other"], 40)
