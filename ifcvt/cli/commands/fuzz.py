import json
import math
import time
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from random import Random

from backend.errors import InputError
from backend.pipeline import Pipeline
from ifcvt.cli.commands.common import functions_of, options_of
from ifcvt.cli.progress import Progress
from ifcvt.compilers.gcc import find_gcc
from ifcvt.compilers.pipelines import pipeline_for
from ifcvt.compilers.toolchain import clang_of
from ifcvt.driver.executor import executor_for
from ifcvt.driver.results import FAILED, OK
from ifcvt.fuzz import batches, from_c, from_ir, with_gcc
from ifcvt.fuzz.aims import ALL_PASSES, aim_at
from ifcvt.fuzz.c.sources import GENERATED, sources_named
from ifcvt.fuzz.campaign import Campaign, KnownFinding, locked
from ifcvt.fuzz.causes import WHOLE_BACKEND
from ifcvt.fuzz.ir import sources as ir_sources
from ifcvt.fuzz.recipe import BatchOutcome, Known, Recipe
from ifcvt.inputs.llvm_passes import IF_CONVERTER, is_early, require_stage
from ifcvt.inputs.unread import size_of
from ifcvt.reports import text

_DEFAULT_SECONDS = 60
_MOST_EMPTY_BATCHES = 30
_LARGEST_TO_MUTATE = 40_000  # characters
# With these faults, the pass that they are in is the one to try.
_PASS_OF_FAULT = {"exit-without-phi": "unify-exits", "stale-frontier": "remove-dead-blocks"}
_NOT_IN_A_PASS = ("phi-in-order", "shared-recurrence")
# The options that decide which functions a campaign tries.
_WAY = "seed triple cpu restrict_it cost disable mutate function from_c".split()
_WAY += ["from_ir", "compiler_arguments"]


def _pipelines(arguments: Namespace) -> tuple[Pipeline, ...]:
    if arguments.fault in _NOT_IN_A_PASS:
        raise InputError(
            f"the fault {arguments.fault} is in an analysis, and changes no code: try 'ifcvt test'"
        )
    passes = arguments.passes or _PASS_OF_FAULT.get(arguments.fault, "if-converter")
    costs = ["speed", "size", "none"] if "if-converter" in passes else ["auto"]
    return tuple(
        pipeline_for(
            [passes], cost, arguments.disable, arguments.fault, verify_each=arguments.verify_each
        )
        for cost in ([arguments.cost] if arguments.cost else costs)
    )


def _stage(arguments: Namespace) -> str:
    if arguments.stage and arguments.all_passes:
        raise InputError("give either --stage or --all-passes")
    if not arguments.gcc:
        require_stage(arguments.stage)
    if is_early(arguments.stage or "") and not (arguments.from_c or arguments.gcc):
        raise InputError(f"{arguments.stage} runs before register allocation: give --from-c")
    is_whole = arguments.all_passes or arguments.from_c
    return str(arguments.stage or (ALL_PASSES if is_whole else IF_CONVERTER))


def _recipe_for_ir(arguments: Namespace, recipe: Recipe) -> Recipe:
    options = options_of(arguments)
    others = (options.gcc, options.stage, arguments.all_passes, arguments.from_c, arguments.mutate)
    if any(others) or options.wants_own_passes or not (llc := options.find_llc()):
        raise InputError(
            "--from-ir fuzzes a whole backend: give --llc, and no other source or pass"
        )
    named = arguments.from_ir if isinstance(arguments.from_ir, str) else GENERATED
    sources = ir_sources.sources_named(named, llc.release)
    return replace(recipe, llc=replace(llc, stage=WHOLE_BACKEND), ir_sources=sources)


def _recipe(arguments: Namespace) -> Recipe:
    options, stage = options_of(arguments), _stage(arguments)
    if not options.target.is_arm:
        raise InputError(f"the target is {options.triple}, not 32-bit ARM")
    recipe = Recipe(
        options.seed,
        options.target,
        flags=tuple(options.flags),
        seconds=options.timeout or Recipe.seconds,
        reduces_c_for=arguments.reduce_seconds,
    )
    if arguments.from_ir:
        return _recipe_for_ir(arguments, recipe)
    named = arguments.from_c if isinstance(arguments.from_c, str) else GENERATED
    if options.gcc:
        if options.llc or options.stage or arguments.mutate or options.wants_own_passes:
            raise InputError("--gcc fuzzes on C, and with no other compiler or pass")
        return replace(recipe, gcc=find_gcc(options.gcc), c_sources=sources_named(named))
    if llc := options.find_llc():
        llc = replace(llc if options.timeout else llc.impatient(), stage=stage, most_crashes=2)
    elif stage != IF_CONVERTER or options.stage or options.flags:
        raise InputError(
            "--from-c, LLVM's passes and arguments after -- need a compiler: give --llc"
        )
    if arguments.mutate and (arguments.from_c or stage == ALL_PASSES):
        raise InputError("--mutate takes the input of one pass: name it with --stage")
    originals = list(functions_of(arguments, arguments.mutate)) if arguments.mutate else []
    originals = [each for each in originals if size_of(each) <= _LARGEST_TO_MUTATE] or originals
    is_from_c = arguments.from_c or (aim_at(stage).needs and not originals)
    if llc and is_from_c:
        clang_of(llc.release, "")
    return replace(
        recipe,
        llc=llc,
        pipelines=_pipelines(arguments),
        originals=tuple(originals),
        c_sources=sources_named(named) if is_from_c else (),
    )


