"""Prints what `make test-gpu` installs: no Prefect, and the CuPy that suits the driver.

Needs only the standard library, so that a machine with no GPU is told before anything is installed.
"""

import ctypes
import sys
import tomllib
from pathlib import Path

if __name__ == "__main__":
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        sys.exit("This needs a GPU, and no NVIDIA driver is installed.")
    if status := driver.cuInit(0):
        sys.exit(f"This needs a GPU, and the NVIDIA driver offers none (error {status}).")
    driver.cuDriverGetVersion(ctypes.byref(version := ctypes.c_int()))
    capability = [ctypes.c_int(), ctypes.c_int()]
    for part, attribute in zip(capability, (75, 76), strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(part), attribute, 0)
    is_new = version.value >= 13000 and [part.value for part in capability] >= [7, 5]
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    cupy = project["optional-dependencies"]["cuda13" if is_new else "cuda12"]
    others = [one for one in project["dependencies"] if not one.startswith("prefect")]
    print(*others, *cupy, "pytest>=8", sep="\n")
