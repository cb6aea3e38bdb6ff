"""A query that is running at a timeout does not outlive the run, with its locks."""

import os
import shutil
import subprocess
import tempfile

import pytest
from harness import wait_until
from needs import INITDB

pytestmark = pytest.mark.needs("plugins", "postgresql")


@pytest.fixture
def database(project):
    """A server of its own, on a Unix socket."""
    # PostgreSQL refuses to run as root.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, **user}
        subprocess.run([INITDB, "--no-sync", "-Upostgres", "-Atrust", folder], check=True, **quiet)
        postgres = os.path.join(os.path.dirname(INITDB), "postgres")
        with subprocess.Popen([postgres, "-D", folder, "-k", folder, "-h", ""], **quiet) as server:
            project.disown_children()
            yield f"host={folder} user=postgres"
            server.send_signal(2)


def connect(database):
    import psycopg

    try:
        return psycopg.connect(database, autocommit=True)
    except psycopg.OperationalError:
        return None


def test_a_timeout_cancels_the_running_query(project, database):
    with wait_until(lambda: connect(database)) as watcher:
        project.tests(f"""
            import psycopg
            def test_query(): psycopg.connect({database!r}).execute("select pg_sleep(3600)")
        """)
        project.run("--timeout=2").expect("1 failed", "pg_sleep")
        sleeping = watcher.execute("select 1 from pg_stat_activity where wait_event = 'PgSleep'")
        assert sleeping.fetchall() == []
