"""Installing each suite: its tests, and a virtual environment with its pinned packages."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from corpus.catalog import Suite

ROOT = Path(__file__).resolve().parents[2]
WORK = Path(os.environ.get("WARDEN_WORK") or ROOT / ".work").resolve() / "corpus"

# What some runs need besides a suite's own packages. The first of each is the tool itself.
TOOLS = {
    "xdist": ["pytest-xdist==3.9.0", "execnet==2.1.2"],
    "rstest": ["rstest==0.9.0", "msgpack==1.2.4"],
    "timeout": ["pytest-timeout==2.4.0"],
    "testmon": ["pytest-testmon==2.4.2", "coverage==7.18.1"],
    "cov": ["pytest-cov==7.1.0", "coverage==7.18.1"],
}

_INSTALLERS = ["uv==0.14.0", "pip==26.2.1"]
_OLDEST_PYTHON = "3.11"
_SETTINGS_FILES = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_PYTEST_SECTION = re.compile(r"^\[(tool[.:])?pytest\b", re.MULTILINE)


def _tool(name: str, *args: str | Path, stdin: str | None = None) -> str:
    programs = WORK / "tools" / "bin"
    if not (programs / "uv").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", programs.parent], check=True)
        subprocess.run(
            [programs / "python", "-m", "pip", "install", "-q", *_INSTALLERS], check=True
        )
    command = [programs / name, "-q", *args]
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def write_lock(suite: Suite) -> None:
    """Pin the newest versions that satisfy the suite's ``needs``."""
    form = ["--universal", f"--python-version={_OLDEST_PYTHON}", "--no-header", "--no-annotate"]
    wanted = "\n".join([suite.pin, "pytest", "tzdata", *suite.needs])
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "lock.txt"
        _tool("uv", "pip", "compile", *form, "-", "-o", output, stdin=wanted)
        shutil.copyfile(output, suite.lock)


def build_wheel() -> Path:
    folder = WORK / "wheel"
    shutil.rmtree(folder, ignore_errors=True)
    _tool("uv", "build", "--wheel", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


class Environment:
    """The folder of one suite under one version of Python."""

    def __init__(self, suite: Suite) -> None:
        self.suite = suite
        self.folder = WORK / f"python{sys.version_info[0]}.{sys.version_info[1]}" / suite.name
        self.python = self.folder / "venv" / "bin" / "python"
        self.project = self.folder / "project"
        self.runs = self.folder / "runs"

    @property
    def digest(self) -> str:
        """Changes whenever the suite must be installed again."""
        suite = self.suite
        parts = (sys.version, suite.lock.read_text(), suite.package, suite.remove)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def install(self, wheel: Path) -> None:
        stamp = self.folder / "installed"
        if not (stamp.exists() and stamp.read_text() == self.digest):
            shutil.rmtree(self.folder, ignore_errors=True)
            _tool("uv", "venv", "--no-project", "--python", sys.executable, self.folder / "venv")
            self._pip("-r", self.suite.lock)
            if self.suite.package:
                self._move_package(self.suite.package)
            else:
                self._unpack_sdist()
            stamp.write_text(self.digest)
        self._pip("--reinstall", wheel)

    def tool(self, name: str) -> Path:
        """A folder for ``PYTHONPATH``, so that other runs see only the suite's own plugins."""
        return self.folder / "tools" / name

    def add(self, *packages: str) -> None:
        self._pip(*packages)

    def install_tools(self, *names: str) -> None:
        for name in names:
            own = self.has(TOOLS[name][0].partition("==")[0].replace("-", "_"))
            if not (own or self.tool(name).exists()):
                self._pip("--target", self.tool(name), *TOOLS[name])

    def has(self, distribution: str) -> bool:
        return any(self._site_packages().glob(f"{distribution}-*.dist-info"))

    def variables(self) -> dict[str, str]:
        """Those of a developer who has activated the environment, with Python's defaults."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST_"))}
        # Some suites skip tests, or change their settings, on a CI server.
        kept.pop("CI", None)
        own = {"PATH": f"{self.python.parent}:{kept['PATH']}", "WARDEN_WORK": str(WORK.parent)}
        # Time zones come from the pinned tzdata package, whatever the machine has.
        return kept | own | {"PYTHONTZPATH": ""} | self.suite.env

    def _pip(self, *args: str | Path) -> None:
        _tool(
            "uv",
            "pip",
            "install",
            "--no-deps",
            "--compile-bytecode",
            "--python",
            self.python,
            *args,
        )

    def _site_packages(self) -> Path:
        return next(self.folder.glob("venv/lib/*/site-packages"))

    def _move_package(self, package: str) -> None:
        """For a wheel that ships its tests: the package becomes the project, as in a checkout."""
        self.project.mkdir()
        site = self._site_packages()
        (site / package).rename(self.project / package)
        # A wheel's shared libraries are found by a path relative to its extension modules.
        for libraries in site.glob(f"{package}.libs"):
            libraries.rename(self.project / libraries.name)
        settings = self.project / package / "pyproject.toml"
        (self.project / "pyproject.toml").write_text(
            settings.read_text() if settings.exists() else "[tool.pytest.ini_options]\n"
        )
        self._add_to_path(self.project)

    def _unpack_sdist(self) -> None:
        suite, sdists = self.suite, WORK / "sdists"
        stem = f"{suite.name.replace('-', '_')}-{suite.version}"
        if not (archive := sdists / f"{stem}.tar.gz").exists():
            only_source = ["--no-deps", f"--no-binary={suite.name}"]
            _tool("pip", "download", *only_source, "--dest", sdists, suite.pin)
        with tarfile.open(archive) as opened:
            opened.extractall(self.folder, filter="data")
        (self.folder / stem).rename(self.project)
        for name in suite.remove:
            shutil.rmtree(self.project / name)
        # Without settings of its own, pytest would find this repository's further up.
        if not self._has_settings():
            (self.project / "pytest.ini").write_text("[pytest]\n")
        if (self.project / "src").is_dir():
            self._add_to_path(self.project / "src")

    def _has_settings(self) -> bool:
        files = [self.project / name for name in _SETTINGS_FILES]
        return any(file.exists() and _PYTEST_SECTION.search(file.read_text()) for file in files)

    def _add_to_path(self, folder: Path) -> None:
        """Ahead of site-packages, which has the effect of an editable installation."""
        line = f"import sys; sys.path.insert(0, {str(folder)!r})\n"
        (self._site_packages() / "corpus-project.pth").write_text(line)
