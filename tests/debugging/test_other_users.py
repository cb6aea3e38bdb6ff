import json
import os

import pytest
from editors import Editor, port_of
from needs import OTHER_USER
from other_users import answer_to_another_user, listening_ports
from pytest_warden.coordination import run_once

DEBUG = ("--warden-debug", "--warden-debug-port=0")
INITIALIZE = b'Content-Length: 49\r\n\r\n{"seq":1,"type":"request","command":"initialize"}'


@pytest.mark.needs("another_user")
def test_no_port_of_a_debugged_run_serves_another_user(project):
    run = project.tests("def test_a(): assert False").start(*DEBUG)
    port = port_of(run)
    refusal = json.loads(answer_to_another_user(port, INITIALIZE).partition(b"\r\n\r\n")[2])
    assert (refusal["success"], "same user" in refusal["message"]) == (False, True)

    editor = Editor.attach(port)
    assert editor.next_stop()
    ports = listening_ports(run.process.pid)
    # debugpy is running now, and has opened no port.
    assert set(ports.values()) == {run.process.pid}
    others = ports.keys() - {port}
    assert [answer_to_another_user(other, b"") for other in others] == [b"", b""]
    editor.go_on()
    run.wait().expect("1 failed")


def test_files_with_locals_or_output_are_private_whatever_the_umask(project):
    project.tests("""
        from pytest_warden.coordination import run_once
        def test_a():
            run_once("key", "once", lambda: "value")
            folders = pathlib.Path(os.environ["TMPDIR"]).glob("pytest-warden-*")
            note("modes", [folder.stat().st_mode & 0o777 for folder in folders])
            assert False
    """)
    project.env["PYTEST_WARDEN_LOG"] = "debug.log"
    events = project.write("events.jsonl", "an earlier run's\n" * 10_000).path / "events.jsonl"
    events.chmod(0o644)
    project.run("--warden-snapshots=shots", "--warden-events=events.jsonl", umask=0).expect(
        "1 failed"
    )

    def modes(pattern):
        return [path.stat().st_mode & 0o777 for path in project.path.glob(pattern)]

    assert [*project.notes("modes"), modes("shots"), modes("once")] == [[0o700]] * 3
    files = [*modes("shots/*"), *modes("once/*"), *modes("events.jsonl"), *modes("debug.log")]
    assert files == [0o600] * 5
    assert "an earlier run's" not in events.read_text()


@pytest.mark.needs("another_user")
def test_run_once_does_not_read_a_value_that_another_user_wrote(tmp_path):
    assert run_once("key", tmp_path, lambda: 1) == 1
    (record,) = tmp_path.glob("*.json")
    os.chown(record, OTHER_USER, -1)
    with pytest.raises(Exception, match="belongs to another user"):
        run_once("key", tmp_path, lambda: 2)
