"""Plugins that act inside a test give each test a plain run's outcome and message.

Several plugins share a project, with a file for each, because a run costs more than its tests.
"""

import re

import pytest

pytestmark = pytest.mark.needs("plugins")

# By the name that loads the plugin. A test must fail if it has "fails" in its name, and else pass.
HTTP = {
    "requests_mock": """
        import requests
        def test_answers(requests_mock):
            requests_mock.get("http://127.0.0.1/a", text="mocked")
            assert requests.get("http://127.0.0.1/a").text == "mocked"
        def test_fails_unmocked(requests_mock): requests.get("http://127.0.0.1/b")
    """,
    "respx": """
        import httpx
        def test_answers(respx_mock):
            respx_mock.get("http://127.0.0.1/a").respond(418)
            assert httpx.get("http://127.0.0.1/a").status_code == 418
        def test_fails_unmocked(respx_mock): httpx.get("http://127.0.0.1/b")
    """,
    "pytest_httpx": """
        import httpx
        def test_answers(httpx_mock):
            httpx_mock.add_response(json=[1])
            assert httpx.get("http://127.0.0.1/a").json() == [1]
        def test_fails_in_teardown(httpx_mock): httpx_mock.add_response(url="http://127.0.0.1/b")
    """,
    "pytest_httpserver": """
        import requests
        @pytest.mark.parametrize("n", range(4))
        def test_serves(httpserver, n):
            httpserver.expect_request("/n").respond_with_json(n)
            assert requests.get(httpserver.url_for("/n")).json() == n
    """,
    "recording": """
        import requests
        @pytest.mark.vcr(record_mode="once")
        def test_records(httpserver, vcr):
            httpserver.expect_request("/").respond_with_data("recorded")
            assert requests.get(httpserver.url_for("/")).text == "recorded" and len(vcr) == 1
        @pytest.fixture(autouse=True, scope="module")
        def vcr_cassette_dir(tmp_path_factory): return str(tmp_path_factory.mktemp("cassettes"))
        @pytest.mark.vcr
        def test_fails_without_a_cassette(): requests.get("http://127.0.0.1/b")
    """,
    "aiohttp": """
        from aiohttp import web
        @pytest.mark.asyncio
        async def test_serves(aiohttp_client):
            async def greet(request): return web.Response(text="hello")
            app = web.Application()
            app.router.add_get("/", greet)
            response = await (await aiohttp_client(app)).get("/")
            assert await response.text() == "hello"
    """,
    "asyncio": """
        @pytest.mark.asyncio
        async def test_fails(): assert "awaited" == ""
    """,
}
ASSERTIONS = {
    "check": """
        def test_fails_twice(check): check.equal(1, 2, "first"); check.is_in(3, [], "second")
        def test_next(check): check.equal(1, 1)
    """,
    "unordered": """
        from pytest_unordered import unordered
        def test_same(): assert [1, 2] == unordered(2, 1)
        def test_fails(): assert [1, 2] == unordered(3, 1)
    """,
    "icdiff": """
        def test_fails(): assert {"a": 1, "b": 2} == {"a": 1, "b": 3}
    """,
    "typeguard": """
        from guarded import double
        def test_right(): assert double(1) == 2
        def test_fails(): double("a")
    """,
    "jaxtyping": """
        import numpy, shaped
        def test_right(): shaped.add(numpy.ones(2), numpy.ones(2))
        def test_fails(): shaped.add(numpy.ones(2), numpy.ones(1))
    """,
    "repeat": """
        @pytest.mark.repeat(3)
        def test_thrice(request): assert request.node.name.endswith("-3]")
    """,
}
SURROUNDINGS = {
    "env": """
        AT_IMPORT = os.environ["FROM_INI"]
        def test_set(): assert AT_IMPORT == "ini"
    """,
    "base_url": "def test_given(base_url): assert base_url == 'http://127.0.0.1/base'",
    "pytest_socket": """
        import socket
        def test_fails(): socket.socket()
        @pytest.mark.enable_socket
        def test_allowed(): socket.socket().close()
    """,
    "faker": """
        import faker as library
        @pytest.mark.parametrize("n", range(3))
        def test_seeded(faker, n):
            seeded = library.Faker()
            seeded.seed_instance(0)
            assert faker.name() == seeded.name()
    """,
    "fakefs": """
        def test_fake(fs):
            fs.create_file("/only/here", contents="fake")
            assert open("/only/here").read() == "fake" and not os.path.exists(__file__)
        def test_fails(fs): print("captured"); open("/missing")
        def test_real(): assert not os.path.exists("/only/here")
    """,
    "time_machine": """
        import datetime
        from time import time_ns
        def test_travels(time_machine):
            time_machine.move_to(datetime.datetime(2099, 1, 2))
            assert datetime.date.today().year == 2099 and time_ns() > 4e18
    """,
    "freezer": """
        import datetime
        @pytest.mark.freeze_time("2001-02-03")
        def test_frozen(freezer):
            before = time.monotonic()
            freezer.tick(86400)
            assert datetime.date.today().day == 4 and time.monotonic() == before + 86400
    """,
}
FILES = {
    "pytest.ini": """
        [pytest]
        env = FROM_INI=ini
        base_url = http://127.0.0.1/base
        filterwarnings = ignore
    """,
    "guarded.py": "def double(n: int) -> int: return n * 2",
    "checker.py": """
        def checked(function):
            def call(a, b):
                assert all(isinstance(x, function.__annotations__[n]) for n, x in zip("ab", (a, b)))
                return function(a, b)
            return call
    """,
    "shaped.py": """
        from jaxtyping import Float
        from numpy import ndarray
        def add(a: Float[ndarray, "n"], b: Float[ndarray, "n"]): return a + b
    """,
}
TYPE_CHECKS = ["--typeguard-packages=guarded", "--jaxtyping-packages=shaped,checker.checked"]
PROJECTS = {
    "http": (HTTP, [], ["CannotOverwriteExistingCassette", "mocked but not requested"]),
    "assertions": (
        ASSERTIONS,
        TYPE_CHECKS,
        ["Failed Checks: 2", "equals failed", "TypeCheckError"],
    ),
    "surroundings": (SURROUNDINGS, ["--disable-socket"], ["SocketBlockedError", "baseurl: http"]),
}


