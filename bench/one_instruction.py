"""One instruction, executed on variables by its meaning, and on words by unicorn.

Nothing here comes from the judge, so that a fault there cannot hide one in a meaning.
"""

import ctypes
from functools import cache
from typing import NamedTuple

import unicorn
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import uclib

from isa.conditions import C, N, V, Z, members
from isa.processor import Processor
from isa.registers import CORE, FIRST_FLOAT_UNIT, FLOAT_UNITS, STATUS_BITS, units
from isa.terms.operators import WORD
from isa.terms.table import Terms

_FLAGS = {N: "N", Z: "Z", C: "C", V: "V"}
_LANES = [f"s{number}" for number in range(64)]  # those of d16 and above included
_REGISTERS = (*CORE[:15], *_LANES)
NAMES = (*_REGISTERS, *_FLAGS.values(), *STATUS_BITS)
FPSCR_COMPARED = 0x07C00000  # the control bits that every implementation has
NOWHERE = 0xFFFFFF00
_CODE = 0x1A5A0000


class State(NamedTuple):
    words: dict[str, int]
    seed: int  # of the memory


class Outcome(NamedTuple):
    words: dict[str, int]
    stored: dict[int, int]
    pc: int


def byte_at(seed, address):
    mixed = (address + seed) * 0x9E3779B1 & WORD
    return (mixed ^ mixed >> 15) * 0x85EBCA6B >> 24 & 0xFF


def status_words(words):
    """APSR and FPSCR."""
    flags = sum(words[name] * flag for flag, name in _FLAGS.items())
    fpscr = sum(words[name] for name in STATUS_BITS if name.startswith("fpscr"))
    return flags << 28 | words["apsr_q"] << 27 | words["apsr_ge"] << 16, fpscr


def with_status(words, apsr, fpscr):
    return {
        **words,
        **{name: bool(apsr >> 28 & flag) for flag, name in _FLAGS.items()},
        **{name: fpscr & bits for name, bits in STATUS_BITS.items()},
        "apsr_q": apsr >> 27 & 1,
        "apsr_ge": apsr >> 16 & 15,
        "fpscr_rm": fpscr & FPSCR_COMPARED,
    }


def _names_in(register):
    if units(register) & FLOAT_UNITS:
        return [_LANES[unit - FIRST_FLOAT_UNIT] for unit in members(units(register))]
    return [register] if register in STATUS_BITS else register.split("_")


class Symbolic(Processor):
    """A variable for each of `NAMES`, and memory as a function of the address."""

    def __init__(
        self,
        row,
        values,
        *,
        is_thumb=True,
        is_big_endian=False,
        sets_flags=False,
        known=None,
        terms=None,
    ):
        self.terms, self.known = terms or Terms(), known or {}
        self.values = dict(enumerate(values)) | row.registers_meant(values)
        self.is_thumb, self.is_big_endian, self.sets_flags = is_thumb, is_big_endian, sets_flags
        self.written, self.stored, self.shown, self.target = {}, [], [], None
        outputs = [values[at] for at in row.output_indices]
        self.answered = {f"answer {number}": name for number, name in enumerate(outputs)}
        row.execute(self, values)

    def read(self, index, count=1):
        value = self.values[index]
        if isinstance(value, int):
            return [self.terms.constant(value)]
        if value[0] == "@":
            return [self.terms.variable(value)]
        assert len(_names_in(value)) == count
        return list(map(self.register, _names_in(value)))

    def part_of(self, index, word):
        return word

    def write(self, index, words):
        for name, word in zip(_names_in(self.values[index]), words, strict=True):
            self.jump(word) if name == "pc" else self.set_register(name, word)

    def register(self, name):
        if name in self.known:
            return self.terms.zero + self.known[name]
        return self.terms.variable(name, STATUS_BITS.get(name, 1 if name in "NZCV" else WORD))

    def set_register(self, name, word):
        self.written[name] = word

    def flag(self, flag):
        return self.register(_FLAGS[flag])

    def set_flag(self, flag, truth):
        assert truth.ones <= 1
        self.set_register(_FLAGS[flag], truth)

    def _places(self, size):
        """Each byte's offset, with its lowest bit in the word."""
        return enumerate(range(0, 8 * size, 8)[:: -1 if self.is_big_endian else 1])

    def load(self, address, size):
        word = self.terms.zero
        for offset, lowest in self._places(size):
            word |= self.terms.apply("byte", address + offset, ones=0xFF) << lowest
        return word

    def store(self, address, size, word):
        self.stored += [(address + at, word.field(lowest, 8)) for at, lowest in self._places(size)]

    def load_if(self, happens, address, size):
        return self.load(address, size)

    def store_if(self, happens, address, size, word):
        """What is not stored goes to `NOWHERE`."""
        self.store(happens.choose(address, NOWHERE), size, word)

    def jump(self, address):
        self.target = address

    def label(self, number):
        return self.terms.variable(f"label {number}")

    def havoc(self, *words):
        self.shown.append(words)
        return self.terms.variable(f"answer {len(self.shown) - 1}")


