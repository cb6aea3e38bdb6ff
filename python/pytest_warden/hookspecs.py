"""The hooks through which features and ``compat`` take part in a run. They are not public.

Features use pytest's and xdist's hooks as well, like any plugin.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from types import FrameType

    from pytest_warden import _native
    from pytest_warden.config.settings import Needs, Settings
    from pytest_warden.config.values import Sources
    from pytest_warden.controller.context import ControllerContext
    from pytest_warden.controller.losses import Loss
    from pytest_warden.controller.nodes import Node
    from pytest_warden.protocol.codec import Message
    from pytest_warden.protocol.engine import EngineLaunch
    from pytest_warden.worker.context import WorkerContext


# Before the run.


@pytest.hookspec
def pytest_warden_adjust_options(given: Sources) -> None:
    """In every process, before anything reads ``given.options``."""


@pytest.hookspec
def pytest_warden_needs(given: Sources) -> Needs | None:
    """In the controller: check the feature's settings, and say what it needs of the run.

    This is called before the conftests load, and again once all options are parsed.
    """


@pytest.hookspec(firstresult=True)
def pytest_warden_is_watching(given: Sources) -> bool | None:
    """Whether a host keeps this run's results, and so needs one for each test that it asks for."""


@pytest.hookspec
def pytest_warden_before_launch(given: Sources, settings: Settings) -> None:
    """Before the first worker starts. A feature that takes the process over does not return."""


@pytest.hookspec(firstresult=True)
def pytest_warden_start_engine(
    given: Sources, launch: EngineLaunch, waker: int
) -> _native.Engine | None:
    """Starts an engine in the place of the local pool. It takes over the socket ``waker``."""


# In the controller.


@pytest.hookspec
def pytest_warden_controller_loading() -> None:
    """The conftests are about to load here. With one worker, they never do."""


@pytest.hookspec
def pytest_warden_controller_start(controller: ControllerContext) -> None:
    """The session has begun, and no worker has its input yet. Subscribe to events here."""


@pytest.hookspec
def pytest_warden_run_begun() -> None:
    """The engine has its settings."""


@pytest.hookspec
def pytest_warden_on_cluster() -> str | None:
    """Before any worker starts, if the workers' files will not be on this machine.

    A plugin that carries a file's data by itself returns that file's path. Neither that file nor
    those that add a suffix to its name then go to the nodes or come back.
    """


@pytest.hookspec
def pytest_warden_planned(session: pytest.Session, quarantined: dict[int, str]) -> None:
    """``session.testscollected`` is known. ``quarantined`` has past outcomes by test index."""


@pytest.hookspec
def pytest_warden_message(node: Node, message: Message) -> None:
    """A worker has sent a message that the core has no use for."""


@pytest.hookspec
def pytest_warden_lost(node: Node, loss: Loss, reports: list[pytest.TestReport]) -> None:
    """A test has gone down with its worker. Its missing reports are about to be logged."""


@pytest.hookspec
def pytest_warden_fault(text: str) -> None:
    """There has been an error outside the tests."""


@pytest.hookspec
def pytest_warden_inspected(node: Node, event: _native.WorkerInspected) -> None:
    """The dashboard has looked at a running test."""


@pytest.hookspec
def pytest_warden_snapshot(report: pytest.TestReport, snapshot: dict[str, object]) -> None:
    """For each failure. Snapshots are taken whenever a plugin has this hook."""


@pytest.hookspec
def pytest_warden_held(text: str | None) -> None:
    """Says where an editor can attach, or that one has. ``None`` once no worker is held."""


@pytest.hookspec
def pytest_warden_exiting(exit_code: int) -> None:
    """The last hook. Until now a hang, a leak or a plugin's error could still fail the run."""


# In a worker.


@pytest.hookspec
def pytest_warden_worker_start(worker: WorkerContext) -> None:
    """Before the conftests load. The controller's messages have not arrived."""


@pytest.hookspec
def pytest_warden_worker_configure(config: pytest.Config) -> None:
    """The options are parsed, and ``pytest_configure`` comes next."""


@pytest.hookspec
def pytest_warden_worker_ready(worker: WorkerContext) -> None:
    """The session is starting, and the controller's messages have arrived."""


@pytest.hookspec
def pytest_warden_select(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Narrow or sort the tests in place. pytest and all other plugins have done so."""


@pytest.hookspec(firstresult=True)
def pytest_warden_affected_tests() -> set[str] | None:
    """Late in ``pytest_warden_select``: the ids of the tests that a change can affect, if known."""


@pytest.hookspec(firstresult=True)
def pytest_warden_fork_obstacle(config: pytest.Config) -> str | None:
    """A reason not to fork this worker."""


@pytest.hookspec
def pytest_warden_between_tests() -> None:
    """Before each test. What is not on disk after this is lost if that test is killed."""


@pytest.hookspec
def pytest_warden_hung(item: pytest.Item, frame: FrameType | None) -> None:
    """The test has missed its deadline, and still stands at ``frame``."""


@pytest.hookspec
def pytest_warden_terminating(item: pytest.Item) -> None:
    """The test is about to be interrupted, after which this worker ends."""


@pytest.hookspec
def pytest_warden_tests_over(worker: WorkerContext) -> None:
    """No worker has a test left, so what they have shared can be torn down."""


class XdistHooks:
    """The hooks of xdist that warden calls or that a conftest may have, where xdist is absent."""

    @pytest.hookspec
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: object) -> None: ...

    @pytest.hookspec
    def pytest_xdist_newgateway(self, gateway: object) -> None: ...

    @pytest.hookspec
    def pytest_xdist_rsyncstart(self, source: object, gateways: object) -> None: ...

    @pytest.hookspec
    def pytest_xdist_rsyncfinish(self, source: object, gateways: object) -> None: ...

    @pytest.hookspec(firstresult=True)
    def pytest_xdist_getremotemodule(self) -> object: ...

    @pytest.hookspec
    def pytest_configure_node(self, node: object) -> None: ...

    @pytest.hookspec
    def pytest_testnodeready(self, node: object) -> None: ...

    @pytest.hookspec
    def pytest_testnodedown(self, node: object, error: object) -> None: ...

    @pytest.hookspec
    def pytest_xdist_node_collection_finished(self, node: object, ids: object) -> None: ...

    @pytest.hookspec(firstresult=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: object) -> object: ...

    @pytest.hookspec(firstresult=True)
    def pytest_xdist_auto_num_workers(self, config: pytest.Config) -> object: ...

    @pytest.hookspec(firstresult=True)
    def pytest_handlecrashitem(self, crashitem: str, report: object, sched: object) -> object: ...
