"""Replacing the local pool with a hub, and connecting the hub to Dask."""

from __future__ import annotations

import pytest

from pytest_warden import _native
from pytest_warden.config.settings import Needs
from pytest_warden.config.values import Sources
from pytest_warden.controller.context import ControllerContext
from pytest_warden.features.cluster import lookups, settings
from pytest_warden.protocol.engine import EngineLaunch
from pytest_warden.worker.context import WorkerContext


def pytest_warden_needs(given: Sources) -> Needs | None:
    return Needs(supervision=True, parallel=True, new_python=True) if settings.read(given) else None


def pytest_warden_start_engine(
    given: Sources, launch: EngineLaunch, waker: int
) -> _native.Engine | None:
    cluster = settings.read(given)
    if cluster is None:
        return None
    engine, hub = _native.start_hub(launch, cluster.timeout, waker)
    given.config.pluginmanager.register(_Connection(cluster, hub))
    return engine


def pytest_warden_worker_start(worker: WorkerContext) -> None:
    if worker.is_on_cluster:
        recorder = lookups.LookupRecorder(worker.run_folder, worker.config.rootpath)
        worker.config.pluginmanager.register(recorder)
        recorder.start()


class _Connection:
    """Opens the transport when the session begins."""

    def __init__(self, cluster: settings.Cluster, hub: _native.HubConnection) -> None:
        self._cluster, self._hub = cluster, hub

    @pytest.hookimpl(trylast=True)
    def pytest_warden_controller_start(self, controller: ControllerContext) -> None:
        # Dask takes a second to import, which no worker should pay.
        from pytest_warden.features.cluster import bundle
        from pytest_warden.features.cluster.transport import DaskTransport

        own_files = controller.config.hook.pytest_warden_on_cluster()
        packed = bundle.pack(controller, self._cluster, self._hub, own_files)
        self._transport = DaskTransport(self._cluster, self._hub, packed)
        controller.after_engine(self._transport.close)

    def pytest_warden_run_begun(self) -> None:
        self._transport.start()
