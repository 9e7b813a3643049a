"""Where the programs of LLVM's releases are on this machine."""

import os
import re
from pathlib import Path

COMPLETE = ".complete"  # marks a release that has been installed to the end
_USUAL_PLACES = ("usr/lib/llvm-*/bin", "usr/local/opt/llvm*/bin", "opt/homebrew/opt/llvm*/bin")


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("IFCVT_CACHE") or platformdirs.user_cache_dir("ifcvt")) / "llvm"


def paths_of(name: str) -> list[str]:
    """Of each release's program of this name, such as `llc`."""
    paths = [each.with_name("bin") / name for each in cache_folder().glob(f"*/{COMPLETE}")]
    for folder in os.get_exec_path():
        found = Path(folder).glob(f"{name}*")
        paths += [each for each in found if re.fullmatch(rf"{name}(-[\d.]+)?", each.name)]
    paths += [each for place in _USUAL_PLACES for each in Path("/").glob(f"{place}/{name}")]
    distinct = {path.resolve(): str(path) for path in reversed(paths) if os.access(path, os.X_OK)}
    return list(distinct.values())
