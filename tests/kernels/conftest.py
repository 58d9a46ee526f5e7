import pytest

from support import sanitizers
from support.kernel_forms import FORMS, policy_for


@pytest.fixture(params=FORMS)
def form(request):
    return request.param


@pytest.fixture
def policy(form, request):
    return policy_for(form, request)


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def cupy(request):
    if request.param == "stand-in":
        return request.getfixturevalue("stand_in_cupy")
    return pytest.importorskip("cupy")


@pytest.fixture
def measuring_cupy(stand_in_cupy):
    if sanitizers.SANITIZER:
        pytest.skip("a sanitizer's own steps would be counted")
    stand_in_cupy.measuring = True
    return stand_in_cupy
