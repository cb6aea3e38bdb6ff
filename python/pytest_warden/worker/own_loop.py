"""A project's own ``pytest_runtestloop``, which may cancel the run but may not run tests itself."""

from __future__ import annotations

import pytest

from pytest_warden.pytest_api import hooks
from pytest_warden.runtime.code_origin import CodeOrigin


class _Refusal:
    """Raises a usage error if the project's loop starts a test."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self) -> None:
        raise pytest.UsageError(
            "this project's pytest_runtestloop runs tests by itself, which --warden cannot "
            "supervise: pass --no-warden, or have the hook return None"
        )


def has_taken_over(session: pytest.Session) -> bool:
    """Calls the project's loop hooks. Returns whether one ended the loop, as for a dry run."""
    config = session.config
    origin = CodeOrigin(str(config.rootpath))
    own = [
        hook.plugin
        for hook in hooks.foreign(config, "pytest_runtestloop")
        if not (hook.wrapper or hook.hookwrapper) and origin.is_projects_plugin(hook.plugin)
    ]
    if not own:
        return False
    refusal = _Refusal()
    config.pluginmanager.register(refusal)
    try:
        return (
            hooks.caller_for_these(config, "pytest_runtestloop", own)(session=session) is not None
        )
    finally:
        config.pluginmanager.unregister(refusal)
