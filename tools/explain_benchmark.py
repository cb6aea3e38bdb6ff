#!/usr/bin/env python3
"""Measures `pytest-warden explain`: its answers, its speed, and the cost of the run record."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import json
import random
import re
import resource
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polluted_suites
import timing
from corpus import catalog, environments, network

LIMIT = 900
PYTEST = [
    *("pytest==9.2.0", "iniconfig==2.3.1", "packaging==26.4", "pluggy==1.7.0", "pygments==2.21.1"),
    *("exceptiongroup==1.3.2", "tomli==2.5.0", "typing-extensions==4.16.0"),
]
PANDAS = ["pandas==3.1.2", "numpy==2.6.0", "python-dateutil==4.0.0"]
DETECT_TEST_POLLUTION = "detect-test-pollution==1.2.0"


@dataclasses.dataclass(frozen=True)
class Pair:
    """A published order dependency, and the verdict that explain should give for it."""

    suite: catalog.Suite
    culprit: str
    victim: str
    verdict: str = "fails_after"


def _sdist(name: str, version: str, needs: str = "", **more: Any) -> catalog.Suite:
    return catalog.Suite(name, version, "order-dependent", needs.split(), **more)


PAIRS = [
    Pair(
        _sdist("six", "1.15.0"),
        "test_six.py::test_move_items[html_parser]",
        "test_six.py::test_lazy",
    ),
    Pair(
        _sdist("logzero", "1.5.0"),
        "tests/test_logzero.py::test_custom_formatter",
        "tests/test_logzero.py::test_write_to_logfile_and_stderr",
    ),
    Pair(
        _sdist(
            "knack",
            "0.7.2",
            "argcomplete==3.9.3 colorama==0.4.6 jmespath==1.1.0 mock==5.2.0 pyyaml==6.0.5 "
            "six==1.17.0 tabulate==0.10.0 vcrpy==8.5.0 wrapt==2.5.2",
        ),
        "tests/test_parser.py::TestParser::test_nargs_parameter",
        "tests/test_help.py::TestHelp::test_help_extra_params",
    ),
    Pair(
        _sdist(
            "mccabe",
            "0.7.0",
            "hypothesis==6.168.5 hypothesmith==0.3.3 lark==1.3.1 "
            "libcst==1.10.0 pyyaml==6.0.5 sortedcontainers==2.4.0",
            deselect={"test_mccabe.py::test_idempotent": "It fuzzes for a minute."},
        ),
        "test_mccabe.py::McCabeTestCase::test_annotated_assignment",
        "test_mccabe.py::RegressionTests::test_max_complexity_is_always_an_int",
        "needs",
    ),
]


class Project(environments.Environment):
    """A suite whose ``needs`` are all of its pins, and the commands that run in it."""

    def __init__(self, suite: catalog.Suite) -> None:
        super().__init__(suite)
        self.folder = environments.WORK / "explain" / suite.name
        self.python = self.folder / "venv/bin/python"
        self.project = self.folder / "project"
        self.records = self.project / ".pytest_warden/runs"

    def set_up(self, python: str, wheel: Path) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        subprocess.run([python, "-m", "venv", "--without-pip", self.folder / "venv"], check=True)
        self._pip(*PYTEST, *self.suite.needs, wheel)
        (self.folder / "home").mkdir()
        if self.suite.version:
            self._unpack_sdist()

    def install_peers(self) -> None:
        self.install_tools("rstest")
        self._pip("--target", self.tool("detect-test-pollution"), DETECT_TEST_POLLUTION)

    def run(self, program: str | Path, *args: str, **variables: str) -> timing.Measured:
        # knack's tests write settings to the home folder.
        env = self.variables() | {"HOME": str(self.folder / "home")} | variables
        measured = timing.measure([str(program), *args], self.project, env, LIMIT)
        (self.folder / "output.txt").write_text(measured.output)
        return measured

    def pytest(self, *args: str) -> timing.Measured:
        return self.run(self.python, "-m", "pytest", "-q", "--tb=no", *args)

    def peer(self, name: str, *args: str) -> timing.Measured:
        folder = self.tool(name)
        variables = {"PYTHONPATH": str(folder), "PYTEST_ADDOPTS": "-pno:warden"}
        return self.run(folder / "bin" / name, *args, **variables)

    def outcome(self, victim: str, *args: str) -> str | None:
        """Run pytest, and return PASSED or FAILED for the victim, or None if it did neither."""
        output = self.pytest("-rpf", *args).output
        found = re.search(rf"^(PASSED|FAILED) {re.escape(victim)}( |$)", output, re.MULTILINE)
        return found[1] if found else None

    def record_failure(self, victim: str, *args: str) -> bool:
        """Leave the record of one run. Returns whether the victim failed in it."""
        shutil.rmtree(self.records.parent, ignore_errors=True)
        return self.outcome(victim, "--warden", "-n1", *args) == "FAILED"

    def confirms(
        self, verdict: str, tests: list[str], victim: str, reset: Callable[[], None] = lambda: None
    ) -> bool:
        """Whether plain pytest shows that the tests decide the outcome, and that each is needed."""

        def after(before: list[str]) -> str | None:
            reset()
            return self.outcome(victim, "-pno:warden", *before, victim)

        usual, changed = ("FAILED", "PASSED") if verdict == "needs" else ("PASSED", "FAILED")
        if not tests or after(tests) != changed or after([]) != usual:
            return False
        subsets = ([test for test in tests if test != left_out] for left_out in tests)
        return all(after(subset) == usual for subset in subsets if subset)

    def explain(self, victim: str) -> tuple[dict[str, Any], float]:
        """Returns the answer and the wall time. Without JSON, the verdict is ``no_answer``."""
        measured = self.run(self.python.with_name("pytest-warden"), "explain", victim, "--json")
        # Progress goes to stderr, which is in the same output.
        if start := re.search(r"^\{", measured.output, re.MULTILINE):
            answer, _ = json.JSONDecoder().raw_decode(measured.output, start.start())
        else:
            answer = {"verdict": "no_answer", "text": measured.output, "steps": 0}
            answer |= {"tests": [], "causes": [], "other_changes": []}
        return answer, measured.seconds or LIMIT


GENERATED = {
    "seeded": Project(catalog.Suite("seeded", "", "generated")),
    "speed": Project(catalog.Suite("speed", "", "generated", PANDAS)),
    "record": Project(catalog.Suite("record", "", "generated")),
}


def _causes(answer: dict[str, Any]) -> list[str]:
    return [f"{cause['kind']}: {cause['name']}" for cause in answer["causes"]]


def _record_pair(project: Project, pair: Pair) -> bool:
    """Run the whole suite, with the victim moved to a place where it fails."""
    listed = project.pytest("--collect-only", *pair.suite.pytest_args).output.splitlines()
    others = [line for line in listed if re.match(r"\S+\.py::", line) and line != pair.victim]
    # The end is the harder place, but a test in between may put the state back.
    places = [0] if pair.verdict == "needs" else [len(others), others.index(pair.culprit) + 1]
    for place in places:
        if project.record_failure(pair.victim, *others[:place], pair.victim, *others[place:]):
            print(f"{pair.suite.pin}: the victim fails as test {place + 1} of {len(others) + 1}")
            return True
    return False


def published(_options: argparse.Namespace) -> int:
    wrong = 0
    for pair in PAIRS:
        project = Project(pair.suite)
        if not project.project.exists():
            print(f"{pair.suite.pin}: could not be installed")
            continue
        if not project.confirms(pair.verdict, [pair.culprit], pair.victim):
            print(f"{pair.suite.pin}: plain pytest does not reproduce the pair")
            continue
        if not _record_pair(project, pair):
            print(f"{pair.suite.pin}: the victim does not fail in a run of the whole suite")
            continue
        answer, seconds = project.explain(pair.victim)
        # A victim can have several culprits, so the published one is not the only right answer.
        is_right = answer["verdict"] == pair.verdict and project.confirms(
            pair.verdict, answer["tests"], pair.victim
        )
        wrong += not is_right
        which = "the published test" if answer["tests"] == [pair.culprit] else "another test"
        print(f"  right, with {which}" if is_right else f"  WRONG: {answer['text']}")
        print(f"  {answer['verdict']} {answer['tests']}, {answer['steps']} steps, {seconds:.1f} s")
        print(f"  causes: {_causes(answer)}")
    return wrong


def _seeded_suite(project: Project, seed: int) -> polluted_suites.PollutedSuite:
    """An odd seed has one polluter, and an even seed has two. The kinds of leak take turns."""
    rng, kinds = random.Random(seed), list(polluted_suites.KINDS)
    chosen = [kinds.pop(seed // 2 % len(kinds))]
    if seed % 2 == 0:
        chosen.append(rng.choice(kinds))
    rng.shuffle(chosen)
    return polluted_suites.generate(project.project, rng, rng.randint(55, 65), chosen)


def _record_generated(project: Project, suite: polluted_suites.PollutedSuite) -> None:
    """Check the suite with plain pytest, and leave the record of a run in which the victim fails.

    The leaked files are then removed, as in a new checkout. Otherwise a victim would fail alone.
    """
    reset = suite.remove_leaked_files
    is_as_generated = project.confirms("fails_after", list(suite.polluters), suite.victim, reset)
    reset()
    if not (is_as_generated and project.record_failure(suite.victim)):
        sys.exit(f"{suite.victim} does not fail as it was generated to, in {suite.folder}")
    reset()


def seeded(options: argparse.Namespace) -> int:
    project, wrong = GENERATED["seeded"], 0
    rows: dict[int, list[dict[str, int]]] = collections.defaultdict(list)
    steps: dict[int, list[int]] = collections.defaultdict(list)
    for seed in range(options.seed, options.seed + (options.count or 50)):
        suite = _seeded_suite(project, seed)
        _record_generated(project, suite)
        answer, _ = project.explain(suite.victim)
        tests, causes, leaks = set(answer["tests"]), answer["causes"], suite.polluters.values()
        named = [any(map(leak.matches, causes)) for leak in leaks]
        # Of two leaks that are needed together, undoing one is enough to make the victim pass.
        listed = [*causes, *answer["other_changes"]]
        row = {
            "right": answer["verdict"] == "fails_after" and tests == set(suite.polluters),
            "innocent tests named": len(tests - set(suite.polluters)),
            "a leak named": any(named),
            "every leak named": all(named),
            "every leak listed": all(any(map(leak.matches, listed)) for leak in leaks),
            "wrong causes": sum(not any(leak.matches(it) for leak in leaks) for it in causes),
        }
        rows[len(leaks)].append(row)
        steps[len(leaks)].append(answer["steps"])
        wrong += not row["right"]
        if not (row["right"] and any(named) and row["every leak listed"]) or row["wrong causes"]:
            expected = {test: f"{it.kind}: {it.name}" for test, it in suite.polluters.items()}
            print(f"  seed {seed}: expected {expected}")
            print(f"    got {answer['verdict']} {answer['tests']} {_causes(answer)}")
    for polluters, group in sorted(rows.items()):
        sums = ", ".join(f"{key} {sum(row[key] for row in group)}" for key in group[0])
        median = statistics.median(steps[polluters])
        print(f"{len(group)} suites with {polluters} polluter(s): {sums}; median steps {median:g}")
    return wrong


def speed(options: argparse.Namespace) -> int:
    """The run that shows the failure is not timed for any tool."""
    project, count = GENERATED["speed"], options.count or 3000
    # The leak is in memory, since the other tools do not put files back between their runs.
    rng = random.Random(options.seed)
    suite = polluted_suites.generate(project.project, rng, count, ["global"], ("numpy", "pandas"))
    _record_generated(project, suite)

    def explain() -> tuple[list[str], float | None]:
        answer, seconds = project.explain(suite.victim)
        return answer["tests"] if answer["verdict"] == "fails_after" else [], seconds

    def detect_test_pollution() -> tuple[list[str], float | None]:
        args = ["--failing-test", suite.victim, "--tests", "tests"]
        measured = project.peer("detect-test-pollution", *args)
        return re.findall(r"the polluting test is: (\S+)", measured.output), measured.seconds

    def rstest() -> tuple[list[str], float | None]:
        result = project.folder / "bisect.json"
        result.unlink(missing_ok=True)
        args = ["--python", str(project.python), "--bisect-json", str(result), suite.victim]
        seconds = project.peer("rstest", "bisect", *args).seconds
        return json.loads(result.read_text())["culprits"] if result.exists() else [], seconds

    tools = {"explain": explain, "detect-test-pollution": detect_test_pollution, "rstest": rstest}
    times: dict[str, list[float]] = collections.defaultdict(list)
    runs = options.runs or 1
    for _ in range(runs):
        for name, search in tools.items():
            suite.remove_leaked_files()
            tests, seconds = search()
            if seconds and tests == list(suite.polluters):
                times[name].append(seconds)
            else:
                print(f"  {name}: not counted, since it named {tests}, not {[*suite.polluters]}")
    print(f"{count} tests, in which {next(iter(suite.polluters))} breaks {suite.victim}")
    for name, values in times.items():
        print(f"  {name}: {statistics.median(values):.2f} s, median of {len(values)}")
    return runs - len(times["explain"])


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def record(options: argparse.Namespace) -> int:
    project, count, runs = GENERATED["record"], options.count or 3000, options.runs or 15
    polluted_suites.write_tests(project.project, ["pass"] * count, per_file=100)
    modes = {"with the record": [], "without": ["--warden-without=replay"]}
    wall: dict[str, list[float]] = collections.defaultdict(list)
    cpu: dict[str, list[float]] = collections.defaultdict(list)
    # The first run writes the bytecode and the history.
    project.pytest("--warden")
    for number in range(runs):
        for name in reversed(modes) if number % 2 else modes:
            files, began = set(project.records.glob("*")), _children_cpu_seconds()
            measured = project.pytest("--warden", *modes[name])
            cpu[name].append(_children_cpu_seconds() - began)
            wall[name].append(measured.seconds or LIMIT)
            has_recorded = bool(set(project.records.glob("*")) - files)
            if measured.counts != {"passed": count} or has_recorded == bool(modes[name]):
                sys.exit(f"{name}: {measured.counts}, recorded: {has_recorded}\n{measured.output}")
    print(f"{count} empty tests, medians of {runs} runs")
    for name in modes:
        print(
            f"  {name}: wall {statistics.median(wall[name]):.3f} s "
            f"({min(wall[name]):.3f} to {max(wall[name]):.3f}), "
            f"CPU {statistics.median(cpu[name]):.3f} s"
        )
    return 0


def install(options: argparse.Namespace) -> None:
    wheel = options.wheel.resolve() if options.wheel else environments.build_wheel()
    if options.task != "published":
        GENERATED[options.task].set_up(options.python or sys.executable, wheel)
        if options.task == "speed":
            GENERATED["speed"].install_peers()
        return
    for pair in PAIRS:
        try:
            Project(pair.suite).set_up(options.python, wheel)
        except subprocess.CalledProcessError as error:
            print(f"{pair.suite.pin}: {error}")


def main() -> int:
    tasks = {"published": published, "seeded": seeded, "speed": speed, "record": record}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--count", type=int, help="suites for seeded (50), otherwise tests (3000)")
    parser.add_argument("--runs", type=int, help="how many times, for speed (1) and record (15)")
    parser.add_argument("--seed", type=int, default=1, help="for seeded, that of the first suite")
    parser.add_argument("--python", help="the suites' Python. published needs Python 3.10")
    parser.add_argument("--wheel", type=Path, help="use this wheel of warden, and build none")
    parser.add_argument("--installed", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.task == "published" and not options.python:
        parser.error("published needs --python, with the path of a Python 3.10")
    sys.stdout.reconfigure(line_buffering=True)
    if not options.installed:
        install(options)
        again = [*network.UNSHARE, sys.executable, *sys.argv, "--installed"]
        return subprocess.run(again, check=False).returncode
    network.bring_up_loopback()
    timing.adopt_orphans()
    return int(tasks[options.task](options) > 0)


if __name__ == "__main__":
    sys.exit(main())
