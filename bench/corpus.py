"""The corpus that `bench/make-corpus` builds: real C libraries around LLVM's if-converter."""

from pathlib import Path

import ifcvt

TARGETS = ("a32", "t32", "m4")


def files(corpus, side, *, small=False):
    """`side` is `ir`, `before` or `after`. With `small`, all but the one huge library."""
    found = sorted(Path(corpus).glob(f"*/{side}/*"))
    return [each for each in found if not (small and each.stem == "duktape")]


def counterpart(path, side):
    return path.parent.with_name(side) / (path.stem + (".ll" if side == "ir" else ".mir"))


def target_name(path):
    return path.parent.parent.name


def pairs(path):
    """Each function of a `before` file, with what LLVM made of it."""
    return zip(
        ifcvt.load(path).functions, ifcvt.load(counterpart(path, "after")).functions, strict=True
    )
