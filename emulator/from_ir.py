"""Does machine code do what a function of LLVM IR says?

Only selection's own output can be proved to. Any other code can be run against the IR.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING

from backend.ir.model import Body, UnsupportedError
from backend.ir.reader import Reader
from backend.mir.ir_function import IrFunction
from backend.mir.model import Function
from emulator import budget
from emulator.code.ir.builder import Choices, Purpose
from emulator.code.ir.convention import as_shown_by
from emulator.code.ir.frames import programs_of
from emulator.code.ir.long_calls import with_direct_library_calls
from emulator.code.ir.translation import Translation, translate
from emulator.code.program import Program
from emulator.encode.encoder import AssemblerMissingError
from emulator.encode.listing import described
from emulator.hints.selection import Correspondence, choices_in
from emulator.kernel.failures import Failure
from emulator.kernel.selection.product import SelectionProduct
from emulator.run.inputs import Inputs
from emulator.surroundings import excuses_for, gaps_in_interworking
from emulator.verdict import Coverage, Judgement, Settings, proved, unknown

if TYPE_CHECKING:
    from emulator.explain.from_ir import IrRunner
    from emulator.run.ir.latitude import Latitude

_MOST_RUNS = 400


class FromIr:
    """One function of IR. Its methods raise `UnsupportedError` only where they say so."""

    def __init__(self, source: IrFunction, settings: Settings, share: float = 1) -> None:
        """`share` is of the effort, for a search."""
        self.source, self.settings, self._share = source, settings, share
        self._reader = Reader(source.definition)

    @cached_property
    def _body(self) -> Body:
        return self._reader.body()

    def _translated(self, code: Function, choices: Choices, purpose: Purpose) -> Translation:
        target = as_shown_by(code, self.source.target)
        return translate(self._reader, self._body, target, choices, purpose, is_thumb=code.is_thumb)

    def _sides(
        self, selected: Function, purpose: Purpose, *, meets: bool = True
    ) -> tuple[Program, Program, Correspondence]:
        selected = with_direct_library_calls(selected)
        translation = self._translated(selected, choices_in(selected, self._body), purpose)
        steps = sum(len(each.instructions) for each in translation.blocks)
        allowance = budget.PROOF_FROM_IR + budget.PROOF_FOR_A_STEP_OF_IR * steps
        effort = self.settings.effort * (1 if meets else self._share)
        hints = Correspondence(
            int(allowance * effort),
            is_thorough=purpose is Purpose.PROOF,
            unrolling=0 if meets else ceil(budget.MODELS_FROM_IR * effort),
        )
        crosses = meets and purpose is Purpose.PROOF
        return *programs_of(translation, selected, lets_volatile_be_crossed=crosses), hints

    def proof(self, selected: Function) -> Judgement:
        """Either `proved` or `unknown`."""
        if gap := next(gaps_in_interworking(self.source, selected), None):
            return replace(unknown(gap), is_of_selection=True)
        failures: list[tuple[SelectionProduct, Failure]] = []
        try:
            for purpose in (Purpose.PLAIN_PROOF, Purpose.PROOF):
                product = SelectionProduct(*self._sides(selected, purpose))
                if failure := next(product.failures(), None):
                    failures.append((product, failure))
                elif product.proof:
                    return proved(product.proof)
            reason, obstacle = _failure_text(*failures[0]), failures[0][1].obstacle
        except UnsupportedError as error:
            reason, obstacle = f"we have no meaning for {error}", None
        except RecursionError:
            reason, obstacle = "its formulas nest too deep", None
        return replace(unknown(reason), obstacle=obstacle, is_of_selection=True)

    def _models(self, selected: Function) -> Iterator[Inputs]:
        from emulator.explain.ir_models import Unrolling

        try:
            yield from Unrolling(*self._sides(selected, Purpose.PROOF, meets=False)).inputs()
        except (UnsupportedError, RecursionError):
            return

    def runs(
        self, code: Function, latitude: "Latitude", outlined: Mapping[str, Function] | None = None
    ) -> "IrRunner":
        """Raises `UnsupportedError`."""
        from emulator.explain.from_ir import IrRunner
        from emulator.run.ir.latitude import choices_for, require_comparable

        if code.has_virtual_registers and not code.frame.is_laid_out:
            code.frame = replace(code.frame, awaits_prologue=True)  # whatever its marks say
        translation = self._translated(code, choices_for(code, latitude), Purpose.RUN)
        is_from_c, homes = self.source.is_from_c, self.source.homes
        runs = IrRunner(translation, code, latitude, outlined, is_from_c=is_from_c, homes=homes)
        require_comparable(translation, runs.program, latitude)
        return runs

    def search(
        self,
        code: Function,
        latitude: "Latitude",
        outlined: Mapping[str, Function] | None = None,
        *,
        work: int = budget.SEARCH_FROM_IR,
        most_runs: int = _MOST_RUNS,
        asks_the_solver: bool = False,
    ) -> Judgement:
        """Either `miscompiled`, or `unknown` with what was run and what could not be."""
        settings = self.settings
        try:
            runs = self.runs(code, latitude, outlined)
            found = runs.search(
                settings.seed,
                max(most_runs, settings.runs),
                work * settings.effort * self._share + 400 * settings.runs,
            )
            if not found and asks_the_solver:
                models = list(self._models(code))
                found = runs.search(settings.seed, len(models), runs.work + work, models)
        except UnsupportedError as error:
            return _not_run(f"we have no meaning for {error}")
        except AssemblerMissingError as error:
            return _not_run(str(error))
        if found and (excuse := next(excuses_for(code), "")):
            return _not_run(excuse)
        obstacles = [] if runs.count else runs.obstacles.most_common(1)
        coverage = Coverage(runs=runs.count, not_run=[f"on most inputs {e}" for e, _ in obstacles])
        found = runs.shrunk(found) if found and settings.shrinks else found
        return replace(runs.wrong_code(found) if found else unknown(""), coverage=coverage)


def _not_run(why: str) -> Judgement:
    return replace(unknown(""), coverage=Coverage(not_run=[why]))


def _failure_text(product: SelectionProduct, failure: Failure) -> str:
    (before, after), (position, other) = product.programs, failure.positions
    made = product.translation.line_of(before.instructions[position])
    line = made.text.partition(", !")[0] if made else "its start"
    line = line if len(line) < 70 else line[:66] + " ..."
    return f"no proof: at '{line}' and {described(after, other)}, {failure.trouble}"
