"""Programs other than Python. A test that needs one is skipped where it is not installed."""

import shutil

import pytest


def require(program):
    """Return the program's path."""
    return shutil.which(program) or pytest.skip(f"install {program}")
