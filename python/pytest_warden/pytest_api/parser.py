"""Options and ini keys."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    # The crash reporter imports this module in a Python that has no pytest on its path.
    import pytest
    from _pytest.config.argparsing import Argument


def _options(parser: pytest.Parser) -> list[Argument]:
    return [option for group in (*parser._groups, parser._anonymous) for option in group.options]


def find_option(parser: pytest.Parser, flag: str) -> Argument | None:
    return next((option for option in _options(parser) if flag in option.names()), None)


def add_option(group: pytest.OptionGroup, *flags: str, **attributes: object) -> None:
    """Adds an option. pytest's public method refuses lower-case short flags such as ``-n``."""
    group._addoption(*flags, **attributes)


def swap_type(option: Argument, convert: Callable[[str], object]) -> Callable[[str], object]:
    """Replaces the function that converts the option's value, and returns the former one."""
    private: Any = option
    attributes = vars(private._action) if hasattr(private, "_action") else private._attrs
    former: Callable[[str], object] = attributes["type"]
    attributes["type"] = convert
    return former


def has_ini(parser: pytest.Parser, name: str) -> bool:
    return name in parser._inidict


def ini_names(config: pytest.Config) -> list[str]:
    return list(config._parser._inidict)


def accept_ini_names(config: pytest.Config, names: list[str]) -> None:
    """Registers ini keys that a conftest added during collection, unseen by the controller."""
    for name in names:
        if not has_ini(config._parser, name):
            config._parser.addini(name, "")


def ini_text(config: pytest.Config, name: str) -> str | None:
    """An ini value of any type as text. ``getini`` refuses a TOML number for a string key."""
    value = _raw_ini(config, name)
    if value is None:
        return None
    text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
    # An ini file keeps the quotes and the trailing comment that people type.
    return re.sub(r"(^|\s)[#;].*", "", text).strip().strip("\"'")


def _raw_ini(config: pytest.Config, name: str) -> object:
    if hasattr(config, "_inicfg"):
        entry = config._inicfg.get(name)
        return None if entry is None else entry.value
    from pytest import version_tuple  # noqa: PT013

    old: Any = config
    override = old._get_override_ini_value(name) if version_tuple < (9,) else None
    entry = old.inicfg.get(name) if override is None else override
    return getattr(entry, "value", entry)


def set_ini(config: pytest.Config, name: str, value: object) -> None:
    config._inicache[name] = value


def parse_again(config: pytest.Config, args: list[str]) -> None:
    """Brings ``known_args_namespace`` up to date with the options added since it was made."""
    known = config.known_args_namespace
    fresh = config._parser.parse_known_args(args, namespace=copy.copy(config.option))
    vars(known).update(vars(fresh), confcutdir=known.confcutdir)


def given_flags(config: pytest.Config) -> list[str]:
    """The long flags whose values are not their defaults."""
    options = _options(config._parser)
    given = [o for o in options if config.getoption(o.dest, None) != getattr(o, "default", None)]
    return [flag for option in given for flag in option.names() if flag.startswith("--")]


def given_options(config: pytest.Config) -> dict[str, object]:
    """The values that are not their option's default, by their names in ``config.option``."""
    defaults = {o.dest: getattr(o, "default", None) for o in _options(config._parser)}
    values = ((name, config.getoption(name, None)) for name in defaults)
    return {k: v for k, v in values if v != defaults[k] and (v or defaults[k] is not None)}


def names_given(config: pytest.Config, args: list[str]) -> set[str]:
    """The names in ``config.option`` that these arguments set."""
    flags = {arg.partition("=")[0] for arg in args}
    return {o.dest for o in _options(config._parser) if flags.intersection(o.names())}
