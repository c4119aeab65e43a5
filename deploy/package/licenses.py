"""Collects the licence texts of the conda packages and wheels whose code is shipped."""

import importlib.metadata
import json
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from libraries import TOOLCHAIN

INDEX = """\
Third-party software in this package. Each folder here has the licence texts of one part.
Those marked "wheel" are their makers' builds. The others are conda-forge's: the recipe of each,
which names its source code, is in the conda package of that name, version and build. Libraries
other than NVIDIA's were stripped, and had their search paths and, in the wheel, their file and
symbol names changed.

"""


@dataclass
class Package:
    name: str
    release: str
    license: str
    files: list[Path]
    texts: dict[Path, Path]  # By their paths in this package's folder of licences.


def files_under(folder: Path) -> dict[Path, Path]:
    return {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}


def conda_packages(environment: Path) -> Iterator[Package]:
    for file in environment.glob("conda-meta/*.json"):
        record = json.loads(file.read_text())
        yield Package(
            record["name"],
            f"{record['version']} {record['build']}",
            record.get("license", ""),
            [environment / name for name in record["files"]],
            files_under(Path(record["link"]["source"], "info/licenses")),
        )


def wheels() -> Iterator[Package]:
    for wheel in importlib.metadata.distributions():
        files = [Path(file.locate()) for file in wheel.files or []]
        yield Package(
            wheel.name,
            f"{wheel.version} wheel",
            wheel.metadata.get("License-Expression", "see its texts"),
            files,
            {Path(file.name): file for file in files if file.name.upper().startswith("LICENSE")},
        )


def texts_of(package: Package) -> dict[Path, Path]:
    if not package.texts:
        sys.exit(f"conda's cache has lost the licence of {package.name}; delete the toolchain")
    return package.texts


def collect(
    target: Path, files: Iterable[Path], compiled_in: Collection[str], *more_environments: Path
) -> None:
    """Covers the packages that own `files`, and those named by `compiled_in`."""
    more = [package for each in more_environments for package in conda_packages(each)]
    installed = *more, *wheels(), *conda_packages(TOOLCHAIN)
    packages = {package.name: package for package in installed}
    owners = {file: package.name for package in installed for file in package.files}
    index = INDEX
    for name in sorted({*compiled_in, *(owners[file] for file in files)}):
        package = packages[name]
        if "GCC-exception" in package.license:
            # GCC's packages hold the exception, but not the licence that it is an exception to.
            gpl = Path("COPYING3")
            texts = files_under(TOOLCHAIN / "share/licenses/libstdc++")
            texts[gpl] = texts_of(packages["binutils_impl_linux-64"])[gpl]
        else:
            texts = texts_of(package)
        for path, text in texts.items():
            (target / name / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(text, target / name / path)
        index += f"{name} {package.release}: {package.license}\n"
    (target / "README").write_text(index)
