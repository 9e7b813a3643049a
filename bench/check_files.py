"""Hold our check lines to FileCheck 22's on generated files: `python -m bench.check_files [N]`.

Patterns are cut from the text that they will be matched against, and then disguised or spoiled, so
that many files pass and many nearly do.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

from backend.errors import InputError
from ifcvt.testing.filecheck.directives import read_check_lines
from ifcvt.testing.filecheck.errors import UnsupportedCheckError
from ifcvt.testing.filecheck.matcher import mismatches
from ifcvt.testing.filecheck.options import parse_options

FILECHECK = "FileCheck-22"
WORDS = """$r0 $r1 $r10 $r1, = MOVi MOV ADDri add 1 2 14, 15 -3 ff 0x1F a ab abab b aab bb.1: %bb.2
    @COMPUTE COM: RUN: [] [[x]] {{ }} (s32) /* */ d \\ a|b é _x x-y""".split()
ATOMS = r"""a b ab . . [a-z] [0-9] [^,] [^a-z] []a] [a-] [\d] \d \$ \. r 1 [[:alpha:]] [[:digit:]]
    [[:space:]] [[:punct:]] [[:upper:]] [[:alnum:]_] [^[:space:]] [[:xdigit:]]
    [[:blank:]]""".split()
WILDCARDS = (".*", ".+", "[^ ]+", "[^ ]*", "[[:graph:]]+", ".|..|[^ ]+", "(.|[^ ][^ ])+", ".?.?.*")
ODD_PATTERNS = r"""{{ {{}} [[ [[]] [[1]] [[X:]] {{a**}} {{a+?}} {{(a|)}} {{*}} {{a{2}}} {{(a{2})}}
    {{[b-a]}} {{[[:word:]]}} {{a)}} {{(a}} {{\}} {{(?:a)}} {{()}} {{^*}} {{a{,2}b}} [[[X]]] {{[a}}
    [[X:a]b]] [[@LINE]] [[@LINE-1]] [[#@LINE+1]] [[#]] [[#%x,]] [[X-1]] [[$G]] {{[a-c-e]}} [[UNSET]]
    {{(a{3,2})}} {{(a{256})}} {{$^}} {{^$}} [[#N-20]] [[#%d,N-20]] [[#X:]] [[N:a]]""".split()
BEYOND_US = ("[[#add(N,1)]]", "[[#%.2x,N:]]", r"{{(a)\1}}", "{{[[.a.]]}}")
ODD_NAMES = """CHECK_NEXT CHECK-NEXT-NOT CHECK-NOT-DAG CHECK-COUNT-0 CHECK-COUNT-x CHECK-COUNT-2x
    CHECK-NXT XCHECK V7-CHECK check CHECK{LITERAL CHECK{X} CHECK-DAG{LITERAL} CHECK_ CHECK-A COM
    COM-NEXT CHECK-LABEL-NOT .CHECK CHECK_COUNT-2 CHECK-A-NEXT A MINE""".split()
FLAGS = """--match-full-lines --strict-whitespace --ignore-case --enable-var-scope -DX=a -D$G=$r0
    --allow-deprecated-dag-overlap --allow-unused-prefixes --allow-empty --check-prefixes=CHECK,A
    --implicit-check-not=MOV --implicit-check-not={{a+b}} -implicit-check-not=[[X]] -DX=b -DY=
    --check-prefix=CHECK -check-prefixes=CHECK-A,CHECK --comment-prefixes=MINE -v""".split()


class Case(NamedTuple):
    checks: str
    flags: list[str]
    output: str


def _regex(random: Random, depth: int = 0) -> str:
    pieces = []
    for _ in range(random.randint(1, 3)):
        if random.random() < 0.04:
            pieces.append(random.choice(("^", "$", "[[:<:]]", "[[:>:]]")))
            continue
        is_group = depth < 2 and random.random() < 0.25
        atom = f"({_regex(random, depth + 1)})" if is_group else random.choice(ATOMS)
        count = random.choice(("", "", "*", "*", "+", "?", "{2}", "{0,2}", "{1,}"))
        pieces.append(f"({atom}{count})" if count.startswith("{") else atom + count)
    return "".join(pieces) + (f"|{_regex(random, depth + 1)}" if random.random() < 0.2 else "")


def _disguised(random: Random, word: str, variables: dict[str, str], plain: bool) -> str:
    roll = random.random()
    if roll < 0.01:
        return random.choice(BEYOND_US if roll < 0.0004 else ODD_PATTERNS)
    if roll < 0.08:
        return "{{" + _regex(random) + "}}" + word[random.randint(0, len(word)) :]
    if roll < 0.2:
        return "{{" + random.choice(WILDCARDS) + "}}"
    if roll < 0.22:
        return word.swapcase()
    if not plain and roll < 0.7 and word.isdigit():
        if "N" in variables and roll < 0.5:
            return f"[[#{random.choice(('', 'M:'))}N{int(word) - int(variables['N']):+}]]"
        variables["N"] = word
        return random.choice(("[[#N:]]", "[[#N:]]", "[[# %u, N: ]]", "[[#%x,H:]]"))
    known = [name for name, value in variables.items() if value == word and name != "N"]
    if not plain and known and roll < 0.8:
        return f"[[{random.choice(known)}]]"
    if not plain and roll < 0.4:
        variables[name := random.choice(("X", "Y", "$G"))] = word
        return f"[[{name}:{_regex(random) if roll < 0.27 else random.choice(WILDCARDS[2:])}]]"
    return re.sub(r"\{\{|\[\[", lambda at: "{{" + re.escape(at[0]) + "}}", word)


def _check_lines(random: Random, lines: list[list[str]], whole: bool) -> Iterator[str]:
    variables: dict[str, str] = {}
    at, has_matched = -1, random.random() < 0.05
    for _ in range(random.randint(2, 6)):
        kind = random.choice("- - - NEXT NEXT SAME NOT NOT DAG DAG DAG LABEL COUNT".split())
        kind = "-" if kind in ("NEXT", "SAME") and not has_matched else kind
        at += {"NEXT": 1, "SAME": 0, "NOT": 0, "DAG": 0}.get(kind, random.randint(1, 2))
        if at >= len(lines) and random.random() < 0.8:
            return
        words = lines[(at + random.randint(1, 3) * (kind in ("DAG", "NOT"))) % len(lines)]
        if not words:
            if has_matched and kind in ("NEXT", "SAME"):
                yield "CHECK-EMPTY:" + random.choice(("",) * 9 + (" ", " a"))
            continue
        has_matched |= kind not in ("NOT", "DAG")
        first = 0 if whole else len(words) - 1 if kind == "SAME" else random.randrange(len(words))
        words = words[first : None if whole else first + random.randint(1, 4)]
        name = "CHECK" if kind == "-" else f"CHECK-{kind}"
        name += f"-{random.choice((1, 1, 2))}" * (kind == "COUNT")
        if random.random() < 0.05:
            name += "{LITERAL}"
        else:
            words = [_disguised(random, each, variables, kind == "LABEL") for each in words]
        name = random.choice(ODD_NAMES) if random.random() < 0.03 else name
        yield f"{name}:{random.choice((' ', ' ', ' ', '', '  '))}{' '.join(words)}"


def _any_regex(random: Random) -> str:
    """Two variables side by side, and their text once more, which shows where each one ends."""
    first, second = (_regex(random).replace("[]a]", "a") for _ in "12")
    again = random.choice(("CHECK: [[X]]", "CHECK-NOT: [[Y]]", "CHECK-SAME: [[X]][[Y]]"))
    return f"CHECK: [[X:{first}]][[Y:{second}]]{'[[X]]' * (random.random() < 0.2)}\n{again}\n"


def generate(random: Random) -> Case:
    vocabulary = random.sample(WORDS, random.randint(3, 20))
    count = random.choice((5, 12, 12, 40))
    lines = [random.choices(vocabulary, k=random.randint(0, 5)) for _ in range(count)]
    gaps = (" ",) * 8 + ("  ", "\t")
    output = "".join(
        random.choice(("", "", "  ")) + random.choice(gaps).join(each) + "\n" for each in lines
    )
    output = random.choices((output, output[:-1], output.replace("\n", "\r\n"), ""), (80, 9, 9, 1))
    flags = random.sample(FLAGS, random.choice((0, 0, 1, 1, 2, 3)))
    openings = ("# ", "; ", "  ; ", "", "## see ", "#") * 20 + ("# COM: ", "# RUN: ", "# COMMA ")
    checks = "".join(
        f"{random.choice(openings)}{each}\n"
        for each in _check_lines(random, lines, "--match-full-lines" in flags)
    )
    checks = _any_regex(random) if random.random() < 0.2 else checks
    if any("prefixes=CHECK" in each for each in flags) and random.random() < 0.8:
        flags = [*dict.fromkeys([*flags, "--allow-unused-prefixes"])]
    return Case(checks, flags, output[0])


def ours(case: Case) -> str:
    try:
        options = parse_options(case.flags)
        checks = read_check_lines(case.checks, options)
    except UnsupportedCheckError:
        return "refused"
    except InputError:
        return "invalid"
    return "fails" if mismatches(checks, options, case.output) else "passes"


def theirs(case: Case) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "checks")
        path.write_bytes(case.checks.encode())
        command = [FILECHECK, path, "--dump-input=never", *case.flags]
        done = subprocess.run(command, input=case.output.encode(), capture_output=True)
    if done.returncode == 2 and b"is empty" in done.stderr:
        return "fails"  # the fault is the output's, not the check file's
    if b"missing closing" in done.stderr:
        return "invalid"  # the one fault of syntax for which it exits 1
    return {0: "passes", 1: "fails", 2: "invalid"}.get(done.returncode, "crashes")


def compare(count: int, seed: int = 0) -> tuple[Counter[str], list[tuple[Case, str, str]]]:
    """How often we gave each answer, and the cases in which FileCheck gave another."""
    random, answers, disagreements = Random(seed), Counter[str](), []
    for _ in range(count):
        case = generate(random)
        answer, wanted = ours(case), theirs(case)
        answers["FileCheck crashes" if wanted == "crashes" else answer] += 1
        if answer not in ("refused", wanted) and wanted != "crashes":
            disagreements.append((case, answer, wanted))
    return answers, disagreements


if __name__ == "__main__":
    answers, disagreements = compare(*map(int, sys.argv[1:] or ["2000"]))
    for case, answer, wanted in disagreements:
        print(f"{case.flags} {case.output!r}\n{case.checks}ours {answer}, FileCheck {wanted}\n")
    print(f"{dict(answers)}; FileCheck disagrees on {len(disagreements)}")
    sys.exit(bool(disagreements))
