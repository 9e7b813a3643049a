"""Rows for the operations of other languages, such as LLVM IR and GCC's RTL.

They are no instructions and have no bytes. A proof takes their meanings as it takes any row's, and
a run evaluates them.
"""

from collections.abc import Callable, Sequence
from functools import partial

from isa.processor import Processor
from isa.row import Row
from isa.terms.term import Term
from isa.words import Words

# It is given the processor and then the words of each input. It gives the words of each output.
Computation = Callable[..., Sequence[Words]]


def computation(
    name: str,
    outputs: Sequence[int],
    inputs: Sequence[int],
    compute: Computation,
    *,
    ordered: bool = False,
    takes_any_address: bool = True,
) -> Row:
    """`outputs` and `inputs` say how many words each operand has, and the outputs come first.

    An output is a register, physical or virtual. An input of one word may also be an immediate, or
    whatever has an address. Steps are compared by `name`, so it must tell the meaning from every
    other, and from every opcode. Make each row once, since what is known of a row is kept with it.
    The name is also its text, up to any `; `, and there `{0}` stands for the first operand.
    """

    def meaning(cpu: Processor, *operands: Sequence[Term]) -> Sequence[Words] | Words:
        results = compute(cpu, *operands)
        return results[0] if len(outputs) == 1 else results

    fields = [*(f"words{count}=" for count in outputs), *(f"words{count}" for count in inputs)]
    row = partial(Row, size=0, is_computation=True, takes_any_address=takes_any_address)
    return row(name, " ".join(fields), "", meaning, ordered=ordered)
