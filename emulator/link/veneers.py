"""The stubs that a linker puts between a branch and its target.

Each linker has a dozen kinds, so they are not told by their looks, but run.
"""

import random
from collections.abc import Callable

_LONGEST = 12  # in instructions; Thumb-1 without literals needs ten
_PAGE = 0x1000
_STACK = 0xEFFFF000
_SCRATCH, _SP = 12, 13


def leads_to(read: Callable[[int, int], bytes], start: int, target: int, *, is_big: bool) -> bool:
    """Whether the code at `start` goes to `target`, and changes no register but `r12`.

    Both addresses have their lowest bit set for Thumb. `read` gives bytes of the image.
    """
    import unicorn
    from unicorn import arm_const

    engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM)
    engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_MAX)
    engine.ctl_set_tcg_buffer_size(1 << 20)
    registers = [getattr(arm_const, f"UC_ARM_REG_R{number}") for number in range(15)]
    status, pc = arm_const.UC_ARM_REG_CPSR, arm_const.UC_ARM_REG_PC
    engine.reg_write(status, engine.reg_read(status) | is_big << 9)
    mapped: set[int] = set()

    def load(address: int) -> None:
        for page in {address & -_PAGE, address + 64 & -_PAGE} - mapped:
            mapped.add(page)
            engine.mem_map(page, _PAGE)
            engine.mem_write(page, read(page, _PAGE))

    def arrives(flags: int) -> bool:
        values = [random.Random(flags + each).getrandbits(32) for each in range(15)]
        values[_SP] = _STACK + _PAGE // 2
        for register, value in zip(registers, values, strict=True):
            engine.reg_write(register, value)
        engine.reg_write(arm_const.UC_ARM_REG_APSR_NZCV, flags)
        address = start
        for _ in range(_LONGEST):
            load(address)
            engine.emu_start(address, 0xFFFFFFFF, count=1)
            if (address := engine.reg_read(pc) | engine.reg_read(status) >> 5 & 1) == target:
                values[_SCRATCH] = engine.reg_read(registers[_SCRATCH])
                return values == [engine.reg_read(each) for each in registers]
        return False

    try:
        load(_STACK)
        load(target)
        return arrives(0) and arrives(0xF0000000)
    except unicorn.UcError:
        return False
