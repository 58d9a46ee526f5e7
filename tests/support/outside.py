"""Data with known answers that is not part of the project, and is read where it lies."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("KENFLOW_SHARED") or ROOT.parent / "shared")
ECLINGO_CASES = SHARED / "cases" / "eclingo"
XLOG_CASES = SHARED / "cases" / "xlog"
ADULT = SHARED / "datasets" / "adult.csv.gz"
