"""Carry out a step by its shape, to the same effect as its meaning would have."""

from collections.abc import Callable

from emulator.kernel.processor import SP_UNIT, SymbolicProcessor, is_below
from emulator.kernel.shapes import FRAME_OBJECT, Shape, Shortcut, shortcut_for
from isa.terms.operators import CHOOSE
from isa.terms.term import Term

# Results, by their shape and inputs. Both sides share them.
Computed = dict[tuple[object, ...], list[Term]]


class Shortcuts:
    def __init__(
        self, cpu: SymbolicProcessor, is_silent: Callable[[int], bool], computed: Computed
    ) -> None:
        self.cpu, self.terms, self._is_silent = cpu, cpu.terms, is_silent
        self._steps, self._instructions = cpu.program.steps, cpu.program.instructions
        self._known: dict[int, Shortcut | None] = {}  # by position
        self._computed = computed

    def take(self, position: int, is_logged: bool) -> bool:
        """For a step whose condition holds. False if its meaning has to run after all."""
        cpu = self.cpu
        try:
            shortcut = self._known[position]
        except KeyError:
            key = self._steps[position], cpu.sets_flags, cpu.is_big_endian
            shortcut = shortcut_for(key) if self._is_silent(position) else None
            self._known[position] = shortcut
        state = cpu.state
        if shortcut is None or state.undefined & shortcut.units:
            return False
        shape, inputs, outputs, _, frame_operand = shortcut
        values, words = state.values, [self.terms.zero]
        for each in inputs:
            if (word := values.get(each)) is None:
                if each != FRAME_OBJECT or frame_operand is None:
                    return False
                word = cpu.address_at(self._steps[position], frame_operand)
            words.append(word)
        if shape.sums is None:
            if (results := self._computed.get(computed := (shape, *words))) is None:
                if (results := self._compute(position, outputs)) is None:
                    return False
                self._computed[computed] = results
        else:
            accesses = shape.loads or shape.stores
            if accesses and (is_logged or not self._access(position, shape, words)):
                return False
            offset = self.terms.offset
            results = [offset(words[at], by) if by else words[at] for at, by in shape.sums]
        for location, word in zip(outputs, results, strict=True):
            values[location] = cpu.path.facts.resolve(word) if word.operator is CHOOSE else word
        if is_logged and results:
            state.computed += ((results[0], position),)
        return True

    def _compute(self, position: int, outputs: tuple[int, ...]) -> list[Term] | None:
        """None if on these inputs it writes less, as a shift by zero leaves the carry alone."""
        cpu, step = self.cpu, self._steps[position]
        cpu.begin(step, self._instructions[position], self.terms.one, is_seen=False)
        step.op.row.execute(cpu, step.op.values)
        if tuple([location for location, _ in cpu.writes]) != outputs:
            return None
        return [word for _, word in cpu.writes if word is not None]

    def _access(self, position: int, shape: Shape, words: list[Term]) -> bool:
        """`words` gains what is loaded. False for a slot that holds nothing."""
        cpu, offset = self.cpu, self.terms.offset
        values = cpu.state.values
        if len(shape.loads) + len(shape.stores) == 1:
            at, by, size, *stored = (shape.loads or shape.stores)[0]
            address = offset(words[at], by) if by else words[at]
            # Only a private word can have a value already.
            if size == 4 and address in values and not is_below(address, values[SP_UNIT]):
                if stored:
                    word = words[stored[0]]
                    values[address] = (
                        cpu.path.facts.resolve(word) if word.operator is CHOOSE else word
                    )
                else:
                    words.append(values[address])
                return True
        cpu.begin(
            self._steps[position], self._instructions[position], self.terms.one, is_seen=False
        )
        for at, by, size in shape.loads:
            words.append(cpu.load(words[at] + by, size))
            if cpu.is_undefined(words[-1]):
                return False
        for at, by, size, number in shape.stores:
            cpu.store(words[at] + by, size, words[number])
        cpu.commit()
        return True
