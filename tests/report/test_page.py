"""The report, as Chromium shows it."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from dtmpm import Project
from dtmpm.cli.main import main
from tests.feed import classes_of, finished_project, rows_of_day
from tests.projects import customers

MARKUP = "<script>document.title='x'</script><img src=x>{{7*7}}$\\a$ 猫"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


def dtmpm(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def show(browser):
    """Report on a run and open the page, which must load nothing else and draw every picture."""
    page = browser.new_page()

    def show(run):
        assert dtmpm("report", run) == 0
        url, requests, messages = run.with_suffix(".html").as_uri(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(url)
        assert (requests, messages) == ([url], [])
        assert set(page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")) == {True}
        return page

    yield show
    page.close()


def fit_table(folder, *options, classes=("no", "yes"), name="signal", n_labeled=30):
    rng = np.random.default_rng(0)
    truth = np.arange(600) % len(classes)
    table = pd.DataFrame(
        {"key": [f"{name} {row}" for row in range(600)], "noise": rng.normal(size=600) / 1000}
    )
    table[name] = (1000 * (rng.normal(size=600) + 3 * truth)).round()
    table["note"] = rng.choice([name, "other"], 600)
    table["kind"] = np.where(np.arange(600) < n_labeled, np.array(list(classes))[truth], "")
    table.to_csv(folder / "table.csv", index=False)
    assert (
        dtmpm("ingest", folder / "table.csv", "--id", "key", "--label", "kind", "--out", folder / "store")
        == 0
    )
    assert dtmpm("fit", folder / "store", "--out", folder / "run", *options) == 0
    return folder / "run"


def cells(page, section):
    return page.locator(f"#{section} tr:has(td)").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def test_the_page_agrees_with_the_summary_and_the_export(show, tmp_path, capsys):
    run = fit_table(tmp_path, "--json")
    summary = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert dtmpm("export", run, "--out", tmp_path / "labels.csv") == 0
    labels, page = pd.read_csv(tmp_path / "labels.csv"), show(run)
    counts = labels["label"].value_counts().sort_index()
    assert [row[:3] for row in cells(page, "classes")] == [[name, "15", str(n)] for name, n in counts.items()]
    errors = [f"{summary[name]:.1%}" for name in ("error_estimate", "baseline_error")]
    assert [row[1] for row in cells(page, "error")] == errors
    assert cells(page, "features")[0][:2] == ["signal", "yes"]
    nearest = labels[30:].assign(gap=labels["score"].abs()).drop_duplicates("score").nsmallest(15, "gap")
    nearest["signal"] = pd.read_csv(tmp_path / "table.csv")["signal"]
    shown = [(row[0], row[1], float(row[4])) for row in cells(page, "uncertain")]
    assert shown == list(nearest[["id", "label", "signal"]].itertuples(index=False, name=None))
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_users_text_stays_text(show, tmp_path):
    page = show(fit_table(tmp_path, "--method", "tmpm", classes=(MARKUP, "</table>&amp;"), name=MARKUP))
    assert (page.title(), page.locator("script").count(), page.locator("img").count()) == (
        "run: dtmpm report",
        0,
        2,
    )
    assert {row[0] for row in cells(page, "classes")} == {MARKUP, "</table>&amp;"}
    assert cells(page, "features")[0][0] == MARKUP
    assert cells(page, "uncertain")[0][0].startswith(MARKUP)
    assert MARKUP in {row[5] for row in cells(page, "uncertain")}


@pytest.mark.parametrize(
    ("options", "table", "charts", "uncertain"),
    [
        ((), {"classes": "abc"}, 2, 15),
        (("--method", "tmpm", "--kernel", "rbf", "--components", 20), {"classes": "abc"}, 2, 15),
        (("--method", "psi", "--positive", "a"), {"classes": "abc"}, 2, 15),
        (("--method", "mpm"), {"n_labeled": 600}, 2, 0),
    ],
)
def test_every_kind_of_run_has_a_page(options, table, charts, uncertain, show, tmp_path):
    page = show(fit_table(tmp_path, *options, **table))
    assert (page.locator("img").count(), len(cells(page, "uncertain"))) == (charts, uncertain)
    assert cells(page, "features")[0][0] == "signal"


def test_warnings_show_and_a_run_outlives_its_input(show, tmp_path):
    run = fit_table(tmp_path, n_labeled=4)
    shutil.rmtree(tmp_path / "store")
    page = show(run)
    assert "too few" in page.inner_text("#warnings")
    assert "no longer there" in page.inner_text("#warnings")
    assert [len(row) for row in cells(page, "uncertain")] == [3] * 15
    assert dtmpm("report", run) == 2  # The page exists now.


@pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")
def test_a_project_is_headed_by_its_data(show, tmp_path):
    table, truth = customers()
    table.to_csv(tmp_path / "customers.csv", index=False)
    Project(tmp_path / "p", tmp_path / "customers.csv", id="key").label(truth[:30])
    assert show(tmp_path / "p").inner_text("h1") == "customers.csv"


@pytest.mark.parametrize("is_audited", [True, False])
def test_nights_are_plotted_in_place_of_an_audit_that_they_have_outdated(is_audited, show, tmp_path):
    folder = tmp_path / "project"
    project = finished_project(folder) if is_audited else Project(folder, data=rows_of_day(0), id="key")
    project.label(classes_of(project.pending()))
    for number in range(1, 6):
        project.update(rows_of_day(number, n_fraud=12 * (number > 2)))
        project.label(classes_of(project.pending(), contrary=number == 5))
    recent, page = project.update()["recent"], show(folder)
    assert page.locator("#nights img").count() == 1
    assert page.inner_text("h1") == "project"
    counts = f"Refused: 1. Rows audited: {recent['audited']}, of which {recent['wrong']} were"
    assert counts in page.inner_text("#nights")
    assert "Night 5, the last to be judged, was refused" in page.inner_text("#warnings")
    assert page.locator("#acceptance, #audited-classes, #confusion").count() == 0
