"""Copies an example pipeline out of the package, for `kenflow init`."""

import shutil
from pathlib import Path

from ...schemas.errors import InputError, suggest

EXAMPLES = Path(__file__).parents[2] / "data"


def copy_example(name: str, directory: Path) -> None:
    examples = sorted(pipeline.parent.name for pipeline in EXAMPLES.glob("*/pipeline.yaml"))
    if name not in examples:
        raise InputError(f"There is no example `{name}`. {suggest(name, examples, 'examples')}")
    files = sorted(file for file in (EXAMPLES / name).iterdir() if file.is_file())
    for file in files:
        if (directory / file.name).exists():
            raise InputError(f"{directory / file.name} already exists. Choose another folder.")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, directory / file.name)
    except OSError as error:
        raise InputError(f"{directory} cannot be written: {error.strerror}.") from None
