"""Find the LLVM releases on this machine, and fetch others from conda-forge when asked to."""

import os
import re
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from backend.errors import InputError
from backend.llvm_programs import COMPLETE, cache_folder, paths_of
from ifcvt.compilers import process


@dataclass(frozen=True)
class Release:
    llc: str
    version: str

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(map(int, self.version.split(".")))

    @property
    def major(self) -> int:
        return self.numbers[0]

    def __str__(self) -> str:
        return f"LLVM {self.version}"

    def beside(self, tool: str) -> str:
        """The path of another of its programs, such as `opt`."""
        if path := shutil.which(str(Path(self.llc).resolve().with_name(tool))):
            return path
        raise InputError(f"this needs {tool}, and there is none beside {self.llc}")

    @property
    def clang(self) -> str | None:
        """The clang that goes with this llc."""
        return self.program("clang")

    def program(self, name: str) -> str | None:
        beside = Path(self.llc).resolve().with_name(name)
        return shutil.which(str(beside)) or shutil.which(f"{name}-{self.major}")


@cache
def _release_at(llc: str) -> Release | None:
    version = re.search(r"LLVM version (\d+(?:\.\d+)*)", process.run([llc, "--version"], 20).output)
    return Release(llc, version[1]) if version else None


def installed() -> list[Release]:
    """Oldest first."""
    return sorted(filter(None, map(_release_at, paths_of("llc"))), key=lambda each: each.numbers)


def newest(*, with_clang: bool = False) -> Release:
    """To ask each llc for its release is slow, so one whose path says it is asked only in turn."""

    def major(llc: str) -> int:
        if stated := re.search(r"(?:/llvm[-/@]|/llc-)(\d+)\b", os.path.realpath(llc)):
            return int(stated[1])
        return release.major if (release := _release_at(llc)) else 0

    for release in filter(None, map(_release_at, sorted(paths_of("llc"), key=major, reverse=True))):
        if release.clang or not with_clang:
            return release
    wanted = "clang" if with_clang else "LLVM"
    raise InputError(f"no {wanted} is installed: get one with 'ifcvt llvm install 22 --clang'")


def find(name: str) -> Release:
    """`name` is a path, a command, or a release such as `8` or `8.0.1`."""
    if not re.fullmatch(r"\d+(\.\d+)*", name):
        path = shutil.which(name)
        if not path or not (release := _release_at(os.path.abspath(path))):
            raise InputError(f"{name} is not an llc that can be run")
        return release
    major = name.partition(".")[0]
    likely = sorted(
        paths_of("llc"), key=lambda path: (not re.search(rf"[-/@]{major}\b", path), path)
    )
    for release in filter(None, map(_release_at, likely)):
        if f"{release.version}.".startswith(f"{name}."):
            return release
    raise InputError(f"LLVM {name} is not installed: get it with 'ifcvt llvm install {name}'")


def install(version: str, *, with_clang: bool = False) -> Release:
    import asyncio

    import rattler

    if not re.fullmatch(r"\d+(\.\d+){0,2}", version):
        raise InputError(f"'{version}' is not a release, such as 8 or 8.0.1")
    wanted = [f"{name}={version}" for name in ("llvmdev", *(["clangdev"] if with_clang else []))]

    async def fetch() -> Path:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
        exact = next(str(each.version) for each in records if each.name.normalized == "llvmdev")
        prefix = cache_folder() / exact
        await rattler.install(records, prefix, show_progress=os.isatty(2))
        return prefix

    try:
        prefix = asyncio.run(fetch())
    except Exception as error:  # rattler's errors have no base class of their own
        raise InputError(f"cannot install LLVM {version}: {str(error).strip()[:500]}") from None
    # An installation that was interrupted lacks this mark, and so is never used.
    (prefix / COMPLETE).touch()
    return find(str(prefix / "bin" / "llc"))
