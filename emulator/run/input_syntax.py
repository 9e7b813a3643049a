"""Inputs as users write them, such as `r0=1`, `nzcv=0b0100`, `[0x1000]=7` and `call2.r0=-1`."""

import re
from collections.abc import Iterable

from backend.errors import InputError
from emulator.run.inputs import FLAGS_WORD, FPSCR_WORD, Inputs, words_of
from isa import registers

_SETTING = re.compile(r"(?:(byte|half)?\[(\w+)\]|(?:call(\d+)\.)?\$?(\w+))=(-?\w+)")
_STATUS = {"nzcv": FLAGS_WORD, "fpscr_nzcv": FPSCR_WORD}
_FORMS = "r0=1, d0=0x3ff0000000000000, nzcv=0b0100, [0x1000]=7, byte[0x1000]=7 or call1.r0=-1"


def word_indices(name: str) -> list[int]:
    """Where a register stands in a machine state."""
    if name in _STATUS:
        return [_STATUS[name]]
    if high_lane := re.fullmatch(r"(d\d+)_(lo|hi)", name):
        return word_indices(high_lane[1])[high_lane[2] == "hi" :][:1]
    if not registers.is_register(name) or name == "pc" or max(words_of(name)) >= FLAGS_WORD:
        raise InputError(f"unknown register '{name}'")
    return words_of(name)


def parse_settings(settings: Iterable[str], seed: int = 0) -> Inputs:
    inputs = Inputs(seed)
    memory: dict[int, int] = {}
    for setting in settings:
        match = _SETTING.fullmatch(setting.replace(" ", "").lower())
        try:
            if not match:
                raise ValueError(setting)
            value, address = int(match[5], 0), int(match[2] or "0", 0)
        except ValueError:
            raise InputError(f"cannot read '{setting}': expected the likes of {_FORMS}") from None
        indices = [] if match[2] else word_indices(match[4])
        bits = (
            4
            if match[4] in _STATUS
            else 32 * len(indices) or {"byte": 8, "half": 16}.get(match[1], 32)
        )
        if not -(1 << bits - 1) <= value < 1 << bits:
            raise InputError(f"the value in '{setting}' does not fit {bits} bits")
        if match[2]:
            memory |= Inputs().with_memory(address, bits // 8, value).memory
        for lane, index in enumerate(indices):
            word = value << 28 if match[4] in _STATUS else value >> 32 * lane
            inputs = (
                inputs.with_result(int(match[3]), index, word)
                if match[3]
                else inputs.with_word(index, word)
            )
    return Inputs(seed, inputs.words, memory, inputs.results)


def number_text(value: int) -> str:
    return str(value) if value < 256 else str(value - 2**32) if value >= 2**32 - 256 else hex(value)


def _word_setting(index: int, word: int) -> str:
    for name, status_index in _STATUS.items():
        if index == status_index:
            return f"{name}={word >> 28:#06b}"
    name = registers.names_of(1 << index)[0]
    return f"{name}{('_lo', '_hi')[index % 2] if name[0] == 'd' else ''}={number_text(word)}"


def settings_of(inputs: Inputs) -> list[str]:
    settings = [_word_setting(*item) for item in sorted(inputs.words.items())]
    memory = inputs.memory
    for address in sorted({address & ~3 for address in memory}):
        span = range(address, address + 4)
        if all(each in memory for each in span):
            word = int.from_bytes(bytes(memory[each] for each in span), "little")
            settings.append(f"[{address:#x}]={number_text(word)}")
        else:
            settings += [f"byte[{each:#x}]={memory[each]}" for each in span if each in memory]
    for (call, index), word in sorted(inputs.results.items()):
        settings.append(f"call{call}.{_word_setting(index, word)}")
    return settings
