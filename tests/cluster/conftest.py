"""A real Dask scheduler and workers, in a network of their own that has only loopback."""

import contextlib
import signal
import subprocess
import sys

import pytest
from harness import Run, children, is_alive, wait_until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
ADAPTIVE = """
import time, distributed
cluster = distributed.LocalCluster(
    n_workers=0, threads_per_worker=1, memory_limit=0, processes=False,
    protocol="tcp", host="127.0.0.1", scheduler_port=18786, dashboard_address="127.0.0.1:0",
)
cluster.adapt(minimum=0, maximum=2, interval="200ms")
print("adapting", flush=True)
time.sleep(3600)
"""


class Cluster:
    """Starts and stops the scheduler and the nodes, and runs pytest in their network."""

    def __init__(self, project):
        self.project = project
        self.address = "tcp://127.0.0.1:18786"
        self.workers = {}
        self._processes = []
        script = "ip link set lo up && echo up && exec sleep 3600"
        holder = self._start(["unshare", "-rn", "sh", "-c", script], stdout=subprocess.PIPE)
        assert holder.stdout.readline() == b"up\n"
        self._inside = ["nsenter", f"-t{holder.pid}", "-U", "-n", "--preserve-credentials"]

    def _start(self, command, **options):
        self._processes.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, **options))
        self.project.disown_children()
        return self._processes[-1]

    def _dask(self, name, *args, **variables):
        return self._python(name, "-m", "dask", *args, *LOOPBACK, **variables)

    def _python(self, name, *args, **variables):
        folder = self.project.path.parent / name
        folder.mkdir()
        env = {k: v for k, v in self.project.env.items() if not k.startswith(("PYTEST", "PYTHON"))}
        # The project's notes stay in one place, wherever its copies are.
        env |= {"NOTES": str(self.project.path), "NODE": name, "TMPDIR": str(folder), **variables}
        command = [*self._inside, sys.executable, *args]
        with open(folder / "log", "w") as log:
            return self._start(command, cwd=folder, env=env, stdout=log, stderr=log)

    def _await(self, name, text):
        wait_until(lambda: text in (self.project.path.parent / name / "log").read_text())

    def start_scheduler(self, *args):
        self.scheduler = self._dask("scheduler", "scheduler", "--port", "18786", *args)

    def start_adaptive(self):
        """Starts a scheduler that has no workers until tasks wait, and then up to two."""
        self.workers["adaptive"] = self._python("adaptive", "-c", ADAPTIVE)
        self._await("adaptive", "adapting")

    def add(self, *names, threads=1, **variables):
        for name in names:
            args = ["--no-nanny", f"--nthreads={threads}", "--memory-limit=0", f"--name={name}"]
            self.workers[name] = self._dask(name, "worker", self.address, *args, **variables)
        for name in names:
            self._await(name, "Registered to")
        return self

    def start(self, *args):
        arguments = self.project.arguments(f"--warden-cluster={self.address}", *args)
        return Run(self.project, [*self._inside, sys.executable, "-m", "pytest", *arguments])

    def is_clear(self, name):
        """Whether nothing of a run is left on that node."""
        worker = self.workers[name]
        return not any(map(is_alive, children(worker.pid))) and not [
            *(self.project.path.parent / name).rglob("pytest-warden-*")
        ]

    def finish(self, run):
        result = run.wait(survivors=True)
        self.await_clear()
        return result

    def await_clear(self):
        wait_until(lambda: all(map(self.is_clear, self.workers)) and self.project.survivors() == [])

    def run(self, *args):
        return self.finish(self.start(*args))

    def close(self):
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError), process:
                process.send_signal(signal.SIGKILL)


@pytest.fixture
def network(project):
    made = Cluster(project)
    yield made
    made.close()


@pytest.fixture
def cluster(network):
    network.start_scheduler()
    return network
