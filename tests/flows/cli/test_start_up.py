"""What start-up leaves out of the libraries is still there for whoever asks."""

import subprocess
import sys

SCRIPT = """
import gc, sys, time
from kenflow.flows.cli import start_up

start_up._SECONDS_OF_IMPORTS = 0.05
start_up.hurry()
start_up.skip_what_only_other_code_needs()
import pydantic, pyarrow, pyarrow.compute

pydantic.TypeAdapter(int)
assert not {"pydoc", "email"} & sys.modules.keys()
assert pyarrow.compute.round(pyarrow.array([1.26]), 1).to_pylist() == [1.3]
from importlib.metadata import entry_points

assert "pytest" in entry_points(group="console_scripts").names
import importlib.metadata

assert importlib.metadata.version("pyarrow") == pyarrow.__version__
while not gc.isenabled():
    time.sleep(0.01)
"""


def test_the_libraries_work_and_garbage_is_collected_again():
    subprocess.run([sys.executable, "-c", SCRIPT, "solve"], check=True, timeout=120)
