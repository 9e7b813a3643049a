"""Our conversions of the corpus: how like LLVM's they are, and whether they are right."""

from collections import Counter
from functools import partial

import ifcvt
from bench import corpus
from ifcvt.compilers import releases
from ifcvt.compilers.llc import Llc, target_flags
from ifcvt.compilers.portable import portable, standalone_text
from isa.conditions import AL
from isa.row import BRANCH

COSTS = ("auto", "speed", "size", "none")


def conditional_branches(function):
    return sum(e.op.flow is BRANCH and e.op.condition != AL for e in function.instructions())


def agreement(path):
    counts = Counter()
    for before, theirs in corpus.pairs(path):
        old, llvm = conditional_branches(before), conditional_branches(theirs)
        ours, most = (
            conditional_branches(ifcvt.convert(before, cost=cost).function)
            for cost in ("auto", "none")
        )
        if old != llvm or old != ours:
            counts.update(changed=1, same=llvm == ours)
        counts.update(by_llvm=old - llvm, by_default=old - ours, by_none=old - most)
    return counts


def verdicts(cost, path):
    """`cost` None stands for LLVM's own conversion."""
    counts = Counter()
    for before, after in corpus.pairs(path):
        judgement = ifcvt.check(
            before, ifcvt.convert(before, cost=cost).function if cost else after
        )
        counts.update({str(judgement.verdict): 1, "predicated": judgement.coverage.predicated})
        counts.update(both_ways=judgement.coverage.both_ways)
    return counts


def rejected_by_llc(functions):
    """The names of those that llc-22's verifier refuses. They go without their IR module."""
    if not functions:
        return set()
    flags = [
        *target_flags(functions[0].target, is_thumb=functions[0].is_thumb),
        "-run-pass=none",
        "-verify-machineinstrs",
    ]
    if (
        Llc(releases.find("22")).run(standalone_text([*map(portable, functions)]), flags).status
        == 0
    ):
        return set()
    half = len(functions) // 2
    return (
        rejected_by_llc(functions[:half]) | rejected_by_llc(functions[half:])
        if half
        else {functions[0].name}
    )


def acceptance(path, costs=COSTS, passes=("if-converter",)):
    """How many inputs llc accepts, and the outputs for those that it does not."""
    functions = ifcvt.load(path).functions
    invalid = rejected_by_llc(functions)
    valid = [each for each in functions if each.name not in invalid]
    outputs = (
        [ifcvt.convert(each, cost=cost, passes=passes).function for each in valid] for cost in costs
    )
    return len(valid), [f"{path}: {name}" for each in outputs for name in rejected_by_llc(each)]


def measure(corpus_folder, pool):
    paths = corpus.files(corpus_folder, "before")
    counts = sum(pool.map(agreement, paths), Counter())
    share = counts["same"] / counts["changed"]
    yield (
        "same branch count as LLVM",
        f"{counts['same']:,} of {counts['changed']:,} functions ({share:.1%})",
    )
    yield (
        "branches removed",
        "LLVM {by_llvm:,}, by default {by_default:,}, --cost none {by_none:,}".format(**counts),
    )
    for cost in (None, *COSTS):
        counts = sum(pool.map(partial(verdicts, cost), paths), Counter())
        both_ways, predicated = counts.pop("both_ways"), counts.pop("predicated")
        ran = f"{both_ways:,} of {predicated:,} predicated instructions ran both ways"
        found = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
        yield f"verdicts on {f'--cost {cost}' if cost else 'LLVM 22'}", f"{found}; {ran}"
    answers = list(pool.map(acceptance, paths))
    rejected = [name for _, names in answers for name in names]
    yield (
        "llc's verifier",
        f"accepts {sum(count for count, _ in answers):,} inputs, "
        f"rejects {len(rejected)} of our outputs",
    )
    yield from (("  rejected", name) for name in rejected[:10])
