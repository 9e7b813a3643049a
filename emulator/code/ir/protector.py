"""The stack protector. IR says where the guard is kept, and may leave the check to selection."""

from backend.ir import model as ir
from backend.ir.types import POINTER
from emulator.code.ir import accesses, operators
from emulator.code.ir.builder import Builder, Scalar

FAILURE = ir.Value(POINTER, "@__stack_chk_fail")
GUARD = "@__stack_chk_guard"


def unchecked_slot(body: ir.Body) -> ir.Value | None:
    """Where the guard is kept, if each exit is still to get its check."""
    calls = [each for each in body.instructions() if each.signature]
    if any(each.callee == FAILURE.name for each in calls):
        return None
    return next((e.operands[1] for e in calls if e.callee == "@llvm.stackprotector"), None)


def load_guard(builder: Builder) -> list[Scalar]:
    if builder.is_for_a_run:
        return [Scalar.of(0)]  # nothing but its own copy is compared with it
    memory = f"(dereferenceable invariant load (s32) from {GUARD}, align 4)"
    address = builder.scalar(ir.Value(POINTER, GUARD))
    return builder.perform(accesses.loading(32, 0), [address], memory)


def is_overwritten(builder: Builder, slot: ir.Value) -> Scalar:
    guard = load_guard(builder)
    kept = accesses.load_at(builder, slot, 0, 4, 4, is_volatile=True)
    return builder.apply(operators.comparison(frozenset({"ne"})), *guard, kept)[0]
