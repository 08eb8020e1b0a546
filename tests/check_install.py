"""Installs the package as its users do, in clean environments, and runs the README there.

    python tests/check_install.py [CHECK ...] [--dist FOLDER] [--python PYTHON ...]

It needs pip 25.1 and, without `--dist`, maturin. The git check installs the last commit.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
README = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]
#: For each extra, code that needs it and that follows the README's example.
USES = {
    "plots": "ls.plots.hasse(structure).figure.savefig('states.png')",
    "excel": f"assert ls.read_responses({str(ROOT / 'tests/data/wide.xlsx')!r}).n_people == 5",
    "dask": """
try:
    from distributed import Client
except ImportError:
    ls.Partitioned(log)
with Client(processes=False, n_workers=1, dashboard_address=None):
    found = fit.model.log_likelihood(ls.Partitioned([log[:900], log[900:]], item="item"))
assert abs(found - fit.log_likelihood) < 1e-6
""",
}


def call(*command: str | Path, cwd: Path = ROOT) -> str:
    """What a command prints. Its failure ends the script."""
    done = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True)
    require(done.returncode == 0, f"failed: {shlex.join(map(str, command))}\n{done.stdout}")
    return done.stdout


def require(holds: object, fault: str) -> None:
    if not holds:
        sys.exit(fault)


class Environment:
    """A virtual environment that starts empty."""

    def __init__(self, folder: Path, python: str) -> None:
        call(python, "-m", "venv", "--without-pip", folder)
        self.folder = folder
        self.python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    def pip(self, *arguments: str) -> None:
        call(sys.executable, "-m", "pip", "--python", self.python, *arguments, "--no-compile")

    def attempt(self, code: str) -> subprocess.CompletedProcess[str]:
        """Runs the README's example and then `code`, out of the checkout's reach."""
        command = [str(self.python), "-I", "-X", "utf8", "-c", f"{README}\n{code}"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, encoding="utf-8")

    def use(self, *extras: str) -> None:
        done = self.attempt("\n".join(USES[extra] for extra in extras))
        require(done.returncode == 0, done.stderr)

    def advice(self, extra: str) -> list[str]:
        """The arguments of the pip command that the error for a missing extra names."""
        error = self.attempt(USES[extra]).stderr
        found = re.search(r"^ImportError: .*pip (install .*)\n\Z", error, re.MULTILINE)
        if found is None:
            sys.exit(f"without {extra}, expected an error that names a command, got:\n{error}")
        return shlex.split(found[1])


@contextmanager
def installed(
    url: str, *extras: str, pins: tuple[str, ...] = (), python: str = sys.executable
) -> Iterator[Environment]:
    """A new environment in which the package and these extras have been seen to work."""
    requirement = f"learnspace[{','.join(extras)}] @ {url}".replace("[]", "")
    print(f"{python}: {requirement}", *pins, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        environment = Environment(Path(folder), python)
        environment.pip("install", requirement, *pins)
        environment.use(*extras)
        yield environment


def check_extras(url: str) -> None:
    """Installs without extras, and with each alone."""
    for extras in [[], *([extra] for extra in USES)]:
        with installed(url, *extras):
            pass


def check_advice(url: str) -> None:
    """Runs the command that each missing extra's error names."""
    with installed(url) as environment:
        for extra in USES:
            arguments = environment.advice(extra)
            print("  pip", shlex.join(arguments), flush=True)
            environment.pip(*arguments)
            environment.use(extra)


def check_lowest(url: str) -> None:
    """Installs exactly the declared lower bounds."""
    groups = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
    pins = tuple(bound.partition(",")[0].replace(">=", "==") for group in groups for bound in group)
    with installed(url, *USES, pins=pins):
        pass


def check_source(url: str) -> None:
    """Cargo goes by file times, and would take the last build for one of this source."""
    call("cargo", "clean", "--quiet", "--release", "-p", "learnspace", "-p", "learnspace-python")
    check_extras(url)


def tracked(*paths: str) -> set[str]:
    return set(call("git", "ls-files", *paths).splitlines())


def check_wheel(wheel: Path) -> None:
    """It holds the Python sources with their stubs and `py.typed`, the core and the licence."""
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    sources = {name.removeprefix("python/") for name in tracked("python")}
    require(sources <= names, f"the wheel lacks {sorted(sources - names)}")
    require("learnspace/py.typed" in names, "the wheel lacks py.typed")
    require(any(name.endswith("/LICENSE") for name in names), "the wheel lacks the licence")
    rest = [name for name in names - sources if ".dist-info/" not in name]
    require(len(rest) == 1, f"beside its sources, the wheel should hold only the core: {rest}")


def check_sdist(sdist: Path) -> None:
    """It holds what a build needs, and nothing that git does not track."""
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()} - {"PKG-INFO"}
    needed = tracked("python", "rust", "Cargo.*", "pyproject.toml", "README.md", "LICENSE")
    require(needed <= names, f"the sdist lacks {sorted(needed - names)}")
    require(names <= tracked(), f"the sdist holds untracked {sorted(names - tracked())}")


def main() -> None:
    checks = ["wheel", "advice", "lowest", "sdist", "git"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", help=f"some of {', '.join(checks)}; by default all")
    parser.add_argument("--dist", type=Path, help="a folder with a wheel or sdist already built")
    parser.add_argument("--python", action="append", default=[], help="also try the wheel on this")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(checks):
        parser.error(f"there is no check {', '.join(unknown)}")
    require(USES.keys() == PROJECT["optional-dependencies"].keys(), "each extra needs a use")
    chosen = set(options.checks or checks)
    with tempfile.TemporaryDirectory() as folder:
        dist = Path(folder).resolve() / "dist"
        # Each source is compiled once in a run, and no wheel of an earlier run is reused.
        os.environ["PIP_CACHE_DIR"] = str(Path(folder, "cache"))
        os.environ.setdefault("CARGO_TARGET_DIR", str(Path(folder, "target")))
        os.environ["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"

        def built(pattern: str, *command: str) -> Path:
            if not options.dist and not any(dist.glob(pattern)):
                call(sys.executable, "-m", "maturin", *command, "--out", dist)
            found = list(dist.glob(pattern))
            require(len(found) == 1, f"expected one {pattern}, found {len(found)}")
            return found[0]

        if options.dist:
            shutil.copytree(options.dist, dist)
        if chosen & {"wheel", "advice", "lowest"}:
            wheel = built("*.whl", "build", "--release", "--locked")
            check_wheel(wheel)
            if "wheel" in chosen:
                check_extras(wheel.as_uri())
            if "advice" in chosen:
                check_advice(wheel.as_uri())
            if "lowest" in chosen:
                check_lowest(wheel.as_uri())
            for python in options.python:
                with installed(wheel.as_uri(), *USES, python=python):
                    pass
        if "sdist" in chosen:
            sdist = built("*.tar.gz", "sdist")
            check_sdist(sdist)
            check_source(sdist.as_uri())
        if "git" in chosen:
            check_source(f"git+{ROOT.as_uri()}@{call('git', 'rev-parse', 'HEAD').strip()}")
    print("every installation works")


if __name__ == "__main__":
    main()
