"""The grammar of the command line. It imports nothing heavy, so that `--help` is instant."""

import re
from argparse import (
    Action,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ifcvt.compilers.options import add_fault, conversion
from ifcvt.inputs.llvm_passes import Start, stage_named

_OVERVIEW = """\
examples:
  ifcvt check f.mir                      convert it with our pass, and judge that
  ifcvt check before.mir after.mir       judge a pair of files, or of folders
  ifcvt check before.s after.o           judge assembly, objdump text or ELF
  ifcvt check report.txt                 judge a pasted -print-before/-print-after dump
  ifcvt check f.c posted.s               run a source against any compiler's code for it
  ifcvt check f.c --llc 22 -- -mthumb    judge the backend of a real LLVM
  ifcvt check f.c --gcc arm-none-eabi-gcc
  ifcvt check compile_commands.json      judge a build, with its own compiler and flags
  ifcvt convert f.mir --cost none --explain
  ifcvt fuzz --llc 22 --seconds 60 --out findings

exit status:
  0 all of it was judged and proved, 1 something is miscompiled or failed,
  2 bad input or usage, or nothing to judge,
  125 something is unknown, skipped or only tested ("skip" to git bisect run)
"""
_WHAT, _COMPILER = "what to judge, and for which target", "a real compiler"
_WORK, _ACCEPTING = "how hard to try, and where", "accepting findings"


def _at_least(smallest: int, kind: Callable[[str], Any] = int) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not smallest <= (value := kind(text)) < 1e18:
            raise ArgumentTypeError(f"must be a number, at least {smallest}")
        return value

    return number


def _group(parser: ArgumentParser, title: str) -> Callable[..., Action]:
    """How to add an option under this heading of the help."""
    group = next((each for each in parser._action_groups if each.title == title), None)
    return (group or parser.add_argument_group(title)).add_argument


def _target(parser: ArgumentParser) -> None:
    add = _group(parser, _WHAT)
    add("--function", metavar="NAME", help="only this function")
    add("--triple", default="", help="overrule the file's target triple")
    add("--cpu", default="", help="overrule the file's CPU")
    add("--restrict-it", action="store_true", help="as llc's -arm-restrict-it")
    add(
        "--signature",
        dest="signatures",
        metavar="SIGNATURE",
        action="append",
        default=[],
        help="of a function in machine code: 'f(r0, r1) -> r0', or 'long long f(int)'",
    )
    add = _group(parser, _WORK)
    add("-j", "--jobs", type=_at_least(1), metavar="N", help="default: all cores")
    add("--seed", type=_at_least(0), default=0, metavar="N", help="default: 0")


def _llc(parser: ArgumentParser, *, several: bool = False) -> None:
    add = _group(parser, _COMPILER)
    add(
        "--llc",
        action="append" if several else "store",
        help="a path, or a release such as 8; arguments after -- go to the compiler",
    )
    add(
        "--stage",
        type=stage_named,
        metavar="PASS",
        help="judge only this pass; default: all, or for MIR that of its RUN line",
    )
    add(
        "--timeout", type=_at_least(0, float), metavar="SECONDS", help="for one run of the compiler"
    )


def _gcc(parser: ArgumentParser) -> None:
    _group(parser, _COMPILER)("--gcc", help="compile with this GCC, and prove its code")


def _conversion(parser: ArgumentParser) -> None:
    conversion(_group(parser, "our own passes"))


def _fault(parser: ArgumentParser) -> None:
    add_fault(parser.add_argument)


def _as_the_input_says(parser: ArgumentParser) -> None:
    _group(parser, _WHAT)(
        "--entry", type=_at_least(1), metavar="N", help="only this entry of a build, or RUN line"
    )
    _group(parser, _COMPILER)(
        "--from",
        dest="from_",
        choices=[each.value for each in Start],
        help="start at LLVM IR (the default), at selection's output, or after register "
        "allocation, where GCC and logs always start",
    )
    parser.set_defaults(passes=None)


def _accept(parser: ArgumentParser) -> None:
    _group(parser, _ACCEPTING)(
        "--accept", choices=("tested",), help="let a verdict pass that rests on runs alone"
    )


def _cluster(parser: ArgumentParser) -> None:
    _group(parser, _WORK)("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")


def _check(parser: ArgumentParser) -> None:
    parser.add_argument("after", nargs="?", metavar="AFTER", help="what a pass made of IN")
    add = _group(parser, _WORK)
    add("--runs", type=_at_least(0), default=0, metavar="N", help="add random runs")
    add(
        "--effort",
        type=_at_least(1),
        default=1,
        metavar="N",
        help="try N times as long, and pass by pass, before saying unknown",
    )
    add = _group(parser, "a build")
    add("--image", metavar="FILE", help="account for every loaded byte of this linked ELF file")
    add(
        "--stamped",
        action="append",
        metavar="SECTION",
        help="a section of data that is written after the link, such as a checksum",
    )
    add("--flash", metavar="FILE", help="the Intel HEX or raw binary, which must hold the image")
    add("--map", metavar="FILE", help="the link map; default: one that lies beside the image")
    add("--link", metavar="COMMAND", help="that links the image; default: CMake's or Ninja's")
    add(
        "--no-objects",
        action="store_true",
        help="judge a build's passes, whether or not it is built",
    )
    add("--cache", metavar="DIR", help="default: ~/.cache/ifcvt")
    add("--no-cache", action="store_true", help="neither read nor write it")
    add = _group(parser, "reports")
    add("-v", "--verbose", action="store_true", help="list every function and step")
    add("--json", action="store_true", help="print one object for each function")
    add("--markdown", metavar="FILE", help="write a report to file, or to paste")
    add("--html", metavar="FILE", help="write a page with both graphs")
    add("--record", metavar="FILE", help="write all of it as one JSON document")
    add("--junit", metavar="FILE", help="write JUnit XML, a case for each function")
    add("--sarif", metavar="FILE", help="write SARIF, with lines of source")
    add = _group(parser, _ACCEPTING)
    add("--baseline", metavar="FILE", help="fail only for findings not in FILE")
    add("--update-baseline", action="store_true", help="write today's findings to that file")


def _convert(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="OUT", help="default: standard output")
    parser.add_argument("--explain", action="store_true", help="say what became of each branch")


def _run(parser: ArgumentParser) -> None:
    parser.add_argument("after", nargs="?", metavar="AFTER", help="run this too, and compare")
    parser.add_argument("--converted", action="store_true", help="run our conversion too")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="r0=1, nzcv=0b0100, [0x1000]=7, call1.r0=5; the rest is zero, or comes from --seed",
    )
    parser.add_argument("--start", default="", metavar="bb.N[+K]", help="default: the entry")
    parser.add_argument("--step", type=_at_least(1), metavar="N", help="of a log with several")
    parser.add_argument("--trace", action="store_true", help="print each instruction")


