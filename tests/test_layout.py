"""Which folder may import what, and what a built wheel holds."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from support.compiling import extensions
from support.import_contract import PARTS, breaches, read_imports
from support.outside import ROOT


def test_the_imports_keep_the_contract():
    assert breaches(ROOT) == []


def breaches_among(files):
    for name, text in files.items():
        Path("tree", name).parent.mkdir(parents=True, exist_ok=True)
        Path("tree", name).write_text(text)
    return breaches(Path("tree").absolute())


@pytest.mark.parametrize(
    ("module", "text", "target", "breach"),
    [
        ("flows/cli/a.py", "from ..runner.b import x", "flows/runner/b.py", None),
        ("flows/scheduling/a.py", "import prefect", "flows/cli/b.py", None),
        ("stages/engine/a.py", "from ..base.files import x", "stages/base/files.py", None),
        ("flows/runner/a.py", "from ..cli.b import x", "flows/cli/b.py", "above it"),
        ("flows/runner/a.py", "def f():\n from ..cli import b", "flows/cli/b.py", "above it"),
        ("flows/terminal.py", "from .pipeline import b", "flows/pipeline/b.py", "above it"),
        ("stages/base/a.py", "from ...flows.cli import b", "flows/cli/b.py", "above it"),
        ("stages/engine/a.py", "from ..store import b", "stages/store/b.py", "above it"),
        ("stages/engine/core/a.py", "from ..joins import b", "stages/engine/joins/b.py", "above"),
        ("stages/engine/joins/a.py", "from ..b import x", "stages/engine/b.py", "above it"),
        ("kernels/device/a.py", "from ..chain import b", "kernels/chain/b.py", "above it"),
        ("schemas/traces/a.py", "from ..settings import b", "schemas/settings/b.py", "above it"),
        ("stages/engine/a.py", "from ..base import context", "stages/base/context.py", "not know"),
        ("kernels/device/a.py", "from ...schemas import b", "schemas/b.py", "not know"),
        ("flows/served.py", "def f():\n from prefect.states import x", "flows/cli/b.py", "Prefect"),
        ("flows/cli/a.py", "import kenflow.flows.cli.b", "flows/cli/b.py", "by name"),
        ("flows/new/a.py", "", "flows/cli/b.py", "no place"),
    ],
)
def test_the_contract_notices_a_wrong_import(module, text, target, breach):
    found = breaches_among({module: text, target: ""})
    assert len(found) == (breach is not None)
    assert all(sentence.startswith(module) and breach in sentence for sentence in found)


def test_the_contract_notices_a_hidden_circle():
    (found,) = breaches_among(
        {
            "flows/cli/a.py": "from .b import x",
            "flows/cli/b.py": "def f():\n from . import c",
            "flows/cli/c.py": "if TYPE_CHECKING:\n from .a import x",
        }
    )
    assert "flows/cli/a.py -> flows/cli/b.py -> flows/cli/c.py" in found


def import_log(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def modules_loaded_by(*arguments):
    log = import_log(*arguments)
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}


def test_the_kernels_need_only_numpy():
    kernels = [found for name, found in read_imports(ROOT).items() if name.startswith("kernels/")]
    assert {library for found in kernels for library in found.libraries} == {"numpy"}
    loaded = modules_loaded_by("-c", "import kenflow.kernels.device.selection")
    assert "numpy" in loaded
    assert not loaded & {"pydantic", "pyarrow", "clingo", "cupy"}


def test_the_tensor_functions_need_only_numpy():
    code = "import kenflow; kenflow.row_jet([[0, 1]], [[[1], [2]]]); kenflow.GdnVerifier"
    loaded = modules_loaded_by("-c", code)
    assert not loaded & {"pydantic", "pyarrow", "clingo", "duckdb", "prefect", "ml_dtypes", "cupy"}


@pytest.mark.slow
def test_only_a_prefect_run_imports_prefect(kenflow):
    kenflow("init", ".")
    assert "prefect" not in modules_loaded_by("-m", "kenflow", "run", "pipeline.yaml", "--local")
    Path("small.lp").write_text("{a}.")
    loaded = modules_loaded_by("-m", "kenflow", "solve", "small.lp")
    assert "clingo" in loaded
    assert not loaded & {"prefect", "duckdb", "yaml", "cupy", "dateutil"}  # pandas loads the last


@pytest.mark.slow
def test_no_command_over_the_store_loads_pandas():
    Path("small.lp").write_text("{a}.")
    for command in ("solve small.lp", "eclingo small.lp", "runs", "audit", "query 'from runs'"):
        assert "pandas.core" not in import_log("-m", "kenflow", *shlex.split(command)), command


def test_only_a_stage_of_your_own_loads_pandas(kenflow):
    def loads_pandas(pipeline):
        return "pandas.core" in import_log("-m", "kenflow", "run", pipeline, "--local")

    kenflow("init", ".", "--example", "own-stage")
    Path("plain.yaml").write_text("name: plain\nstages: {t: {uses: load, path: readings.csv}}")
    assert not loads_pandas("plain.yaml")
    Path("blanks.py").write_text(f"import pandas\n{Path('blanks.py').read_text()}")
    assert loads_pandas("pipeline.yaml")


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [path for folder in PARTS for path in (ROOT / folder).rglob("*.py")]
    packages = {".".join(["kenflow", *path.parent.relative_to(ROOT).parts]) for path in found}
    assert sorted(listed) == sorted({"kenflow", "kenflow.data"} | packages)


def test_every_cpp_file_is_built():
    listed = {ROOT / source for library in extensions().values() for source in library["sources"]}
    assert listed == {path for folder in PARTS for path in (ROOT / folder).rglob("*.cpp")}


@pytest.mark.slow
def test_an_installed_copy_works_away_from_the_checkout():
    leave = shutil.ignore_patterns(".*", "build", "*.egg-info", "*.so", "__pycache__")
    source = shutil.copytree(ROOT, "any-name 1", ignore=leave)
    # Compiling them again would take half a minute, so setuptools finds the libraries up to date.
    build = Path(source, "build", f"lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}")
    for library in [*ROOT.glob("kernels/**/*.so"), *ROOT.glob("stages/**/*.so")]:
        folder = build / "kenflow" / library.parent.relative_to(ROOT)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, folder)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", "site", f"./{source}"], check=True)
    shutil.rmtree(source)
    assert Path("site/kenflow/py.typed").exists()
    assert not Path("site/kenflow/tests").exists()

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": os.path.abspath("site")}
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        ).stdout

    probe = "import kenflow.kernels.device.cuda as c; c.cuda_source('joins'); print(c.__file__)"
    assert python("-c", probe).startswith(os.path.abspath("site"))
    python("site/bin/kenflow", "init", "job")
    report = python("site/bin/kenflow", "run", "job/pipeline.yaml", "--local")
    assert re.search(r"pass  \d+ built-in audits", report)
    assert "Exported 41 rows" in report
    python("site/bin/kenflow", "init", "jets", "--example", "row-jet")
    assert "jets.safetensors" in python("site/bin/kenflow", "run", "jets/pipeline.yaml", "--local")
