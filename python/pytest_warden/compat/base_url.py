"""pytest-base-url skips its ini key in an xdist worker, which leaves its fixture as None."""

from __future__ import annotations

import pytest

from pytest_warden.runtime import single


class Worker:
    """Reads the ini key on the plugin's behalf."""

    def pytest_warden_worker_configure(self, config: pytest.Config) -> None:
        if not single.is_single(config):
            config.option.base_url = config.option.base_url or config.getini("base_url")
