"""Inputs as users write them, such as `r0=1`, `nzcv=0b0100`, `[0x1000]=7` and `call2.r0=-1`."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from backend.errors import InputError
from emulator.run.inputs import FLAGS_WORD, FPSCR_WORD, Inputs, words_of
from isa import registers

_SETTING = re.compile(
    r"(?:(?:event(?P<event>\d+)\.)?(?P<size>byte|half)?\[(?P<address>\w+)\]"
    r"|event(?P<asker>\d+)(?:\.(?P<question>\d+))?"
    r"|(?:call(?P<call>\d+)\.)?\$?(?P<register>\w+))=(?P<value>-?\w+)"
)
_STATUS = {"nzcv": FLAGS_WORD, "fpscr_nzcv": FPSCR_WORD}
_WHOLE_STATUS = {"apsr": FLAGS_WORD, "fpscr": FPSCR_WORD}
_FORMS = "r0=1, d0=0x3ff0000000000000, nzcv=0b0100, [0x1000]=7, call1.r0=-1 or event1.[0x1000]=7"


def word_indices(name: str) -> list[int]:
    """Where a register stands in a machine state."""
    if index := (_STATUS | _WHOLE_STATUS).get(name):
        return [index]
    if high_lane := re.fullmatch(r"(d\d+)_(lo|hi)", name):
        return word_indices(high_lane[1])[high_lane[2] == "hi" :][:1]
    if not registers.is_register(name) or name == "pc" or max(words_of(name)) >= FLAGS_WORD:
        raise InputError(f"unknown register '{name}'")
    return words_of(name)


def parse_settings(settings: Iterable[str], seed: int = 0) -> Inputs:
    inputs = Inputs(seed)  # filled in place, since a witness may have thousands of settings
    for setting in settings:
        match = _SETTING.fullmatch(setting.replace(" ", "").lower())
        try:
            if not match:
                raise ValueError(setting)
            value, address = int(match["value"], 0), int(match["address"] or "0", 0)
        except ValueError:
            raise InputError(f"cannot read '{setting}': expected the likes of {_FORMS}") from None
        indices = word_indices(match["register"]) if match["register"] else []
        is_flags = match["register"] in _STATUS
        bits = (
            4 if is_flags else 32 * len(indices) or {"byte": 8, "half": 16}.get(match["size"], 32)
        )
        if not -(1 << bits - 1) <= value < 1 << bits:
            raise InputError(f"the value in '{setting}' does not fit {bits} bits")
        if match["asker"]:
            inputs.answers[int(match["asker"]), int(match["question"] or 1)] = value % 2**32
        elif match["address"]:
            only = Inputs().with_memory(address, bits // 8, value, int(match["event"] or 0))
            inputs.memory.update(only.memory)
            inputs.changes.update(only.changes)
        for lane, index in enumerate(indices):
            word = (value << 28 if is_flags else value >> 32 * lane) % 2**32
            if match["call"]:
                inputs.results[int(match["call"]), index] = word
            else:
                inputs.words[index] = word
    return inputs


def number_text(value: int) -> str:
    if value < 256:
        return str(value)
    return str(value - 2**32) if 2**32 - 256 <= value < 2**32 else hex(value)


def _word_setting(index: int, word: int) -> str:
    for (name, status_index), whole in zip(_STATUS.items(), _WHOLE_STATUS, strict=True):
        if index == status_index:
            return f"{whole}={word:#x}" if word % 2**28 else f"{name}={word >> 28:#06b}"
    name = registers.names_of(1 << index)[0]
    return f"{name}{('_lo', '_hi')[index % 2] if name[0] == 'd' else ''}={number_text(word)}"


def _memory_settings(memory: dict[int, int]) -> Iterator[str]:
    for address in sorted({address & ~3 for address in memory}):
        span = range(address, address + 4)
        if all(each in memory for each in span):
            word = int.from_bytes(bytes(memory[each] for each in span), "little")
            yield f"[{address:#x}]={number_text(word)}"
        else:
            yield from (f"byte[{each:#x}]={memory[each]}" for each in span if each in memory)


def settings_of(inputs: Inputs) -> list[str]:
    settings = [_word_setting(*item) for item in sorted(inputs.words.items())]
    settings += _memory_settings(inputs.memory)
    for (call, index), word in sorted(inputs.results.items()):
        settings.append(f"call{call}.{_word_setting(index, word)}")
    for event, changes in groupby(sorted(inputs.changes.items()), key=lambda each: each[0][0]):
        memory = {address: byte for (_, address), byte in changes}
        settings += [f"event{event}.{each}" for each in _memory_settings(memory)]
    for (event, question), word in sorted(inputs.answers.items()):
        name = f"event{event}" if question == 1 else f"event{event}.{question}"
        settings.append(f"{name}={number_text(word)}")
    return settings