def _subject(arguments: Namespace, recipe: Recipe) -> str:
    if recipe.llc:
        return f"{recipe.llc.release} {recipe.llc.stage}"
    if recipe.gcc:
        return str(recipe.gcc)
    return f"ifcvt {','.join(recipe.pipelines[0].passes)} {arguments.fault or ''}".strip()


def _run_batch(recipe: Recipe, task: tuple[int, Known]) -> BatchOutcome:
    random, known = Random(f"{recipe.seed}/{task[0]}"), task[1]
    if recipe.gcc:
        return with_gcc.run_batch(recipe, recipe.gcc, random, known)
    if recipe.llc and recipe.ir_sources:
        return from_ir.run_batch(recipe, recipe.llc, random, known)
    if recipe.llc and recipe.c_sources:
        return from_c.run_batch(recipe, recipe.llc, random, known)
    return batches.run_batch(recipe, random, known)


def _announce(entry: KnownFinding, campaign: Campaign, *, as_json: bool) -> None:
    folder = str(campaign.folder / entry.folder)
    if as_json:
        print(json.dumps({"finding": folder, "cause": str(entry.cause)}), flush=True)
    else:
        text.show([[(folder, "bold red"), (f": {entry.cause}", "")]])


def _status(campaign: Campaign, rate: float) -> str:
    counts, shapes = campaign.tally.counts, campaign.tally.shapes
    counted, word = ("agreed", "agree") if counts["agreed"] else ("converted", "changed")
    share = counts[counted] / max(1, counts["functions"])
    return (
        f"{counts['functions']:,} functions ({rate:,.0f}/s), {share:.0%} {word}, "
        + (f"{len(shapes)} shapes, " if shapes else "")
        + f"{counts['unknown']:,} unknown, {len(campaign.entries)} findings"
    )


def main(arguments: Namespace) -> int:
    recipe, folder = _recipe(arguments), Path(arguments.out)
    way = " ".join(f"{name}={value}" for name in _WAY if (value := getattr(arguments, name)))
    with locked(folder):
        campaign = Campaign(folder, _subject(arguments, recipe), way, recipe.gallery)
        return _hunt(arguments, recipe, campaign)


def _hunt(arguments: Namespace, recipe: Recipe, campaign: Campaign) -> int:
    seconds = arguments.seconds
    if seconds is None and not arguments.functions:
        seconds = _DEFAULT_SECONDS
    began = time.monotonic()
    until = None if seconds is None else began + seconds
    work = partial(
        _run_batch,
        replace(recipe, ends_at=time.time() + (math.inf if seconds is None else seconds)),
    )
    first, earlier = campaign.tally.batches, campaign.tally.counts["functions"]
    rate = 0.0

    tasks = ((number, campaign.known) for number in count(first))
    try:
        with (
            executor_for(arguments.jobs, arguments.scheduler) as executor,
            Progress(seconds) as progress,
            suppress(TimeoutError),
        ):
            for _, report in executor.map(work, tasks, ahead=2, until=until):
                if entry := campaign.record(report or BatchOutcome(Counter(batches_lost=1))):
                    progress.clear()
                    _announce(entry, campaign, as_json=arguments.json)
                elapsed = time.monotonic() - began
                rate = (campaign.tally.counts["functions"] - earlier) / elapsed
                progress.update(elapsed, _status(campaign, rate))
                judged = campaign.tally.counts["functions"] - earlier
                is_hopeless = not judged and campaign.tally.batches - first >= _MOST_EMPTY_BATCHES
                if is_hopeless or judged >= (arguments.functions or math.inf):
                    break
    finally:
        done = campaign.tally
        totals = {"functions": 0, "converted": 0, **done.counts, "findings": len(campaign.entries)}
        totals |= {"batches": done.batches, "per_second": round(rate)}
        print(
            json.dumps({**totals, "shapes": done.shapes})
            if arguments.json
            else _status(campaign, rate)
        )
    if not campaign.entries and campaign.tally.counts["functions"] == earlier:
        raise InputError("no function was judged: each batch was rejected, died or timed out")
    return FAILED if campaign.entries else OK
