"""Installing the patches whose code is known, and taking them out again."""

from __future__ import annotations

import argparse
import contextlib
import importlib
from collections.abc import Callable, Iterable
from typing import Any, cast

import pytest

from pytest_warden import _native
from pytest_warden.config import settings
from pytest_warden.config.values import Sources
from pytest_warden.fastpath import known_code
from pytest_warden.pytest_api import hooks
from pytest_warden.runtime import log

# The names of definitions, by module.
Known = dict[str, tuple[str, ...]]
Function = Callable[..., Any]

_MISSING = object()


class Patcher:
    """What a patch changes pytest with. It remembers each change, in order to undo it."""

    def __init__(self, config: pytest.Config, options: argparse.Namespace | None = None) -> None:
        """``options`` are for the time before ``config.option`` is complete."""
        self.config, option = config, options or config.option
        # These options show pytest's own frames, which must then all be there.
        given = vars(option).get
        shows_frames = given("fulltrace") or given("tbstyle") == "native" or given("usepdb")
        self._is_on = settings.has_fast_path(Sources(self.config, option)) and not shows_frames
        self._undo = contextlib.ExitStack()
        # The namespace and name of each definition that a patch relies on.
        self._relied_on: dict[tuple[int, str], tuple[Any, str]] = {}
        self._watched = _native.WatchedNames([])
        self.config.add_cleanup(self.uninstall)

    @property
    def session(self) -> pytest.Session:
        return cast("pytest.Session", self.config.pluginmanager.get_plugin("session"))

    def install(self, patches: Iterable[str]) -> None:
        for name in patches if self._is_on else ():
            patch = importlib.import_module(f"pytest_warden.fastpath.{name}")
            if self.knows(patch.KNOWN, name):
                patch.install(self)
        self._watched = _native.WatchedNames(list(self._relied_on.values()))

    def prepare(self, patches: Iterable[str]) -> None:
        """Does the slow part of ``install`` in a template, so that its forks share the result."""
        for name in patches if self._is_on else ():
            known = importlib.import_module(f"pytest_warden.fastpath.{name}").KNOWN
            for module, names in known.items():
                for definition in names:
                    known_code.digest(module, definition)

    def knows(self, known: Known, patch: str) -> bool:
        names = [(module, name) for module, names in known.items() for name in names]
        unknown = next((each for each in names if not known_code.is_known(*each)), None)
        if unknown:
            log.debug(f"fast path: {patch} is off, because {':'.join(unknown)} has changed")
        if unknown or not self._is_on:
            return False
        for each in names:
            for namespace, key in (*known_code.members(*each), *known_code.uses(*each)):
                self._relied_on[id(namespace), key] = namespace, key
        return True

    def check(self) -> None:
        """Uninstalls every patch if a test or a plugin has since replaced code that one skips."""
        if not self._watched.are_unchanged():
            log.debug("fast path: off, because pytest has been patched")
            self.uninstall()

    def uninstall(self) -> None:
        self._is_on = False
        self._watched = _native.WatchedNames([])
        self._undo.close()

    def plugin(self, name: str, kind: object) -> Any:
        """pytest's plugin of that name, unless another has taken its place or that of a method."""
        plugin = self.config.pluginmanager.get_plugin(name)
        if plugin is kind or (type(plugin) is kind and not self.has_own_methods(plugin)):
            return plugin
        return None

    @staticmethod
    def has_own_methods(instance: object) -> bool:
        return any(callable(getattr(type(instance), name, None)) for name in vars(instance))

    def replace_hook(self, plugin: object, name: str, make: Callable[[Function], Function]) -> None:
        """``make`` gets the plugin's implementation of the hook, and returns the replacement."""
        for hook in hooks.implementations(self.config, name) if plugin else ():
            if hook.plugin is plugin and hook.function == getattr(plugin, name):
                self.set(hook, "function", make(hook.function))

    def set(self, owner: Any, name: str, value: object) -> None:
        """Sets an attribute of a module, a class or an instance."""
        has_slots = not hasattr(owner, "__dict__")
        former = getattr(owner, name) if has_slots else vars(owner).get(name, _MISSING)

        def undo() -> None:
            if getattr(owner, name, None) is not value:
                return
            if former is _MISSING:
                delattr(owner, name)
            else:
                setattr(owner, name, former)

        setattr(owner, name, value)
        self._undo.callback(undo)
