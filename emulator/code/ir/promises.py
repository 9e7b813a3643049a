"""What attributes and metadata promise of a value that comes from outside the function."""

from collections.abc import Sequence
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from backend.ir import model as ir
from backend.ir.types import Type
from emulator.code.ir import floats
from emulator.code.ir.builder import Builder, Scalar
from emulator.code.ir.operators import Operator
from isa.processor import Processor
from isa.terms.integer import Integer
from isa.terms.operators import WORD
from isa.terms.term import Term

_ORDINARY = 0b01_0000_1000  # the classes of `llvm.is.fpclass` that are neither zero nor special


class Promises(NamedTuple):
    bounds: tuple[int, ...] = ()  # of ranges, which may wrap round, in one of which it lies
    alignment: int = 1
    is_special: bool = True  # whether a float may be anything but an ordinary number
    is_noundef: bool = False  # so that to break one is undefined, and does not just give poison

    @staticmethod
    def of_parameter(parameter: ir.Parameter) -> "Promises":
        attributes = parameter.attributes
        bounds = attributes["range"].split(",") if "range" in attributes else []
        if "nonnull" in attributes or "dereferenceable" in attributes:
            bounds = ["1", "0"]
        return Promises(
            _numbers(bounds, parameter.type),
            int(attributes.get("align") or 1),
            "nofpclass" not in attributes,
            "noundef" in attributes,
        )

    @staticmethod
    def of_load(builder: Builder, load: ir.Instruction) -> "Promises":
        if not load.metadata:
            return Promises()
        nodes, attached = builder.reader.definition.module.metadata, load.metadata
        bounds = nodes.get(attached.get("range", ""), ["1", "0"] if "nonnull" in attached else [])
        alignment = _numbers(nodes.get(attached.get("align", ""), ["1"]), load.type)
        return Promises(
            _numbers(bounds, load.type),
            max((1, *alignment)),
            "nofpclass" not in attached,
            "noundef" in attached,
        )

    def mask(self, type_: Type) -> int:
        """The bits of one word that may be set, or else the program is undefined; 0 for any."""
        return self._ones() if self.is_noundef and 0 < type_.width <= 32 else 0

    def _ones(self) -> int:
        if self.alignment > 1:
            return -self.alignment & WORD
        lows, highs = self.bounds[::2], self.bounds[1::2]
        if not lows or any(map(int.__ge__, lows, highs)):
            return 0
        return (1 << (max(highs) - 1).bit_length()) - 1

    def kept_by(self, builder: Builder, scalars: list[Scalar]) -> list[Scalar]:
        """The same scalars. A proof is told only which bits are clear, as the backend is."""
        if self[:3] == Promises()[:3]:
            return scalars
        if builder.is_for_a_run:
            return [builder.apply(_keeping(self, each.width), each)[0] for each in scalars]
        if self.is_noundef or len(scalars) > 1 or scalars[0].width > 32 or not self._ones():
            return scalars
        return builder.apply(_within(self._ones(), scalars[0].width), *scalars)


def _numbers(items: Sequence[str], type_: Type) -> tuple[int, ...]:
    words = (each.split()[-1] for each in items)
    width = type_.element.width
    return tuple(
        [
            {"true": 1, "false": 0}.get(e) or int(e.replace("false", "0")) % (1 << width)
            for e in words
        ]
    )


@cache
def _within(ones: int, width: int) -> Operator:
    return Operator(
        f"within {ones:#x} i{width}",
        (width,),
        lambda _cpu, value: value,
        lambda _cpu, value: (value.word & ~ones).is_zero().negated(),
        is_poison_used=ones.bit_count() < 32 and ones & 1 == 1,
    )


@cache
def _keeping(promises: Promises, width: int) -> Operator:
    def is_kept(cpu: Processor, value: Integer) -> Term:
        pairs = zip(promises.bounds[::2], promises.bounds[1::2], strict=True)
        tests = [(value - value.like(low)).below(value.like(high - low)) for low, high in pairs]
        holds = (
            reduce(or_, tests or [cpu.terms.one]) & (value.word & promises.alignment - 1).is_zero()
        )
        if not promises.is_special:
            is_ordinary = floats.class_test(_ORDINARY).compute(cpu, value)
            assert isinstance(is_ordinary, Integer)
            holds &= is_ordinary.word
        return holds

    return Operator(f"keep {promises} i{width}", (width,), lambda _cpu, e: e, is_defined=is_kept)
