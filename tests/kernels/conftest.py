import pytest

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
