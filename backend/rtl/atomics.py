"""Atomic operations, as the loops of exclusive accesses and the barriers that ARM has for them."""

from collections.abc import Sequence
from typing import NamedTuple

from backend.binary.image import GapError
from backend.rtl.assignments import mapped
from backend.rtl.emitter import Emitter
from backend.rtl.modes import is_flags, names_of, scratch_of
from backend.rtl.syntax import Rtx, assignment, number
from isa.conditions import NE
from isa.cores import Feature

_SIZES = {"QI": "b", "HI": "h", "SI": "", "DI": "d"}
_RELAXED, _CONSUME, _ACQUIRE, _RELEASE = range(4)
_OF_SYNC = 1 << 15  # marks the orders of the `__sync` builtins
_EXCLUSIVE_LOADS = {"VUNSPEC_LL": "ldrex", "VUNSPEC_LAX": "ldaex"}
_EXCLUSIVE_STORES = {"VUNSPEC_SC": "strex", "VUNSPEC_SLX": "stlex"}
_SINGLE = {"VUNSPEC_LDA": "lda", "VUNSPEC_LDR": "", "VUNSPEC_STL": "stl", "VUNSPEC_STR": ""}
_UPDATES = ("VUNSPEC_ATOMIC_OP", "VUNSPEC_ATOMIC_XCHG")


class _Order(NamedTuple):
    load: str
    store: str
    has_barrier_before: bool
    has_barrier_after: bool


def _in_words(rtx: Rtx) -> Rtx:
    """A narrow value is worked on in its whole register."""
    return mapped(rtx._replace(mode="SI") if rtx.mode in ("QI", "HI") else rtx, _in_words)


class Atomics:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter

    def _order(self, model: Rtx) -> _Order:
        is_of_sync, order = divmod(model.operands[0], _OF_SYNC)
        acquires, releases = order not in (_RELAXED, _RELEASE), order >= _RELEASE
        if Feature.ACQUIRE in self._emitter.context.namer.image.lacking:
            return _Order("ldrex", "strex", releases, acquires)
        loads_so = acquires and order != _CONSUME and not is_of_sync
        needs_barrier = acquires and bool(is_of_sync or not (loads_so or releases))
        load, store = "ldaex" if loads_so else "ldrex", "stlex" if releases else "strex"
        return _Order(load, store, False, needs_barrier)

    def _access(self, mnemonic: str, mem: Rtx, *operands: Rtx) -> None:
        if mem.operands[0].code != "reg" or mem.mode not in _SIZES:
            raise GapError("we do not know this form of an atomic access")
        names = ", ".join(name for each in operands for name in names_of(each))
        base = names_of(mem.operands[0])[0]
        self._emitter.instruction(f"{mnemonic}{_SIZES[mem.mode]} {names}, [{base}]")

    def _barrier(self, is_needed: bool) -> None:
        if is_needed:
            self._emitter.barrier()

    def _unless_equal(self, left: Rtx, right: Rtx, label: object | None) -> None:
        if left.mode == "DI":
            raise GapError("we do not know a compare-and-swap of 64 bits")
        self._emitter.test(Rtx("ne", "", (_in_words(left), _in_words(right))))
        if label:
            self._emitter.branch(label, NE)

    def _update(self, sets: Sequence[Rtx], scratch: Sequence[Rtx]) -> None:
        mem, unspec = sets[-1].operands
        value, *others, model = unspec.operands[0]
        order, again = self._order(model), object()
        result, returned = sets[0].operands if sets[1:] else (scratch[0], value)
        if others:  # it returns the new value, and only there does it name the operation
            value = returned
        old = new = result._replace(mode=mem.mode)
        self._barrier(order.has_barrier_before)
        self._emitter.blocks.place(again)
        self._access(order.load, mem, old)

        def with_old(rtx: Rtx) -> Rtx:
            return old if rtx.code == "mem" else mapped(rtx, with_old)

        if value.code == "reg":
            new = value
        else:
            new = scratch[0]._replace(mode=mem.mode) if returned.code == "mem" else old
            self._emitter.assign(_in_words(assignment(new, with_old(value))))
        self._access(order.store, mem, scratch[-1], new)
        self._unless_equal(scratch[-1], number(0), again)
        self._barrier(order.has_barrier_after)

    def _compare_and_swap(self, sets: Sequence[Rtx], status: Rtx) -> None:
        """It leaves in the flags whether it has stored."""
        (result, mem), unspec = sets[1].operands, sets[2].operands[1]
        expected, new, is_weak, on_success, on_failure = unspec.operands[0]
        mem = mem.operands[0] if mem.code == "zero_extend" else mem
        order, again, failed = self._order(on_success), object(), object()
        self._barrier(order.has_barrier_before)
        self._emitter.blocks.place(again)
        self._access(order.load, mem, result)
        self._unless_equal(result, expected, failed)
        self._access(order.store, mem, status, new)
        self._unless_equal(status, number(0), None if is_weak.operands[0] else again)
        is_relaxed = on_failure.operands[0] == _RELAXED
        self._barrier(order.has_barrier_after and is_relaxed)
        self._emitter.blocks.place(failed)
        self._barrier(order.has_barrier_after and not is_relaxed)

    def _single(self, destination: Rtx, unspec: Rtx) -> None:
        (value, *model), mnemonic = unspec.operands[0], _SINGLE[unspec.operands[-1]]
        order = self._order(model[0]) if model and mnemonic else None
        is_store = destination.code == "mem"
        if order and (order.store == "strex" if is_store else order.load == "ldrex"):
            mnemonic = ""
        if not mnemonic:
            self._emitter.assign(assignment(destination, value))
        else:
            self._access(mnemonic, *((destination, value) if is_store else (value, destination)))

    def translate(self, parts: Sequence[Rtx]) -> bool:
        """False if the insn is none of these."""
        sets = [each for each in parts if each.code == "set"]
        scratch = scratch_of(parts)
        destination, source = sets[-1].operands if sets else (None, parts[0])
        source = source.operands[0] if source.code == "zero_extend" else source
        name = source.operands[-1] if source.code == "unspec_volatile" else ""
        if not destination:
            return False
        if name in _EXCLUSIVE_LOADS:
            self._access(_EXCLUSIVE_LOADS[name], source.operands[0][0], destination)
        elif name in _EXCLUSIVE_STORES:
            status, value = sets[0].operands[0], source.operands[0][0]
            self._access(_EXCLUSIVE_STORES[name], destination, status, value)
        elif name in _SINGLE:
            self._single(destination, source)
        elif name in _UPDATES and scratch:
            self._update(sets, scratch)
        elif name == "VUNSPEC_ATOMIC_CAS" and scratch and is_flags(sets[0].operands[0]):
            self._compare_and_swap(sets, scratch[-1])
        else:
            return False
        return True
