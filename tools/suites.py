"""The real suites, and an environment that holds them, this checkout and its peers."""

import dataclasses
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / ".work"
VENV = WORK / "suites-venv"
PYTHON = VENV / "bin" / "python"

CLICK = "click==8.5.1"
PACKAGES = [CLICK, "networkx==3.6.1", "pandas==3.1.2", "scipy", "hypothesis", "tzdata"]
PEERS = ["pytest-xdist==3.9.0", "pytest-timeout==2.4.0", "rstest==0.9.0", "pytest-zygote==0.1.1"]
PLUGINS = ["warden", "xdist", "timeout", "zygote"]


@dataclasses.dataclass(frozen=True)
class Suite:
    folder: Path
    args: tuple[str, ...] = ()


def pip(*args: str | Path) -> None:
    subprocess.run([PYTHON, "-m", "pip", "-q", *args], check=True)


def install() -> None:
    if not PYTHON.exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    pip("install", "pytest", *PACKAGES, *PEERS)
    pip("install", "--force-reinstall", "--no-deps", ROOT)
    if not (WORK / "click-8.5.1").exists():
        pip("download", "--no-deps", "--no-binary=click", "--dest", WORK, CLICK)
        with tarfile.open(WORK / "click-8.5.1.tar.gz") as archive:
            archive.extractall(WORK, filter="data")


def _installed(package: str, *parts: str) -> Suite:
    """A copy of the package is the project, as its checkout would be for its developers."""
    folder = WORK / package
    if not folder.exists():
        source = next(VENV.glob(f"lib/*/site-packages/{package}"))
        shutil.copytree(source, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
        settings = source / "pyproject.toml"
        # Without settings of its own, pytest would find this repository's further up.
        text = settings.read_text() if settings.exists() else "[tool.pytest.ini_options]\n"
        (folder / "pyproject.toml").write_text(text)
    return Suite(folder, tuple(f"{package}/{part}" for part in parts))


def real() -> dict[str, Suite]:
    return {
        "click": Suite(WORK / "click-8.5.1"),
        "networkx": _installed("networkx", "classes", "readwrite", "generators"),
        "pandas": _installed("pandas", "tests/scalar", "tests/tslibs", "tests/dtypes"),
    }


def pytest_command(*plugins: str) -> list[str]:
    """pytest with only these of the parallel and timeout plugins."""
    return [str(PYTHON), "-m", "pytest", *(f"-pno:{p}" for p in PLUGINS if p not in plugins)]


def environment() -> dict[str, str]:
    """Python's defaults: with bytecode, and with buffered output."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST_"))}
