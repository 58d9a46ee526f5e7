"""What is not part of the project: data with known answers, read where it lies, and programs."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("KENFLOW_SHARED") or ROOT.parent / "shared")
ECLINGO_CASES = SHARED / "cases" / "eclingo"
XLOG_CASES = SHARED / "cases" / "xlog"
ADULT = SHARED / "datasets" / "adult.csv.gz"


def require(is_there, what):
    """Skips a test that lacks a system program. In CI it fails, so that none goes unnoticed."""
    import pytest

    if not is_there:
        (pytest.fail if os.environ.get("REQUIRE_SYSTEM_PROGRAMS") else pytest.skip)(f"needs {what}")
