from importlib import metadata

_LIBRARIES = ("unicorn", "keystone-engine", "capstone", "PyYAML")


def _version_of(name: str) -> str:
    try:
        return f"{name} {metadata.version(name)}"
    except metadata.PackageNotFoundError:
        return f"{name} not installed"


def version_text() -> str:
    return f"{_version_of('ifcvt')} ({', '.join(map(_version_of, _LIBRARIES))})"
