import json
from dataclasses import dataclass

import pandas as pd
import pytest

from dtmpm.cli.main import main


@dataclass
class Shell:
    """Runs commands in this process, in a folder of their own. Words are split at spaces."""

    capsys: pytest.CaptureFixture

    def __call__(self, command, *more, status=0):
        self.capsys.readouterr()
        returned = main([*command.split(), *map(str, more)])
        printed = self.capsys.readouterr()
        assert returned == status, printed.err
        return printed

    def json(self, command, *more):
        return json.loads(self(command, *more, "--json").out)

    def fails(self, command, *more, status=2):
        """Return the one line in which the command explains its failure."""
        printed = self(command, *more, status=status)
        assert printed.out == ""
        assert "Traceback" not in printed.err
        assert "Unexpected" not in printed.err
        return printed.err.splitlines()[-1]

    def export(self, run, *more):
        self("export --out exported.csv --overwrite", run, *more)
        return pd.read_csv("exported.csv", dtype={"id": str, "label": str}, keep_default_na=False)
