import pytest


@pytest.fixture(params=["alone", "beside xdist"])
def anywhere(both, request):
    """Plugins act differently when they find xdist, so each is tried with and without it."""
    if request.param != "alone":
        both.plugins += ["xdist", "timeout"]
    return both