def _test(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="fixtures, or folders of them")
    parser.add_argument("--llc", help="run them against this LLVM")
    parser.add_argument("--update", action="store_true", help="rewrite the CHECK lines")
    parser.add_argument("-v", "--verbose", action="store_true", help="list the passes too")


def _reduce(parser: ArgumentParser) -> None:
    parser.add_argument("after", nargs="?", metavar="AFTER", help="what a pass made of IN")
    parser.add_argument(
        "-o", "--output", metavar="OUT", help="for a pair, a folder; default: standard output"
    )


def _fuzz(parser: ArgumentParser) -> None:
    parser.add_argument("--seconds", type=_at_least(0, float), help="default: 60")
    parser.add_argument(
        "--functions", type=_at_least(1), metavar="N", help="stop after about so many"
    )
    parser.add_argument("--out", default="findings", metavar="DIR", help="a campaign there goes on")
    parser.add_argument("--mutate", metavar="PATH", help="mutate this MIR, and generate nothing")
    parser.add_argument(
        "--all-passes", action="store_true", help="of LLVM, after register allocation"
    )
    parser.add_argument(
        "--from-c",
        nargs="?",
        const=True,
        metavar="SOURCE",
        help="compile generated C; or csmith's, or that in a file or folder",
    )
    parser.add_argument(
        "--from-ir",
        nargs="?",
        const=True,
        metavar="SOURCE",
        help="compile generated IR; or mutants of that in a file or folder",
    )
    parser.add_argument(
        "--reduce-seconds",
        type=_at_least(0, float),
        default=60,
        metavar="N",
        help="for C-Vise or llvm-reduce, on each new finding (default: 60)",
    )
    parser.add_argument("--json", action="store_true", help="print findings and totals as JSON")
    parser.set_defaults(cost=None, passes=None)


