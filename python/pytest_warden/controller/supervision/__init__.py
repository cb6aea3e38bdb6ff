"""Deadlines and process clean-up for the controller itself, which no keeper supervises."""

from pytest_warden.controller.supervision.plugin import Supervision

__all__ = ["Supervision"]
