"""One row of the opcode table."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

from isa import names
from isa.availability import needed_for, needed_for_operands
from isa.conditions import AL, suffix
from isa.cores import Feature
from isa.effects import Effects, Tracer, trace
from isa.fields import field_for
from isa.fields.field import Field
from isa.fields.field import Value as Value
from isa.operand_rules import OperandRules, Rule
from isa.processor import Processor
from isa.registers import LR, SP
from isa.terms.operators import VARIABLE, signed
from isa.terms.term import Term

Meaning = Callable[..., Any]


class Flow(Enum):
    """Where control goes when the instruction executes."""

    NEXT = "next"
    NO_CODE = "no code"  # debug values, unwind directives and the like
    BRANCH = "branch"
    ZERO_BRANCH = "cbz"
    TABLE = "jump table"
    JUMP = "jump"  # to the address in a register
    RETURN = "return"
    TAIL_CALL = "tail call"
    TRAP = "trap"
    CALL = "call"
    ASM = "inline asm"
    OPAQUE = "opaque"  # outside the table, or in it without a meaning

    __hash__ = object.__hash__  # Enum's own is Python code, and this is asked of every instruction


# For loops over every instruction, since Python 3.11 is slow to look up a member of an Enum.
NEXT, NO_CODE, BRANCH = Flow.NEXT, Flow.NO_CODE, Flow.BRANCH
CALL, OPAQUE, ZERO_BRANCH = Flow.CALL, Flow.OPAQUE, Flow.ZERO_BRANCH


class Guard(Enum):
    """Whether the architecture lets the instruction be conditional."""

    ALLOWED = "allowed"
    DEPRECATED = "deprecated"  # encodable, but no compiler should choose it
    IT_ONLY = "only in an IT block"  # NEON: deprecated there, and impossible in ARM mode
    FORBIDDEN = "forbidden"


class Mode(Enum):
    ARM = "arm"
    THUMB = "thumb"
    EITHER = "either"


EXITS = frozenset({Flow.JUMP, Flow.RETURN, Flow.TAIL_CALL, Flow.TRAP})
TERMINATORS = frozenset(EXITS - {Flow.TRAP} | {Flow.BRANCH, Flow.ZERO_BRANCH, Flow.TABLE})
# Their effects are whatever their implicit operands declare.
DECLARED = frozenset(EXITS | {Flow.CALL, Flow.ASM, Flow.OPAQUE})

# Thumb mnemonics that keystone would narrow to 16 bits, which changes how they set flags.
_HAVE_NARROW_FORMS = frozenset(
    "adc add and asr bic cmn cmp eor ldm ldr ldrb ldrh ldrsb ldrsh lsl lsr mov mvn orr rev rev16 "
    "revsh ror rsb sbc stm str strb strh sub sxtb sxth tst uxtb uxth".split()
)
_ONLY_WIDE = ("i8", "_PRE", "_POST", "RSBrr", "RSBrs", "ADCri", "SBCri")
_SIGNS = {"add": 1, "addw": 1, "sub": -1, "subw": -1}
_AS_WRITTEN = frozenset({"r", "r|stack", "imm", "arm_const", "t2_const"})  # names of fields
_ANYTHING = Effects(loads=True, stores=True)


@dataclass(eq=False)  # never changed, but a frozen one takes four times as long to make
class Row:
    """An opcode.

    `signature` names the fields that spell the explicit operands, in MIR order (`*` takes any
    operands). `syntax` is the assembly text, with `{n}` for the n-th field other than the
    predicate (`if`) and the optional flag definition (`set`).

    `meaning` is given a `Processor` and then each input field, decoded. It returns the value of
    the output field, or a sequence of values if there are several.
    """

    name: str
    signature: str
    syntax: str = ""
    meaning: Meaning | None = None
    flow: Flow = Flow.NEXT
    mode: Mode = Mode.EITHER
    size: int = 4
    guard: Guard = Guard.ALLOWED
    ordered: bool = False  # exclusive, acquiring or releasing, or otherwise never to be moved
    tied: tuple[tuple[int, int], ...] = ()  # (output, input) operands that must be one register
    rules: tuple[Rule, ...] = ()  # that concern several fields
    conditional_twin: str = ""  # the opcode that takes a predicate, if this one does not
    older: "Row | None" = None  # the same opcode, with the operands that earlier releases give it
    extension: Feature = Feature.NONE  # NEON or MVE, which share their mnemonics with VFP
    copyable: bool = True
    label_index: int | None = None  # of an operand that it defines as an assembler label
    yields_operand: bool = False  # a pseudo whose result is a constant or an address
    is_debug: bool = False
    is_label: bool = False  # it emits no bytes, but nothing may move across it
    is_eh_label: bool = False  # around an `invoke`, and at the head of its landing pad
    begins_lifetime: bool = False  # these two are of a frame object
    ends_lifetime: bool = False
    moves_value: bool = False  # whole, so that the emulator carries it out itself
    is_copy: bool = False
    is_phi: bool = False
    is_implicit_def: bool = False
    inserts: bool = False  # into its first input, where another move starts from nothing
    is_bundle: bool = False  # the heading of one, which sums up the operands of its members
    is_it: bool = False
    is_asm_goto: bool = False
    has_own_condition: bool = False  # in its encoding, so that it needs no IT block
    branches_if_nonzero: bool = False  # of those whose flow is `ZERO_BRANCH`
    begins_call: bool = False  # these two mark where a call's arguments are on the stack
    ends_call: bool = False
    pops_arguments: bool = False  # a tail call, by as many bytes as its second operand says
    returns_from_exception: bool = False
    is_non_secure: bool = False  # a jump, call or return to such code
    callee: str = ""  # of a call that has no operand for it
    stays_in_thumb: bool = False  # a jump that, unlike `bx`, ignores the lowest bit
    enters_its_table: bool = False  # as if that held branches, so that no entry is loaded
    divides: bool = False  # Cortex-M and Cortex-R may trap if that is by 0
    loads_by_label: bool = False  # `PICLDR`, and the pseudo whose memory operand it may lose
    masks_tail_of: int = 0  # for a `vctp`, the width of the elements that it counts
    has_lane_offsets: bool = False  # a gather or a scatter with one base
    is_computation: bool = False  # of another language, and so not in the table
    takes_any_address: bool = False  # even on a core that allows no unaligned access, as in IR

    # Its operands.

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        return tuple(field_for(word) for word in self.signature.split() if word != "*")

    @cached_property
    def spans(self) -> tuple[tuple[Field, slice], ...]:
        """Each field with the explicit operands that it covers."""
        spans = []
        start = 0
        for field in self.fields:
            end = start + len(field.kinds)
            spans.append((field, slice(start, None if field.is_list else end)))
            start = end
        return tuple(spans)

    @cached_property
    def operand_count(self) -> int | None:
        """How many explicit operands there are, or None where that varies."""
        if "*" in self.signature or any(field.is_list for field in self.fields):
            return None
        return sum(len(field.kinds) for field in self.fields)

    @cached_property
    def output_indices(self) -> tuple[int, ...]:
        return tuple(span.start for field, span in self.spans if field.is_output)

    @cached_property
    def _inexact(self) -> list[tuple[int, Callable[[str], str]]]:
        return [(span.start, field.meant) for field, span in self.spans if field.meant]

    @cached_property
    def has_inexact_operands(self) -> bool:
        return bool(self._inexact)

    def registers_meant(self, values: Sequence[Value]) -> dict[int, str]:
        """By index, for the operands that stand for other registers than they name."""
        return {at: meant(str(values[at])) for at, meant in self._inexact}

    def _index_of(self, name: str) -> int | None:
        return next((span.start for field, span in self.spans if field.name == name), None)

    @cached_property
    def predicate_index(self) -> int | None:
        return self._index_of("if")

    @cached_property
    def mask_index(self) -> int | None:
        """The index of MVE's predicate."""
        return self._index_of("mask")

    @cached_property
    def select_index(self) -> int | None:
        """Of the condition by which a conditional move chooses, until pseudos are expanded."""
        return self._index_of("select")

    @cached_property
    def address_span(self) -> slice | None:
        """The operands of its addressing mode, if it has one in brackets."""
        return next((span for field, span in self.spans if field.is_address), None)

    @cached_property
    def _offsets(self) -> dict[Hashable, int | None]:
        return {}

    def offset(self, values: Sequence[Value]) -> int | None:
        """Of its address from its base. None unless that is a constant, and is in brackets."""
        if not (span := self.address_span):
            return None
        if (key := tuple(values[span][1:])) not in self._offsets:
            decode = next(decode for decode, at in self._inputs if at == span.start)
            address = decode(Tracer(), values, span.start)
            is_constant = address.base.operator is VARIABLE
            self._offsets[key] = signed(address.offset) if is_constant else None
        return self._offsets[key]

    @cached_property
    def _special_index(self) -> int | None:
        return self._index_of("special")

    def special_register(self, values: Sequence[Value]) -> int | None:
        """Its number, if this is the M profile's `mrs` or `msr`."""
        at = self._special_index
        return None if at is None else int(values[at]) & 0xFF

    @cached_property
    def is_only_from_sp(self) -> bool:
        """Whether its address can have no other base."""
        return any(field.is_address and field.limits[:1] == ("sp",) for field in self.fields)

    @cached_property
    def counts_from_label(self) -> bool:
        """Whether it names a PIC label, whose address bears on its result."""
        return "label" in self.signature

    @cached_property
    def takes_predicate(self) -> bool:
        """Whether a compiler may make it conditional."""
        has_a_form = self.predicate_index is not None or bool(self.conditional_twin)
        return has_a_form and self.guard is Guard.ALLOWED and self.flow is not Flow.OPAQUE

    @cached_property
    def set_flags_index(self) -> int | None:
        return self._index_of("set")

    @cached_property
    def sets_flags_outside_it(self) -> bool:
        """16-bit Thumb arithmetic sets flags exactly when it is not in an IT block."""
        return self.size == 2 and self.set_flags_index is not None

    @cached_property
    def _operand_pattern(self) -> re.Pattern[str]:
        parts = [
            "".join(f"[{kinds}]" for kinds in field.kinds) + ("*" if field.is_list else "")
            for field in self.fields
        ]
        return re.compile("".join(parts) + (".*" if "*" in self.signature else ""))

    def accepts(self, kinds: str) -> bool:
        """Whether explicit operands of these kinds fit the signature."""
        return self._operand_pattern.fullmatch(kinds) is not None

    @cached_property
    def _operand_rules(self) -> OperandRules:
        in_thumb = "low" if self.size == 2 else "general"
        usual_class = in_thumb if self.mode is Mode.THUMB else "nopc"
        return OperandRules(self.spans, usual_class, self.tied, self.rules)

    def operand_problem(self, values: Sequence[Value]) -> str:
        """Why these operands have no encoding, worded to follow the opcode. Empty if they do."""
        return self._operand_rules.problem(values)

    def register_clash(self, values: Sequence[Value]) -> str:
        """The same, only for two operands whose being one register makes it unpredictable."""
        return self._operand_rules.clash(values)

    @cached_property
    def needs(self) -> Feature:
        """The features that a core needs to have this instruction."""
        mnemonic, data_type, _ = self._parts
        size = self.size if self.mode is Mode.THUMB else 0
        return self.extension or needed_for(self.name, mnemonic.partition("{")[0] + data_type, size)

    def needs_for(self, values: Sequence[Value]) -> Feature:
        return self.needs | needed_for_operands(self.name, values)

    # What it does.

    @cached_property
    def emits_code(self) -> bool:
        """Whether it takes a place in an IT block. The IT instruction itself takes none."""
        return bool(self.size) and self.flow is not NO_CODE

    @property
    def marks_call(self) -> bool:
        return self.begins_call or self.ends_call

    @property
    def marks_lifetime(self) -> bool:
        return self.begins_lifetime or self.ends_lifetime

    @property
    def has_meaning(self) -> bool:
        return self.meaning is not None

    @cached_property
    def operation(self) -> str:
        """Its mnemonic, or without one its name: the same in every encoding, such as `dmb`.

        Whatever else tells two ordered instructions or traps apart, they show to the world or
        access in memory.
        """
        return self._parts[0].partition("{")[0] or re.sub(r"^t2?", "", self.name)

    @cached_property
    def _inputs(self) -> list[tuple[Callable[..., Any], int]]:
        return [
            (field.decode, span.start)
            for field, span in self.spans
            if field.decode and not field.is_output
        ]

    def execute(self, cpu: Processor, values: Sequence[Value]) -> None:
        """Carry it out, as when its condition holds."""
        assert self.meaning
        results = self.meaning(cpu, *[decode(cpu, values, at) for decode, at in self._inputs])
        if len(outputs := self.output_indices) == 1:
            cpu.write(outputs[0], (results,) if isinstance(results, Term) else results)
        elif outputs:
            for at, result in zip(outputs, results, strict=True):
                cpu.write(at, (result,) if isinstance(result, Term) else result)

    @cached_property
    def _variants(self) -> list[tuple[Callable[..., Hashable], slice]]:
        return [(field.variant, span) for field, span in self.spans if field.variant]

    @cached_property
    def _traced(self) -> dict[Hashable, Effects]:
        return {}

    def effects(self, values: Sequence[Value], sets_flags: bool) -> Effects:
        """Traced once for each variant of its operands. `sets_flags` is as for a `Processor`."""
        key: Hashable = sets_flags
        for variant, span in self._variants:
            key = key, variant(*values[span])
        effects = self._traced.get(key)
        if effects is None:
            effects = self._traced[key] = self._trace(values, sets_flags)
        return effects

    def _standing_for(self, values: Sequence[Value]) -> list[Value]:
        """Only the values that decide the variant are used, so a trace holds for all of it."""
        traced: list[Value] = []
        for field, span in self.spans:
            example = field.example or [0] * len(field.kinds)
            traced += values[span] if values and field.variant else example
        return traced

    def _trace(self, values: Sequence[Value], sets_flags: bool) -> Effects:
        if not self.meaning:
            return _ANYTHING if self.flow is OPAQUE else Effects()
        traced = self._standing_for(values)
        return trace(lambda cpu: self.execute(cpu, traced), sets_flags=sets_flags)

    @cached_property
    def _usual_effects(self) -> Effects:
        return self._trace((), sets_flags=True)

    @cached_property
    def loads(self) -> bool:
        return self._usual_effects.loads

    @cached_property
    def stores(self) -> bool:
        return self._usual_effects.stores

    @cached_property
    def flags_written(self) -> int:
        """Always if there is no `set` field, and otherwise when it asks. See also `effects`."""
        return self._usual_effects.flags_written

    @cached_property
    def also_reads(self) -> int:
        """The units that it reads without an explicit operand. A callee reads `sp`."""
        return self._usual_effects.reads | (SP if self.flow is CALL else 0)

    @cached_property
    def also_writes(self) -> int:
        return self._usual_effects.writes | (LR if self.flow is CALL else 0)

    @cached_property
    def access_size(self) -> int:
        """In bytes, of a plain load or store of one or two scalar registers. Otherwise 0."""
        is_plain = self.operation.startswith(("ldr", "str", "vldr", "vstr")) and not self.ordered
        if not is_plain or self.flow is not NEXT:
            return 0
        tracer = Tracer()
        self.execute(tracer, self._standing_for(()))
        return tracer.byte_count

    @cached_property
    def sign(self) -> int:
        """1 if it adds its two inputs as they are written, and -1 if it subtracts. Otherwise 0."""
        inputs = {field.name for field in self.fields if field.decode and not field.is_output}
        return _SIGNS.get(self.operation, 0) if inputs <= _AS_WRITTEN else 0

    @cached_property
    def is_exclusive(self) -> bool:
        """Whether it sets or clears the monitor."""
        return self.operation.startswith(("ldrex", "strex", "ldaex", "stlex", "clrex"))

    # What is known even of an opcode outside the table.

    @cached_property
    def is_vector(self) -> bool:
        """Or floating-point."""
        return bool(names.VECTOR.match(self.name))

    @cached_property
    def is_island_entry(self) -> bool:
        """A constant or a jump table, where it has been placed among the code."""
        return bool(names.ISLAND_ENTRY.match(self.name))

    @cached_property
    def size_in_an_object(self) -> int | None:
        """Where `size` is that of its text. For a jump table, it is that of each entry."""
        return names.size_in_an_object(self.name) if self.emits_code or self.is_it else 0

    @cached_property
    def reach(self) -> names.Reach | None:
        """To the block or the literal that it names, where that is short enough to matter."""
        return names.REACH_OF_BRANCHES.get(self.name) or names.REACH_OF_LITERALS.get(self.name)

    @cached_property
    def is_never_in_it(self) -> bool:
        return bool(names.NEVER_IN_IT.match(self.name))

    @cached_property
    def is_deprecated_in_it(self) -> bool:
        return self.mode is not Mode.THUMB or self.size != 2 or self.name in names.DEPRECATED_IN_IT

    # Its text.

    @cached_property
    def _shown(self) -> tuple[tuple[Field, slice], ...]:
        return tuple(pair for pair in self.spans if pair[0].decode)

    @cached_property
    def _parts(self) -> tuple[str, str, str]:
        head, _, operands = self.syntax.partition(" ")
        mnemonic, dot, data_type = head.partition(".")
        return mnemonic, dot + data_type, operands

    def shown(self, values: Sequence[Value]) -> str:
        """The text of a row that `is_computation`."""
        text = self.name.partition("; ")[0]
        return re.sub(r"\{(\d+)\}", lambda at: "".join(map(str, values[int(at[1]) :][:1])), text)

    def text(
        self,
        values: Sequence[Value],
        condition: int = AL,
        *,
        sets_flags: bool = False,
        for_assembler: bool = False,
    ) -> str:
        """Assembly text for explicit operand values. An absent register is the empty string."""
        mnemonic, data_type, operands = self._parts
        # keystone takes `.w` only where the manual lists a narrow form with such operands.
        is_wide = for_assembler and self.mode is Mode.THUMB and self.size == 4
        if is_wide and mnemonic in _HAVE_NARROW_FORMS and not self.name.endswith(_ONLY_WIDE):
            data_type = ".w"
        s = "s" if sets_flags and self.set_flags_index is not None else ""
        shown = [field.show(*values[span]) for field, span in self._shown]
        return f"{mnemonic}{s}{suffix(condition)}{data_type} {operands}".format(*shown).rstrip()
