"""No key and no other tab gives a label that was not meant, in a real browser."""

import pytest
from playwright.sync_api import expect

from dtmpm import Project
from tests.projects import customers
from tests.web.serving import serving
from tests.web.test_browser import shown, tab

TABLE, TRUTH = customers(200)
MANY = ["sync_device", "user_name", *(f"intent {number}" for number in range(148))]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    TABLE.join(TABLE[["months"] * 31].set_axis([f"x{at}" for at in range(31)], axis=1)).to_csv(
        folder / "customers.csv", index=False
    )
    with serving(folder, "label", "customers.csv", "--id=key", "--project=p") as served:
        served.folder = folder / "p"
        yield served


@pytest.fixture
def project(served):
    """The tests share a server, so each takes back all that it did."""
    project = Project(served.folder)
    yield project
    while project.undo():
        pass


@pytest.fixture
def page(browser, served, project):
    with tab(browser, served.url, viewport={"width": 1280, "height": 800}) as page:
        shown(page)
        yield page


def start(page, project, labels=0):
    project.add_classes("stays", "leaves")
    project.label(TRUTH[:labels])
    page.reload()
    expect(page.get_by_role("option")).to_have_count(2)
    return shown(page)


def press(page, key, said):
    page.keyboard.press(key)
    expect(page.locator("#said")).to_contain_text(said)


def go(page, key, name):
    page.keyboard.press(key)
    expect(page.locator("nav [aria-current]")).to_have_text(name)


def labels(project):
    return project.labels["label"].to_dict()


def rename(page, old, new):
    page.get_by_role("button", name=f"Rename {old}", exact=True).press("Enter")
    page.keyboard.type(new)


def test_with_many_classes_letters_are_text(page, project):
    page.get_by_role("textbox", name="Classes").fill(", ".join(MANY))
    page.get_by_role("button", name="Start labelling").click()
    expect(page.get_by_role("option")).to_have_count(150)
    given = {}
    for name in MANY[:2]:
        given[shown(page)] = name
        page.keyboard.type(name)
        expect(page.get_by_role("combobox")).to_have_value(name)
        press(page, "Enter", name)
        page.get_by_role("button", name="Guess").click()
    press(page, "Control+z", "Undid")
    press(page, "Alt+y", "Redid")
    for name in ("Find", "Review", "Classes", "Progress", "Audit"):
        page.get_by_role("combobox").press("Escape")
        page.keyboard.type("suy")
        go(page, name[0].lower(), name)
        page.keyboard.press("Escape")
        page.keyboard.type("u")
        go(page, "l", "Label")
    assert (labels(project), project.classes) == (given, MANY)


def test_three_guesses_show_beside_many_classes(page, project):
    start(page, project, 12)
    project.label(dict.fromkeys(TRUTH.index[12:15], "other"))
    project.add_classes(*MANY)
    expect(page.locator("#model")).to_have_text("Model fitted on 15 labels")
    page.keyboard.press("Alt+g")
    third = page.locator(".guess div").nth(2).bounding_box()
    assert third["y"] + third["height"] <= page.locator("footer").bounding_box()["y"]


def test_show_more_gives_each_row_once(page, project):
    start(page, project, 70)
    go(page, "r", "Review")
    expect(page.locator(".list-foot")).to_contain_text("50 of 70")
    project.label(TRUTH[70:80])
    project.skip(gone := page.locator(".rows .id").first.inner_text())
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".list-foot")).to_contain_text("80 of 80")
    assert sorted(page.locator(".rows .id").all_inner_texts()) == sorted(TRUTH.index[:80])
    expect(page.locator(f".rows [data-id='{gone}']")).to_contain_text("Skipped")


def test_a_label_is_corrected_in_find(page, project):
    first = start(page, project)
    go(page, "f", "Find")
    page.get_by_role("searchbox").fill(first)
    page.keyboard.press("Enter")
    found = page.locator(f".rows [data-id='{first}']")
    expect(found).to_contain_text("No label")
    go(page, "l", "Label")
    assert shown(page) == first
    press(page, "1", "stays")
    go(page, "f", "Find")
    expect(found).to_contain_text("stays")
    found.press("2")
    expect(found).to_contain_text("leaves")
    assert labels(project) == {first: "leaves"}


