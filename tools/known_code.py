#!/usr/bin/env python3
"""Lists the code of the installed pytest and pluggy that the fast path does not know.

Run it with the Python that has them and warden installed. Compare each listed definition with the
patch that names it. Once every patch agrees with its definitions, run this again with --accept.
"""

import argparse
import importlib
import json
import pkgutil
import sys
from pathlib import Path

import pluggy
import pytest
from _pytest.config import default_plugins
from pytest_warden import fastpath
from pytest_warden.fastpath import known_code
from pytest_warden.fastpath.digests import DIGESTS

FILE = Path(__file__).resolve().parents[1] / "python/pytest_warden/fastpath/digests.py"
HEAD = '''"""The known digests of each definition, and their releases. From tools/known_code.py."""

DIGESTS: dict[str, dict[str, str]] = {
'''


def definitions() -> dict[tuple[str, str], list[str]]:
    """The patches that rely on each definition."""
    for plugin in default_plugins:
        importlib.import_module(f"_pytest.{plugin}")
    found = {}
    for patch in pkgutil.iter_modules(fastpath.__path__):
        known = getattr(importlib.import_module(f"{fastpath.__name__}.{patch.name}"), "KNOWN", {})
        for module, names in known.items():
            for name in names:
                found.setdefault((module, name), []).append(patch.name)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accept", nargs="*", metavar="NAME", help="default: all that are listed")
    accepted = parser.parse_args().accept
    unknown = 0
    for (module, name), patches in definitions().items():
        key, digest = f"{module}:{name}", known_code.digest(module, name)
        if digest in DIGESTS.get(key, {}):
            continue
        exists = bool(known_code.text_of(module, name))
        if exists and accepted is not None and key in (accepted or [key]):
            package = pluggy if module.startswith("pluggy") else pytest
            DIGESTS.setdefault(key, {})[digest] = package.__version__
        else:
            print(f"{key} {'has changed' if exists else 'is gone'}: {', '.join(patches)}")
            unknown += 1
    if accepted is not None:
        lines = (f'    "{key}": {json.dumps(DIGESTS[key])},\n' for key in sorted(DIGESTS))
        FILE.write_text(HEAD + "".join(lines) + "}\n")
    return int(bool(unknown))


if __name__ == "__main__":
    sys.exit(main())
