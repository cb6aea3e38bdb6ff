"""A patch is on wherever pytest has the source that it was written for."""

import importlib
import re

from pytest_warden import fastpath
from pytest_warden.fastpath import known_code
from pytest_warden.fastpath.digests import DIGESTS


def has_known_source(patch):
    known = importlib.import_module(f"pytest_warden.fastpath.{patch}").KNOWN
    return all(
        known_code.digest(module, name) in DIGESTS.get(f"{module}:{name}", ())
        for module, names in known.items()
        for name in names
    )


def test_only_patches_whose_source_differs_are_off_and_they_stay_on(project):
    project.env["PYTEST_WARDEN_LOG"] = "debug.log"
    project.tests("def test_a(): pass\ndef test_b(): pass").run().expect("2 passed")
    log = (project.path / "debug.log").read_text()
    patches = {*fastpath.COLLECTING, *fastpath.RUNNING, *fastpath.REPORTING, "passes"}
    expected = {f"{patch} is off" for patch in patches if not has_known_source(patch)}
    assert set(re.findall(r"fast path: (.*?),", log)) == expected