def test_a_tab_undoes_and_redoes_only_its_own(page, project, served):
    mine = start(page, project)
    press(page, "1", "Saved")
    with page.context.new_page() as other:
        other.goto(served.url)
        theirs = shown(other)
        press(other, "2", "Saved")
    page.reload()
    shown(page)
    press(page, "u", f"Undid the answer for row {mine}")
    press(page, "u", "nothing to undo")
    assert labels(project) == {theirs: "leaves"}
    press(page, "y", "Redid")
    assert labels(project) == {theirs: "leaves", mine: "stays"}


def test_counts_and_lists_are_current_after_undo(page, project):
    mine = start(page, project, 1)
    press(page, "1", "Saved")
    go(page, "r", "Review")
    expect(page.locator(".list-foot")).to_have_text("2 of 2 rows")
    press(page, "u", mine)
    expect(page.locator(".list-foot")).to_have_text("1 of 1 row")
    expect(page.locator(".rows .id")).to_have_text(["c-0"])
    expect(page.locator("#tally")).to_contain_text("1 of 200")


def test_a_rename_asks_before_it_merges_and_is_undone_whole(page, project):
    project.label({"c-0": "HUM", "c-1": "spam"})
    page.goto(page.url + "#classes")
    rename(page, "spam", "hum")
    page.keyboard.press("Enter")
    expect(page.locator(".question")).to_contain_text("'HUM' is a class already")
    page.keyboard.press("Enter")
    assert project.classes == ["HUM", "spam"]

    rename(page, "spam", "ju")
    project.label({"c-2": "spam", "c-3": "new"})
    expect(page.locator("#tally")).to_contain_text("4 of")
    page.keyboard.type("nk")
    press(page, "Enter", "“spam” is now “junk”")
    project.label({"c-4": "junk"})
    press(page, "u", "Undid")
    assert list(labels(project).values()) == ["HUM", "spam", "spam", "new", "spam"]

    rename(page, "spam", "hum")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Merge", exact=True).click()
    expect(page.locator(".classes .class-name")).to_have_text(["HUM", "new"])


def test_a_blank_name_is_refused_and_a_description_shows(page, project):
    start(page, project)
    go(page, "c", "Classes")
    page.get_by_label("New class").fill("  ")
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text("needs a name")
    expect(page.locator("#said")).to_be_empty()
    page.get_by_role("button", name="Describe leaves").press("Enter")
    page.keyboard.type("Ends the contract")
    press(page, "Enter", "Saved")
    go(page, "l", "Label")
    expect(page.get_by_role("option", name="leaves")).to_contain_text("Ends the contract")
    assert project.descriptions["leaves"] == "Ends the contract"


def test_escape_clears_the_column_filter(page, project):
    start(page, project)
    page.locator(".column-filter").fill("calls")
    expect(page.locator(".fields > div:visible")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.get_by_text("x30")).to_be_visible()
    press(page, "s", "skipped")
    expect(page.locator(".column-filter")).to_have_value("")


def test_a_named_person_settles_a_dispute_and_labels_a_novel_row(page, project, served):
    start(page, project)
    for name, label in (("ann", "stays"), ("bob", "leaves")):
        Project(served.folder, annotator=name).label({"c-0": label})
    page.keyboard.press("n")
    page.keyboard.type("Ann")
    press(page, "Enter", "labelling as “ann”")
    go(page, "r", "Review")
    page.get_by_role("combobox", name="Show").select_option(label="Disputed rows (1)")
    expect(page.locator(".rows .verdict")).to_have_text("ann: stays; bob: leaves")
    page.locator(".rows button").press("1")
    expect(page.locator(".rows .verdict")).to_have_text("stays")

    page.get_by_role("combobox", name="Show").select_option(label="Novel rows")
    page.get_by_role("button", name="Look for novel rows").press("Enter")
    novel = page.locator(".rows button:focus").get_attribute("data-id")
    press(page, "2", "leaves")
    assert labels(project) == {"c-0": "stays", novel: "leaves"}
