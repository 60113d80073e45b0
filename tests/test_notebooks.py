from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_no_output_is_stored(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    stored = {
        (len(cell.outputs), cell.execution_count) for cell in notebook.cells if cell.cell_type == "code"
    }
    assert stored == {(0, None)}


@pytest.mark.slow
@each_notebook
def test_it_runs_with_no_data_folder_and_from_anywhere(path, tmp_path, monkeypatch):
    monkeypatch.delenv("DTMPM_DATA", raising=False)
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "TMPDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    logs = [output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", [])]
    # A command that fails in a `%run` or `!` line raises nothing.
    assert [log for log in logs if "dtmpm: " in log or "Traceback" in log] == []