class Unicorn:
    _CORE = tuple(getattr(arm_const, f"UC_ARM_REG_R{number}") for number in range(15))

    def __init__(self, is_big_endian, is_m_profile=False):
        mode = unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS if is_m_profile else 0
        self.engine = engine = unicorn.Uc(unicorn.UC_ARCH_ARM, mode)
        if not is_m_profile:
            engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_MAX)
            engine.reg_write(arm_const.UC_ARM_REG_FPEXC, 1 << 30)
        status = arm_const.UC_ARM_REG_CPSR
        self.has_fpscr = not is_m_profile  # or not all of it
        self.mode_bits = engine.reg_read(status) & 0x1DF | is_big_endian << 9
        # The binding's own batches cost ten times the run, so these go straight to the C API.
        doubles = [getattr(arm_const, f"UC_ARM_REG_D{number}") for number in range(32)]
        names = [status, arm_const.UC_ARM_REG_FPSCR, *self._CORE, *doubles]
        self.buffer = (ctypes.c_uint32 * (2 + len(_REGISTERS)))()
        places = [*range(17), *range(17, len(self.buffer), 2)]
        pointers = [ctypes.addressof(self.buffer) + 4 * place for place in places]
        count = len(names)
        arrays = (ctypes.c_int * count)(*names), (ctypes.c_void_p * count)(*pointers)
        self.batch = engine._uch, *arrays, count
        engine.mem_map(_CODE, 0x1000, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        for start, end in ((0, _CODE), (_CODE + 0x1000, 1 << 32)):
            engine.mmio_map(start, end - start, self._load, start, self._store, start)
        self.code, self.clean = None, engine.context_save()

    def _load(self, _engine, offset, size, start):
        data = bytes(byte_at(self.seed, start + offset + each) for each in range(size))
        return int.from_bytes(data, "little")

    def _store(self, _engine, offset, size, value, start):
        self.stored |= {start + offset + each: value >> 8 * each & 0xFF for each in range(size)}

    def run(self, code, state, *, is_thumb):
        """None if it faults. It ends after the code, or where that jumps to."""
        engine, words = self.engine, state.words
        if code != self.code:
            engine.mem_write(_CODE, code)
            engine.ctl_remove_cache(_CODE, _CODE + 0x1000)
        self.code, self.seed, self.stored = code, state.seed, {}
        apsr, fpscr = status_words(words)
        self.buffer[:] = [apsr | self.mode_bits, fpscr, *map(words.get, _REGISTERS)]
        engine.context_restore(self.clean)
        uclib.uc_reg_write_batch(*self.batch)
        try:
            engine.emu_start(_CODE | is_thumb, _CODE + len(code))
        except unicorn.UcError as error:
            if error.errno != unicorn.UC_ERR_FETCH_PROT:
                return None
        uclib.uc_reg_read_batch(*self.batch)
        status, new_fpscr, *rest = self.buffer[:]
        fpscr = new_fpscr if self.has_fpscr else fpscr
        seen = dict(zip(_REGISTERS, rest, strict=True))
        pc = engine.reg_read(arm_const.UC_ARM_REG_PC)
        return Outcome(with_status(seen, status, fpscr), self.stored, pc)


unicorn_for = cache(Unicorn)
