import http.client
import json
import re
import socket

import pytest
from harness import wait_until
from other_users import answer_to_another_user
from terminals import Terminal

ADDRESS = r"dashboard at http://127\.0\.0\.1:(\d+)/(\w+)/"


def request(port, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    headers["Content-Type"] = "application/json"
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    response = connection.getresponse()
    answer = response.status, response.read()
    connection.close()
    return answer


@pytest.mark.quick
def test_only_the_page_itself_is_answered(project):
    run = project.tests("def test_a(): note('in'); wait_for('seen')").start("--warden-ui")
    run.read_until("/\n")
    port, token = re.search(ADDRESS, run.so_far).groups()
    project.wait_for("in")
    stop = {"verb": "stop", "epoch": 1}
    for path, body in [
        ("", None),
        ("app.js", None),
        ("api/test?epoch=1&test=0", None),
        ("api/act", stop),
    ]:
        for wrong in (f"/{path}", f"/{'0' * 32}/{path}", f"/{token[:-1]}/{path}"):
            assert request(port, wrong, body)[0] == 403
        for headers in (
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Host": "rebound.test"},
        ):
            assert request(port, f"/{token}/{path}", body, **headers)[0] == 403
    assert request(port, f"/{token}/", Origin=f"http://127.0.0.1:{port}")[0] == 200
    assert request(port, f"/{token}/..%2Fpytest.ini")[0] == 404
    for action, status in [
        ({"test": 7}, 409),
        ({"test": "-p evil"}, 422),
        ({"epoch": 9, "test": 0}, 409),
    ]:
        assert (
            request(port, f"/{token}/api/act", {"verb": "kill", "epoch": 1, **action})[0] == status
        )
    project.note("seen")
    run.wait().expect("1 passed")


@pytest.mark.needs("another_user")
def test_another_user_is_refused_even_with_the_token(project):
    run = project.tests("def test_a(): wait_for('seen')").start("--warden-ui")
    run.read_until("/\n")
    port, token = re.search(ADDRESS, run.so_far).groups()
    get = f"GET /{token}/ HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\n\r\n"
    assert answer_to_another_user(port, get.encode()) == b""
    assert request(port, f"/{token}/")[0] == 200
    project.note("seen")
    run.wait().expect("1 passed")


@pytest.mark.start_methods("fork", "spawn")
@pytest.mark.parametrize(("suite", "code"), [("def test_a(): assert False", 1), ("", 5), ("(", 2)])
def test_without_a_terminal_pytest_exits_as_usual(project, suite, code):
    assert project.tests(suite).run("--warden-ui").code == code


def test_on_a_terminal_the_server_stays_until_ctrl_c_and_pdb_still_works(project):
    project.warden_args = []
    terminal = Terminal(
        project.tests("def test_a():\n    breakpoint()\n    assert False"), "--warden-ui"
    )
    terminal.expect("(Pdb)")
    terminal.type("c\n")
    port, token = re.search(ADDRESS, terminal.expect("Ctrl-C to quit")).groups()
    update = f"/{token}/api/update?version=0&epoch=0&cursor=0"
    assert wait_until(lambda: json.loads(request(port, update)[1])["verdict"]["exit_code"]) == 1
    terminal.type("\x03")
    terminal.wait().expect("1 failed")


def test_a_port_in_use_is_a_usage_error(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = project.run("--warden-ui", f"--warden-ui-port={taken.getsockname()[1]}")
    assert (result.code, "choose another port with --warden-ui-port" in result.out) == (4, True)
