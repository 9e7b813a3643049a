"""A unicorn engine, with register transfers that cost one call each.

The Python binding builds new arrays for every transfer and raises an exception for every exit,
which together cost ten times a short run. So the three hot calls go straight to unicorn's C API.
"""

import ctypes
import signal
import threading
from array import array
from collections.abc import Sequence
from typing import Any

import unicorn
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import uclib

from emulator.run.inputs import FLAGS_WORD, FPSCR_WORD, PC_WORD, STATE_WORDS
from isa.registers import FIRST_FLOAT_UNIT

OK, LEFT_THE_CODE = unicorn.UC_ERR_OK, unicorn.UC_ERR_FETCH_PROT
SUPERVISOR_CALL = 2  # QEMU's number for the exception that `svc` raises
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)
_VFP_ENABLED = 1 << 30
_THUMB_BIT, _BIG_ENDIAN_BIT = 1 << 5, 1 << 9

_WORD_OF = {
    **{getattr(arm_const, f"UC_ARM_REG_R{number}"): number for number in range(15)},
    **{getattr(arm_const, f"UC_ARM_REG_D{n}"): FIRST_FLOAT_UNIT + 2 * n for n in range(32)},
    arm_const.UC_ARM_REG_APSR: FLAGS_WORD,  # writing all of CPSR could swap `sp`
    arm_const.UC_ARM_REG_FPSCR: FPSCR_WORD,
}


class _InterruptsHeld(threading.local):
    """No exception can pass from a callback through C, so Ctrl-C has to wait for a run to end.

    To hold it costs as much as a short run, so many of those can be put under one `with`.
    """

    _depth = 0

    def __enter__(self) -> None:
        if not self._depth:
            self._earlier = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
        self._depth += 1

    def __exit__(self, *_exception: object) -> None:
        self._depth -= 1
        if not self._depth:
            signal.pthread_sigmask(signal.SIG_SETMASK, self._earlier)


interrupts_held = _InterruptsHeld()


class Cpu:
    def __init__(self, *, is_big_endian: bool = False) -> None:
        self.engine: Any = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM)
        self.engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_MAX)
        self.engine.ctl_set_tcg_buffer_size(32 << 20)
        self.engine.reg_write(arm_const.UC_ARM_REG_FPEXC, _VFP_ENABLED)
        if is_big_endian:
            status = self.engine.reg_read(arm_const.UC_ARM_REG_CPSR)
            self.engine.reg_write(arm_const.UC_ARM_REG_CPSR, status | _BIG_ENDIAN_BIT)
        self._handle = self.engine._uch
        self._clean = self.engine.context_save()
        self._buffer = array("I", [0] * STATE_WORDS)
        self._word = ctypes.c_uint32()
        self._word_pointer = ctypes.byref(self._word)
        self._written = self._transfer(_WORD_OF)
        self._read = self._transfer(_WORD_OF | {arm_const.UC_ARM_REG_PC: PC_WORD})

    def _transfer(self, words: dict[int, int]) -> tuple[Any, Any, int]:
        start, _ = self._buffer.buffer_info()
        pointers = (ctypes.c_void_p * len(words))(*(start + 4 * word for word in words.values()))
        return (ctypes.c_int * len(words))(*words), pointers, len(words)

    def reset(self) -> None:
        """Forget IT state and the exclusive monitor, which a run that faulted leaves behind."""
        uclib.uc_context_restore(self._handle, self._clean.context)

    def read(self) -> list[int]:
        uclib.uc_reg_read_batch(self._handle, *self._read)
        return self._buffer.tolist()

    def write(self, state: Sequence[int]) -> None:
        assert len(state) == STATE_WORDS  # or the buffer would move
        self._buffer[:] = array("I", state)
        uclib.uc_reg_write_batch(self._handle, *self._written)

    def _register(self, register: int) -> int:
        uclib.uc_reg_read(self._handle, register, self._word_pointer)
        return self._word.value

    @property
    def pc(self) -> int:
        return self._register(arm_const.UC_ARM_REG_PC)

    @property
    def is_in_thumb(self) -> bool:
        return bool(self._register(arm_const.UC_ARM_REG_CPSR) & _THUMB_BIT)

    def run(self, address: int, never_reached: int, fuel: int) -> int:
        """Execute at most `fuel` instructions, or any number for 0. Returns the error code."""
        with interrupts_held:
            error: int = uclib.uc_emu_start(self._handle, address, never_reached, 0, fuel)
        if raised := self.engine._hook_exception:  # kept by the binding
            self.engine._hook_exception = None
            raise raised
        return error

    def stop(self) -> None:
        uclib.uc_emu_stop(self._handle)

    def map_code(self, address: int, size: int) -> None:
        """In memory of our own, since `mem_write` would remap a read-only region twice."""
        self._code_address, self._code = address, ctypes.create_string_buffer(size)
        protection = unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        self.engine.mem_map_ptr(address, size, protection, ctypes.addressof(self._code))

    def write_code(self, address: int, code: bytes | bytearray) -> None:
        offset = address - self._code_address
        memoryview(self._code).cast("B")[offset : offset + len(code)] = code
        self.engine.ctl_remove_cache(address, address + len(code) + 4)  # or the old code would run
