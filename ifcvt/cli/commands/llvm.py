from argparse import Namespace

from ifcvt.compilers import releases
from ifcvt.driver.results import OK


def main(arguments: Namespace) -> int:
    if arguments.action == "install":
        found = [releases.install(arguments.version, with_clang=arguments.clang)]
    else:
        found = releases.installed()
    for release in found:
        print(f"{release.version:8} {release.llc}" + ("  (with clang)" if release.clang else ""))
    if not found:
        print("no LLVM found: get one with 'ifcvt llvm install 22'")
    return OK
