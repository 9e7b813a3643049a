"""The text of `--signature`: a prototype in C, or a list of registers."""

import re
from collections.abc import Iterable, Sequence

from backend import aapcs
from backend.aapcs import Extension
from backend.binary.signatures import Signature, StatedBy, of_types, one_of
from backend.errors import InputError
from isa import registers

_IN_REGISTERS = re.compile(r"(?:([^\s(]*)\s*\((.*)\)|([^()]*?))\s*->\s*\(?(.*?)\)?")
_IN_C = re.compile(r"(.*?[\s*&]|\w+(?=\s*\())\s*([\w.$]*)\s*\((.*)\)\s*;?")
_NEVER_RETURNS = re.compile(
    r"__attribute__\s*\(\(\s*_*noreturn_*\s*\)\)|\[\[noreturn]]|\b_?[Nn]oreturn\b"
)
_FUNCTION_POINTER = re.compile(r"\([^()]*\)\s*\([^()]*\)")
_ON_THE_STACK = re.compile(r"\[\s*sp\s*(?:[+,]\s*#?(\d{1,6})\s*)?]")
_EXAMPLES = "write 'f(r0, r1) -> r0' or 'long long f(int, char *)'"
_LONGEST = 1000
# An argument goes on the stack only once these are taken, or skipped for its alignment.
_LAST_REGISTERS = registers.units_of("r2 r3 q3")

_WITHOUT_EFFECT = frozenset("const volatile restrict extern static inline register".split())
_COMPLEX = frozenset({"_Complex", "complex", "__complex__"})
_SPECIFIERS = frozenset("signed unsigned char short int long float double".split())
_WORDS = "size_t ssize_t ptrdiff_t intptr_t uintptr_t wchar_t ptr".split()
_NAMED = dict.fromkeys(_WORDS, aapcs.POINTER) | dict.fromkeys(["bool", "_Bool"], aapcs.BOOL)
_NAMED |= dict.fromkeys(["_Float16", "__fp16", "__bf16", "float16_t"], aapcs.floating(2))
_NAMED |= {"float32_t": aapcs.floating(4), "float64_t": aapcs.floating(8)}
_SIZED = re.compile(r"(u?)int(8|16|32|64)_t|([ius])(8|16|32|64)")
_VECTOR = re.compile(r"(?:u?int|b?float|poly)(8|16|32|64)x(\d+)(?:x([234]))?_t")


def _named_type(word: str) -> aapcs.AbiType | None:
    if sized := _SIZED.fullmatch(word):
        # In `i8`, LLVM's spelling, nothing says how it is extended.
        by_letter = {"u": Extension.ZERO, "i": Extension.UNSPECIFIED}
        extension = by_letter.get(sized[1] or sized[3], Extension.SIGN)
        return aapcs.integer(int(sized[2] or sized[4]) // 8, extension)
    if (vector := _VECTOR.fullmatch(word)) and int(vector[1]) * int(vector[2]) in (64, 128):
        one = aapcs.vector(int(vector[1]) * int(vector[2]) // 8)
        return aapcs.array(one, int(vector[3])) if vector[3] else one
    return _NAMED.get(word)


def _basic_type(words: Sequence[str]) -> aapcs.AbiType:
    if "float" in words or "double" in words:
        return aapcs.floating(4 if "float" in words else 8)
    if "char" in words:
        return aapcs.integer(1, Extension.SIGN if "signed" in words else Extension.ZERO)
    if "short" in words:
        return aapcs.integer(2, Extension.ZERO if "unsigned" in words else Extension.SIGN)
    return aapcs.integer(8 if words.count("long") > 1 else 4)


def _c_type(text: str) -> aapcs.AbiType | None:
    """Of a result, or of a parameter, which may have a name. None for `void`."""
    if re.search(r"[*&\]]", text):
        return aapcs.POINTER
    words = [each for each in text.split() if each not in _WITHOUT_EFFECT]
    if words == ["void"]:
        return None
    is_complex = not _COMPLEX.isdisjoint(words)
    words = [each for each in words if each not in _COMPLEX]
    specifiers = [each for each in words if each in _SPECIFIERS]
    if specifiers and words[: len(specifiers)] == specifiers:
        found, rest = _basic_type(specifiers), words[len(specifiers) :]
    elif words[:1] == ["enum"]:
        found, rest = aapcs.POINTER, words[2:]
    elif words and (named := _named_type(words[0])):
        found, rest = named, words[1:]
    else:
        raise ValueError(f"we do not know how '{text.strip()}' is passed")
    if not re.fullmatch(r"((?!__)[A-Za-z_]\w*)?", " ".join(rest)):
        raise ValueError(f"we do not know how '{text.strip()}' is passed")
    return aapcs.complex_of(found) if is_complex else found


def _in_c(result: str, listed: str, variants: Iterable[bool]) -> Signature:
    texts = _FUNCTION_POINTER.sub("*", listed).split(",") if listed.strip() else []
    is_variadic = bool(texts) and texts[-1].strip() == "..."
    parameters = list(filter(None, map(_c_type, texts[:-1] if is_variadic else texts)))
    readings = [
        of_types(
            _c_type(result), parameters, StatedBy.USER, is_hard_float=each, is_variadic=is_variadic
        )
        for each in variants
    ]
    if not texts:
        readings = [each._replace(arguments=None, stack=None) for each in readings]
    return one_of(readings)


def _units(text: str) -> int:
    mask = 0
    for word in text.lower().replace(",", " ").replace(":", " ").split():
        first, _, last = word.partition("-")
        if word != "void":
            lowest, highest = registers.units(first), registers.units(last or first)
            if highest < lowest:
                raise KeyError(word)
            mask |= (1 << highest.bit_length()) - (lowest & -lowest)
    return mask


def _in_registers(listed: str, results: str) -> Signature:
    returns = results != "noreturn"
    found = Signature(
        None, _units(results) if returns else 0, returns=returns, source=StatedBy.USER
    )
    if not listed.strip():
        return found
    arguments = _units(_ON_THE_STACK.sub("", listed))
    ends = [int(each[1] or 0) + aapcs.WORD for each in _ON_THE_STACK.finditer(listed)]
    stack = max(ends, default=None if arguments & _LAST_REGISTERS else 0)
    return found._replace(arguments=arguments, stack=stack)


def parse_signature(text: str, variants: Iterable[bool]) -> tuple[str, Signature]:
    """The function that it names, if any, and its signature. As in C, `()` leaves it open.

    `variants` say whether floats may be passed in their own registers, the likeliest first.
    """
    cause = _EXAMPLES
    try:
        if len(text) > _LONGEST:
            raise ValueError(f"it has more than {_LONGEST} characters")
        if match := _IN_REGISTERS.fullmatch(text.strip()):
            return match[1] or "", _in_registers(match[2] or match[3] or "", match[4])
        plain, never_returns = _NEVER_RETURNS.subn("", text)
        if match := _IN_C.fullmatch(plain.strip()):
            return match[2], _in_c(match[1], match[3], variants)._replace(returns=not never_returns)
    except KeyError:
        pass
    except ValueError as error:
        cause = f"{error}: name its registers, as in 'f(r0, r1) -> r0'"
    raise InputError(f"cannot read the signature '{text[:_LONGEST]}': {cause}")
