"""The stage between collection and scheduling, in which features narrow and sort the tests."""

from __future__ import annotations

from collections.abc import Generator

import pytest


class SelectionStage:
    """Calls ``pytest_warden_select``. Registered late, so that it comes after pytest's ``--lf``."""

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None]:
        result = yield
        config.hook.pytest_warden_select(config=config, items=items)
        return result
