"""What pytest's serialisation of a report loses."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest._code.code import TerminalRepr

WAS_REPR = "$warden_was_repr"


class _Text(TerminalRepr):
    """A bare string would be taken for the failure's message, and printed in the short summary."""

    def __init__(self, text: str) -> None:
        self._text = text

    def toterminal(self, tw: Any) -> None:
        tw.line(self._text)


def deserialise(config: pytest.Config, data: dict[str, Any]) -> Any:
    was_repr = data.pop(WAS_REPR, False)
    report = config.hook.pytest_report_from_serializable(config=config, data=data)
    if was_repr:
        report.longrepr = _Text(report.longrepr)
    if context := data.get("_subtest.context"):
        # These are reprs already, of which pytest has just taken the repr again.
        object.__setattr__(report.context, "kwargs", context["kwargs"])
    return report