def _llvm(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(prog="ifcvt llvm", dest="action", required=True)
    actions.add_parser("list", help="the releases on this machine")
    install = actions.add_parser("install", help="fetch a release from conda-forge")
    install.add_argument("version", help="such as 8 or 8.0.1")
    install.add_argument("--clang", action="store_true", help="fetch its clang too")


def _input(parser: ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a file or a folder; - is standard input")


_COMMANDS: dict[str, tuple[str, str, list[Callable[[ArgumentParser], None]]]] = {
    "check": (
        "judge a compiler's backend, a given pair, or our converter",
        "check before/ after/ --html report.html",
        [_input, _llc, _gcc, _target, _check, _accept, _conversion, _as_the_input_says, _cluster],
    ),
    "convert": (
        "if-convert MIR or assembly",
        "convert f.mir --cost none --explain",
        [_input, _convert, _target, _conversion],
    ),
    "run": (
        "run a function on unicorn",
        "run f.mir --set r0=1 --trace",
        [_input, _run, _target, _conversion, _llc, _gcc, _as_the_input_says],
    ),
    "asm": ("list a function's machine code", "asm f.mir --function f", [_input, _target]),
    "verify": (
        "check MIR as LLVM's verifier does, or a listing's frame and instructions",
        "verify f.mir",
        [_input, _target, _fault],
    ),
    "analyze": (
        "print dominators, loops, exits and recurrences",
        "analyze f.mir",
        [_input, _target, _fault],
    ),
    "llc": ("stand in for llc in RUN: lines", "llc -run-pass=if-converter f.mir -o -", []),
    "test": ("run fixtures", "test fixtures/ --update", [_test, _accept, _target, _fault]),
    "reduce": (
        "shrink a miscompile to a fixture, or to a small pair",
        "reduce big.mir --llc 8 -o small.mir",
        [_input, _reduce, _target, _conversion, _llc, _gcc, _as_the_input_says],
    ),
    "bisect": (
        "find the releases that have a fault",
        "bisect f.mir --llc 8 --llc 22",
        [_input, _accept, _target, partial(_llc, several=True), _as_the_input_says],
    ),
    "fuzz": (
        "hunt for miscompiles",
        "fuzz --llc 22 --seconds 120 --out findings",
        [_target, _conversion, _llc, _gcc, _cluster, _fuzz],
    ),
    "llvm": ("list or install LLVM releases", "llvm install 8", [_llvm]),
}


_FOR_A_COMPILER = "[OPTION...] [-- COMPILER FLAG...]"
_OPERANDS = dict.fromkeys(("check", "run", "reduce"), f"IN [AFTER] {_FOR_A_COMPILER}") | {
    "bisect": f"IN {_FOR_A_COMPILER}",
    "fuzz": _FOR_A_COMPILER,
    "test": "PATH... [OPTION...]",
    "llvm": "list | install VERSION [--clang]",
}


class _PrintVersion(Action):
    def __call__(self, parser: ArgumentParser, *_arguments: Any) -> None:
        from ifcvt.reports.version import version_text

        print(version_text())
        parser.exit()


def parse_arguments(words: Sequence[str]) -> Namespace:
    words = list(words)
    split = words.index("--") if "--" in words else len(words)
    parser = ArgumentParser(
        "ifcvt",
        description="If-convert ARM Machine IR, and prove the result equal or show a difference.",
        epilog=_OVERVIEW,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--version", action=_PrintVersion, nargs=0, help="with those of the libraries"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    # The others are needed only to be listed.
    for name in words[:1] if words and words[0] in _COMMANDS else _COMMANDS:
        summary, example, groups = _COMMANDS[name]
        command = commands.add_parser(
            name,
            help=summary,
            usage=f"ifcvt {name} {_OPERANDS.get(name, 'IN [OPTION...]')}",
            description=summary,
            epilog=f"example: ifcvt {example}",
        )
        for add in groups if words[:1] == [name] else ():
            add(command)
    arguments, left_over = parser.parse_known_args(words[:split])
    # argparse cannot place a second path that follows an option.
    if (
        len(left_over) == 1
        and getattr(arguments, "after", "") is None
        and (left_over[0] == "-" or not left_over[0].startswith("-"))
    ):
        arguments.after = left_over.pop()
    if left_over:
        is_of_a_compiler = hasattr(arguments, "stage") and re.match("-[a-zA-Z]", left_over[0])
        hint = " (flags for the compiler go after --)" if is_of_a_compiler else ""
        parser.error(f"unrecognized arguments: {' '.join(left_over)}{hint}")
    arguments.compiler_arguments = words[split + 1 :]
    if arguments.compiler_arguments and not hasattr(arguments, "stage"):
        parser.error(f"{arguments.command} takes no arguments for a compiler")
    return arguments
