"""A folder of text files, read as one row a file."""

from pathlib import Path

import pytest

from dtmpm import Project
from tests.texts import make_texts


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


def test_subfolders_are_labels_only_if_asked_and_new_documents_keep_the_ids(dtmpm):
    texts, truth = make_texts(150, length=30)
    for at, (text, topic) in enumerate(zip(texts, truth, strict=True)):
        write(
            f"docs/c{topic}/{at}.txt" if at < 30 else f"docs/{at}.txt", text.replace(" ", ",\n", 3).encode()
        )
    dtmpm("fit docs --documents --label folder --out run")
    labels = dtmpm.export("run").set_index("id")["label"]
    assert sum(labels[f"{at}.txt"] == f"c{truth[at]}" for at in range(30, 150)) > 100
    dtmpm("predict run docs --documents --out again.csv")
    project = Project("p", data="docs", documents=True)
    assert list(project.suggest(2)) == ["text"]
    write("docs/c0/new.txt", b"w1 w2")
    assert project.update("docs")["new_rows"] == 1
    assert project.label({"c0/new.txt": "c0", "149.txt": "c1"}) == 2


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_document_is_its_text_however_it_was_saved(dtmpm, charset):
    write("docs/a.txt", 'Grüße,\r\n"zwei" Zeilen'.encode(charset))
    write("docs/empty.txt", b"")
    write("docs/.DS_Store", b"\0\1")
    rows = Project("p", data="docs/*.txt", documents=True).search(n=5)
    assert rows["text"].fillna("").to_dict() == {"a.txt": 'Grüße,\n"zwei" Zeilen', "empty.txt": ""}


def test_a_folder_may_mix_character_sets_and_an_underscore_hides_nothing(dtmpm):
    write("docs/old.txt", "café".encode("cp1252"))
    write("docs/_posts/_new.txt", "café".encode())
    project = Project("p", data="docs", documents=True, charset="windows-1252")
    assert project.search(n=5)["text"].to_dict() == {"_posts/_new.txt": "café", "old.txt": "café"}
    write("docs/_later.txt", b"tea")
    assert len(Project("p", refresh=True).search(n=5)) == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [("Grüße".encode("latin-1"), "--charset"), (b"%PDF-1.7 x", "not plain"), (b"\x89PNG\0", "not plain")],
)
def test_another_file_is_refused_by_name(dtmpm, content, cause):
    write("docs/a.txt", b"fine")
    write("docs/b.txt", content)
    message = dtmpm.fails("ingest docs --documents --out store")
    assert "b.txt" in message
    assert cause in message