def failures(result):
    """The message of each test's failure or error, or None if the test passed."""
    return {
        (case.get("classname"), case.get("name")): next(
            (re.sub(r"0x\w+|/\S+", "", fault.get("message")) for fault in case), None
        )
        for case in result.junit.iter("testcase")
    }


@pytest.mark.parametrize(("sources", "args", "texts"), PROJECTS.values(), ids=PROJECTS)
def test_outcomes_and_messages(project, sources, args, texts):
    project.plugins += sources
    for name, text in (FILES | {f"test_{p}.py": source for p, source in sources.items()}).items():
        project.write(name, text)
    plain = project.plain(*args)
    expected = failures(plain)
    assert {module for module, _ in expected} == {f"test_{plugin}" for plugin in sources}
    assert all(("fails" in name) == bool(message) for (_, name), message in expected.items())
    for workers in (1, 2):
        result = project.run(f"-n{workers}", *args).expect(plain.counts, *texts)
        found = failures(result)
        if workers > 1 and "check" in sources:
            # pytest-check words its message differently in an xdist worker.
            assert "Failed Checks: 2" in found.pop(("test_check", "test_fails_twice"))
            del expected["test_check", "test_fails_twice"]
        assert found == expected


def test_a_hang_is_timed_and_reported_while_clocks_files_and_sockets_are_fake(project):
    project.plugins += ["fakefs", "freezer", "pytest_socket", "time_machine"]
    project.tests("""
        @pytest.mark.timeout(1, func_only=True)
        class TestHangs:
            def test_fake_files(self, fs): hang()
            def test_frozen(self, freezer): hang()
            def test_travelled(self, time_machine): time_machine.move_to(0, tick=False); hang()
        def test_future(time_machine): time_machine.move_to(4e9); time.sleep(0.2)
    """)
    result = project.run("-n2", "--disable-socket", "--timeout=30", "-Wignore")
    result.expect("3 failed, 1 passed")
    messages = [message for message in failures(result).values() if message]
    assert all("exceeded 1s" in message for message in messages)
    assert result.out.count("in hang\n") >= 3
