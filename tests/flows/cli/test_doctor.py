import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from kenflow.flows.cli import doctor, self_test
from kenflow.kernels.device import driver, host
from support.compiling import shared_library
from support.solving import Listener

# The five calls that kenflow makes, as NVIDIA's driver documents them.
DRIVER = """
#include <stdio.h>
extern "C" {
int cuInit(unsigned) { return STATUS; }
int cuDriverGetVersion(int* version) { return *version = VERSION, 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  return *value = which == 75 ? 7 : device == 10 ? 5 : MINOR, 0;
}
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int number) { return *device = 10 + number, 0; }
int cuDeviceGetName(char* name, int size, int device) {
  return snprintf(name, size, "Synthetic %d", device), 0;
}
}
"""


def examine(store=None):
    return {check.name: check for check in doctor.examine(store, False, Listener())}


@pytest.fixture
def with_driver(monkeypatch):
    def load(status=0, version=12040, minor=5):
        flags = [f"-DSTATUS={status}", f"-DVERSION={version}", f"-DMINOR={minor}"]
        monkeypatch.setattr(driver, "LIBRARY", shared_library([DRIVER], flags))

    return load


def test_no_gpu_is_no_failure_and_nothing_is_left_behind(kenflow):
    report = kenflow.json("doctor", CUDA_VISIBLE_DEVICES="")
    found = {check["name"]: check["status"] for check in report["checks"]}
    assert report["passed"]
    assert [found[name] for name in ("instruction_sets", "threads", "store", "prefect")] == [
        "ok"
    ] * 4
    assert found["driver"] == found["gpu"] == "absent"
    assert not Path(".kenflow").exists()


def test_a_failure_has_its_cure_and_its_exit_status(kenflow):
    Path("file").touch()
    done = kenflow("doctor", "--local", "--store", "file/store", status=1, KENFLOW_SIMD="mmx")
    assert "no instruction set `mmx`" in done.stdout
    assert "Unset KENFLOW_SIMD" in done.stdout
    assert done.stderr.endswith("Failed: instruction_sets, store.\n")


def test_a_store_is_read_and_left_as_it_was(kenflow):
    Path("a.lp").write_text("a.")
    kenflow("solve", "a.lp")
    assert "holds 1 run;" in examine()["store"].detail
    assert not list(Path(".kenflow").glob("tmp*"))
    Path(".kenflow/format.json").write_text(json.dumps({"format": 99}))
    assert examine()["store"].status == "failed"


def test_a_wrong_answer_is_a_failure(monkeypatch):
    monkeypatch.setattr(self_test, "RULES", self_test.RULES + ":- x(5), x(7).")
    assert examine()["instruction_sets"][1:3] == (
        "failed",
        "with plain, model filtering gave a wrong result",
    )
    assert not os.environ.get("KENFLOW_SIMD")


def test_threads_that_do_not_start_are_a_failure(monkeypatch):
    monkeypatch.setattr(host, "available_threads", lambda: 4)
    assert examine()["threads"].detail.startswith("4 threads shared")
    monkeypatch.setattr(host.HostDevice, "workers", lambda *_work: 1)
    assert examine()["threads"].status == "failed"


@pytest.mark.parametrize(("status", "verdict"), [(100, "absent"), (34, "absent"), (803, "failed")])
def test_a_driver_that_has_no_gpu_or_is_broken(with_driver, status, verdict):
    with_driver(status)
    assert examine()["driver"].status == verdict


def test_a_gpu_without_cupy_gets_the_right_extra(with_driver, monkeypatch):
    with_driver()
    monkeypatch.setitem(sys.modules, "cupy", None)
    checks = examine()
    assert checks["driver"][1:3] == ("ok", "CUDA 12.4; Synthetic 10, Synthetic 11")
    assert checks["cupy"].status == checks["gpu"].status == "absent"
    assert "its `cuda12` extra" in checks["cupy"].cure


@pytest.mark.parametrize(("minor", "extra"), [(0, "cuda12"), (5, "cuda13")])
def test_cuda_13_is_advised_only_for_gpus_that_it_compiles_for(with_driver, minor, extra):
    with_driver(version=13000, minor=minor)
    assert driver.find_driver().extra == extra


def test_the_wrong_build_fails_and_a_stand_in_is_never_taken_for_a_gpu(with_driver, stand_in_cupy):
    with_driver()
    stand_in_cupy.cuda.driver = SimpleNamespace(get_build_version=lambda: 13000)
    checks = examine()
    assert checks["cupy"].status == checks["gpu"].status == "failed"
    assert "built for CUDA 13, which this driver is too old for" in checks["cupy"].detail
    assert checks["gpu"].detail == "the kernels ran, but report that no GPU ran them"
    assert {
        "filter_models",
        "join_graph",
        "settle_open_rows",
        "row_jet_channels",
        "gdn_carry",
    } <= set(stand_in_cupy.launches)


@pytest.mark.gpu
def test_on_a_gpu():
    assert {check.status for check in examine().values()} == {"ok"}
