import pytest


@pytest.fixture(params=["alone", "beside xdist"])
def with_and_without_xdist(project, request):
    """Run the test twice, because plugins act differently when they find xdist."""
    if request.param != "alone":
        project.plugins += ["xdist", "timeout"]
