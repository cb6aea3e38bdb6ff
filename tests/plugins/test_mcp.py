"""The official client drives the server."""

import json
import sys
from pathlib import Path

import pytest
from harness import is_alive, wait_until
from other_users import answer_to_another_user

pytestmark = pytest.mark.needs("plugins")

SUITE = """
    import json
    @pytest.fixture
    def server():
        yield sleeper()
        note("down")
    def total(order):
        amount = sum(order["prices"])
        return amount * 2
    def test_total(server):
        order = {"prices": [1, 2], "api_key": "not-" + "for-you"}
        print("ordered")
        result = total(order)
        assert result == 3
    def test_caught():
        try: json.loads("{")
        except ValueError: pass
    def test_hangs(server): waiting = True; note("in"); hang()
    def test_crashes(): os.abort()
    def test_breaks():
        breakpoint()
        pass
"""


def drive(project, script):
    import anyio
    from mcp import Client, StdioServerParameters

    async def main():
        server = StdioServerParameters(
            command=sys.executable,
            args=["-m", "pytest_warden", "mcp"],
            env=project.env,
            cwd=project.path,
        )
        async with Client(server) as client:

            async def call(tool, **arguments):
                return (await client.call_tool(tool, arguments)).structured_content

            call.tools = (await client.list_tools()).tools
            await script(call)

    project.tests(SUITE)
    anyio.run(main)
    wait_until(lambda: project.survivors() == [])


def where(answer):
    shot = answer["snapshot"]
    return answer["state"], shot["kind"], shot["frames"][0]["function"], shot["frames"][0]["line"]


def test_a_whole_session(project):
    async def script(call):
        assert {tool.name for tool in call.tools if tool.description} == {
            *("start", "wait", "evaluate", "expand", "step", "resume", "output", "abort"),
            "explain",
        }
        assert "No test" in (await call("wait"))["error"]
        assert "no such file" in (await call("start", test="test_gone.py"))["error"]
        points = [
            {"file": "test_it.py", "line": 13},
            {"file": "test_it.py", "line": 12, "condition": "not order"},
        ]
        first = await call("start", test="test_it.py::test_total", breakpoints=points)
        assert where(first) == ("stopped", "breakpoint", "test_total", 13)
        assert (await call("output"))["captured"]["stdout"] == "ordered\n"
        members = (await call("expand", expression="order"))["members"]
        assert [(m["expression"], m["value"]) for m in members] == [
            ("order['prices']", "[1, 2]"),
            ("order['api_key']", "***"),
        ]
        assert where(await call("step", direction="into"))[2:] == ("total", 8)
        assert where(await call("step"))[2:] == ("total", 9)
        assert (await call("evaluate", expression="[amount + n for n in (1,)]"))["value"] == "[4]"
        assert (await call("evaluate", expression="server.poll()", frame=1))["value"] == "None"
        assert "NameError" in (await call("evaluate", expression="nothing"))["error"]
        assert "Failed" in (await call("evaluate", expression="pytest.fail()"))["error"]
        assert where(await call("step", direction="out"))[2:] == ("test_total", 14)
        failure = await call("resume")
        assert where(failure) == ("stopped", "failure", "test_total", 14)
        assert failure["snapshot"]["frames"][0]["locals"]["result"] == "6"
        end = await call("resume")
        assert (end["state"], end["exit_code"], "1 failed" in end["report"]) == (
            "finished",
            1,
            True,
        )

    drive(project, script)


def test_the_report_masks_what_the_snapshot_masks(project):
    project.write(
        "test_login.py",
        """
        import pytest
        @pytest.fixture
        def password(): return "p" + "1n"
        def test_login(password):
            token = "hunter" + "2" * 40
            print("sending", token)
            raise ValueError(f"refused {token}")
        """,
    )

    async def script(call):
        report = (await call("start", test="test_login.py", stop_on="never"))["report"]
        assert "sending ***" in report
        assert "ValueError: refused ***" in report
        assert "hunter2" not in report
        assert "p1n" not in report

    drive(project, script)


def test_where_it_stops_is_a_choice(project):
    async def script(call):
        caught = {"test": "test_it.py::test_caught"}
        assert (await call("start", **caught))["exit_code"] == 0
        assert where(await call("start", **caught, stop_on="raises"))[1:3] == (
            "raise",
            "test_caught",
        )
        inside = await call("start", **caught, stop_on="raises", include_libraries=True)
        assert where(inside)[2] == "raw_decode"
        assert (await call("start", test="test_it.py::test_total", stop_on="never"))[
            "exit_code"
        ] == 1
        assert where(await call("start", test="test_it.py::test_breaks"))[1:] == (
            "breakpoint",
            "test_breaks",
            21,
        )
        assert where(await call("step"))[1:] == ("step", "test_breaks", 22)
        hung = await call("start", test="test_it.py::test_hangs", args=["--timeout=1"])
        assert where(hung)[:3] == ("stopped", "timeout", "hang")
        assert (await call("evaluate", expression="waiting", frame=1))["value"] == "True"
        assert where(await call("start", test="test_it.py::test_crashes"))[:2] == (
            "finished",
            "crash",
        )

    drive(project, script)


def test_abort_tears_down_and_closing_leaves_no_process(project):
    async def script(call):
        await call("start", test="test_it.py::test_total")
        assert (await call("abort"))["exit_code"] == 2
        assert (project.notes("down"), is_alive(project.notes("pids")[0])) == ([True], False)
        answer = await call("start", test="test_it.py::test_hangs", wait_seconds=0)
        assert answer == {"state": "running"}
        project.wait_for("in")

    drive(project, script)


@pytest.mark.needs("another_user")
def test_another_user_gets_neither_the_snapshots_nor_the_port_even_with_its_token(project):
    project.conftest('note("settings", os.environ.get("PYTEST_WARDEN_AGENT"))')

    async def script(call):
        stop = where(await call("start", test="test_it.py::test_total"))
        folders = Path(project.env["TMPDIR"]).glob("pytest-warden-*")
        assert [folder.stat().st_mode & 0o777 for folder in folders] == [0o700, 0o700]
        port, token = json.loads(project.notes("settings")[0])["key"].split(":")
        assert answer_to_another_user(port, f"{token}\n{{}}\n".encode()) == b""
        assert where(await call("wait")) == stop

    drive(project, script)


def test_explain_names_the_polluter(project):
    project.write("test_pair.py", "L = []\ndef test_a(): L.append(1)\ndef test_b(): assert not L")

    async def script(call):
        answer = await call(
            "explain", test="test_pair.py::test_b", args=["-pwarden", "test_pair.py"]
        )
        assert (answer["verdict"], answer["tests"]) == ("fails_after", ["test_pair.py::test_a"])
        assert (
            "is not collected" in (await call("explain", test="gone", args=["-pwarden"]))["error"]
        )

    drive(project, script)
