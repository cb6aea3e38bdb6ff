"""Reading a concurrency report, which is checked against the schema each time."""

import json
from pathlib import Path

import jsonschema
import pytest

SCHEMA = json.loads((Path(__file__).parent.parent / "docs/report.schema.json").read_bytes())
JSON = "--poolwatch-json=out/run.json"


def read_report(project, name="out/run.json"):
    report = json.loads((project.path / name).read_bytes())
    jsonschema.validate(report, SCHEMA)
    if "warden" in report:
        causes = sum(report["warden"]["idle_seconds_by_cause"].values())
        assert causes == pytest.approx(report["summary"]["idle_slot_seconds"], abs=1e-5)
        warden = report["warden"]
        assert warden["lower_bound_seconds"] <= warden["wall_seconds"]
        for prediction in warden["predictions"]:
            assert prediction["lower_bound_seconds"] <= prediction["wall_seconds"]
        for advice in warden["advice"]:
            saving = warden["wall_seconds"] - advice["wall_seconds"]
            assert advice["saving_seconds"] == pytest.approx(saving, abs=1e-5)
    return report


def attempts(report):
    """Each attempt's name, outcome and whether it is incomplete, sorted by name."""
    rows = [(t["nodeid"].split("::")[-1], t["outcome"], t["incomplete"]) for t in report["tests"]]
    return sorted(rows, key=lambda row: row[0])


def attempt(report, name):
    return next(test for test in report["tests"] if test["nodeid"].endswith(name))
