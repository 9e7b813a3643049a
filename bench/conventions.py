"""The model of the AAPCS against compilers, on generated prototypes.

Each function copies its arguments to variables, and returns another. It runs on unicorn, with its
arguments where the model puts them and noise everywhere else. Its DWARF must give the same layout.

python -m bench.conventions [COUNT] [SEED]
"""

import io
import subprocess
import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const

from backend import aapcs
from backend.aapcs import Extension
from backend.binary.formats.elf import read_elf
from backend.mir.target import Target

COMPILERS = ("arm-none-eabi-gcc -mfp16-format=ieee", "clang-22 --target=arm-none-eabi")
VARIANTS = [(is_hard, is_big) for is_hard in (False, True) for is_big in (False, True)]
_MEMORY, _STACK, _RESULT, _END = 0x400000, 0x3F0000, 0x3F8000, 0x100
_PRELUDE = """#include <stdarg.h>
typedef float v8 __attribute__((vector_size(8))); typedef int v16 __attribute__((vector_size(16)));
void *memcpy(void *to, const void *from, unsigned n) {
  while (n--) ((volatile char *)to)[n] = ((const char *)from)[n];
  return to;
}
""" + "".join(
    f'__typeof(memcpy) __aeabi_memcpy{each} __attribute__((alias("memcpy")));\n'
    for each in ("", 4, 8)
)


class CType(NamedTuple):
    name: str
    passed: aapcs.AbiType
    alignment: int  # as a member
    used: frozenset[int]  # the offsets of the bytes that are no padding


def _whole(name, passed):
    return CType(name, passed, passed.alignment, frozenset(range(passed.size)))


_NARROW = [
    _whole("_Bool", aapcs.BOOL),
    _whole("signed char", aapcs.integer(1, Extension.SIGN)),
    _whole("unsigned char", aapcs.integer(1, Extension.ZERO)),
    _whole("short", aapcs.integer(2, Extension.SIGN)),
]
_HALF, _FLOAT = _whole("__fp16", aapcs.floating(2)), _whole("float", aapcs.floating(4))
_WIDE = [_whole("int", aapcs.integer(4)), _whole("long long", aapcs.integer(8))]
_WIDE += [_whole("double", aapcs.floating(8)), _whole("v8", aapcs.vector(8))]
_WIDE += [_whole("v16", aapcs.vector(16))]
_WIDE += [_whole(f"{e.name} _Complex", aapcs.complex_of(e.passed)) for e in (_FLOAT, _WIDE[2])]


class _Generator:
    def __init__(self, random):
        self.random, self.definitions = random, []

    def record(self, depth=0):
        random = self.random
        pool = [*_NARROW[1:], _FLOAT, *_WIDE] + ([] if depth else [self.record(depth + 1)])
        pool = random.sample(pool, random.choice((1, 1, 2, 3)))
        is_union, is_packed = random.random() < 0.15, random.random() < 0.15
        fields, members, used, size, natural = [], [], set(), 0, 1
        for index in range(random.randint(1, 4)):
            member, length = random.choice(pool), random.choice((1, 1, 1, 2, 3))
            is_aligned = random.random() < 0.05
            alignment = 8 if is_aligned else 1 if is_packed else member.alignment
            alignment = max(alignment, 1 if is_packed else member.alignment)
            start = 0 if is_union else size + -size % alignment
            members.append(aapcs.array(member.passed, length))
            used |= {start + n * member.passed.size + e for n in range(length) for e in member.used}
            size, natural = max(size, start + members[-1].size), max(natural, alignment)
            attribute = " __attribute__((aligned(8)))" if is_aligned else ""
            fields.append(
                f"{member.name} m{index}{f'[{length}]' if length > 1 else ''}{attribute};"
            )
        whole = max(natural, random.choice((1,) * 9 + (8, 16)))
        attributes = ["packed"] * is_packed + [f"aligned({whole})"] * (whole > natural)
        name = f"t{len(self.definitions)}"
        head = f"{'union' if is_union else 'struct'} __attribute__(({', '.join(attributes)}))"
        self.definitions.append(f"typedef {head} {{ {' '.join(fields)} }} {name};")
        passed = aapcs.composite(size + -size % whole, natural, members, is_union=is_union)
        return CType(name, passed, whole, frozenset(used))

    def any(self, *, is_promoted=False):
        if self.random.random() < 0.4:
            return self.record()
        return self.random.choice(
            _WIDE if is_promoted else [*_NARROW, _HALF, _FLOAT, _FLOAT, *_WIDE]
        )


class Prototype(NamedTuple):
    name: str
    result: CType
    parameters: list[CType]
    named: int  # how many stand before `...`

    @property
    def is_variadic(self):
        return self.named < len(self.parameters)

    def source(self):
        name, named = self.name, self.parameters[: self.named]
        copies = "".join(f"{e.name} {name}_{n}; " for n, e in enumerate(self.parameters))
        listed = ", ".join(
            [f"{e.name} a{n}" for n, e in enumerate(named)] + ["..."] * self.is_variadic
        )
        body = "".join(f"{name}_{n} = a{n}; " for n in range(self.named))
        if self.is_variadic:
            body += f"va_list rest; va_start(rest, a{self.named - 1}); "
            for n in range(self.named, len(self.parameters)):
                body += f"{name}_{n} = va_arg(rest, {self.parameters[n].name}); "
        result = self.result.name
        return f"{copies}{result} {name}_r;\n{result} {name}({listed}) {{ {body}return {name}_r; }}"


def generated(count, seed):
    """The prototypes, and a program that defines them."""
    random = Random(seed)
    generator, found = _Generator(random), []
    for number in range(count):
        named = [generator.any() for _ in range(random.randint(1, 9))]
        more = [generator.any(is_promoted=True) for _ in range(random.choice((0, 0, 0, 3)))]
        if more:
            named.append(_WIDE[0])
        found.append(Prototype(f"f{number}", generator.any(), named + more, len(named)))
    return found, "\n".join([_PRELUDE, *generator.definitions, *(each.source() for each in found)])


def _linked(compiler, source, is_hard, is_big):
    flags = ["-march=armv7-a", "-marm", "-mfpu=neon-fp16", "-O1", "-g", "-w", "-ffreestanding"]
    flags += [
        f"-mfloat-abi={'hard' if is_hard else 'softfp'}",
        "-mbig-endian" if is_big else "-mlittle-endian",
    ]
    with TemporaryDirectory() as folder:
        Path(folder, "f.c").write_text(source)
        linker = ["arm-none-eabi-ld", "-e0", "-znoexecstack", "f.o", "-of.elf"]
        linker += ["-EB", "--be8"] if is_big else []
        for command in ([*compiler.split(), *flags, "-c", "f.c"], linker):
            subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "f.elf").read_bytes()


class _Machine:
    def __init__(self, image, is_big):
        self.order = "big" if is_big else "little"
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARMBE8 if is_big else 0)
        self.cpu.mem_map(0, _MEMORY)
        self.cpu.reg_write(arm_const.UC_ARM_REG_FPEXC, 1 << 30)
        elf = ELFFile(io.BytesIO(image))
        for segment in elf.iter_segments("PT_LOAD"):
            self.cpu.mem_write(segment["p_vaddr"], segment.data())
        symbols = elf.get_section_by_name(".symtab").iter_symbols()
        self.addresses = {each.name: each["st_value"] for each in symbols}

    def register(self, name):
        return getattr(arm_const, "UC_ARM_REG_" + name.upper())

    def word_of(self, location, piece, data, noise):
        """What the holder of this piece is to hold."""
        extension = location.type.extension
        part = data[piece.offset : piece.offset + piece.size]
        word = int.from_bytes(part, self.order, signed=extension is Extension.SIGN)
        if extension is Extension.UNSPECIFIED:
            word = noise & ~(256**piece.size - 1 << piece.shift) | word << piece.shift
        return word % 256**piece.width

    def put(self, location, data, random):
        for piece in location.pieces:
            word = self.word_of(location, piece, data, random.getrandbits(64))
            if piece.register:
                self.cpu.reg_write(self.register(piece.register), word)
            else:
                self.cpu.mem_write(_STACK + piece.stack, word.to_bytes(piece.width, self.order))

    def returned(self, layout, size):
        """The bytes of the result; none if it is not extended as it should be."""
        if not layout.result:
            return self.cpu.mem_read(_RESULT, size)
        data = b""
        for piece in layout.result.pieces:
            word = self.cpu.reg_read(self.register(piece.register))
            data += (word >> piece.shift & 256**piece.size - 1).to_bytes(piece.size, self.order)
            if self.word_of(layout.result, piece, data, word) != word:
                return bytes(each ^ 1 for each in data)
        return data

    def misplaced(self, prototype, layout, random):
        """Which of its values are not where the layout has them."""
        types = {**dict(enumerate(prototype.parameters)), "r": prototype.result}
        # Small bytes make no NaN, which a copy may change.
        values = {
            key: bytes(
                [1] if e.passed.is_bool else random.choices((*range(64), 0x83), k=e.passed.size)
            )
            for key, e in types.items()
        }
        for name in (*(f"r{n}" for n in range(4)), *(f"s{n}" for n in range(16))):
            self.cpu.reg_write(self.register(name), random.getrandbits(32))
        self.cpu.mem_write(_STACK, random.randbytes(layout.stack_size + 64))
        self.cpu.mem_write(self.addresses[prototype.name + "_r"], values["r"])
        if layout.result_address:
            self.put(layout.result_address, _RESULT.to_bytes(4, self.order), random)
        for index, location in enumerate(layout.parameters):
            self.put(location, values[index], random)
        self.cpu.reg_write(arm_const.UC_ARM_REG_SP, _STACK)
        self.cpu.reg_write(arm_const.UC_ARM_REG_LR, _END)
        self.cpu.emu_start(self.addresses[prototype.name], _END, count=100_000)
        for key, each in types.items():
            copy = self.cpu.mem_read(self.addresses[f"{prototype.name}_{key}"], each.passed.size)
            found = self.returned(layout, each.passed.size) if key == "r" else copy
            if any(found[at] != values[key][at] for at in each.used):
                yield key


def _is_swapped_by_gcc(prototype, layout, key):
    """Where big-endian GCC departs from the standard and from clang, within the same holders.

    It puts a half in the other half of its word on the stack, and moves two floats that are
    aligned to 8 as one double.
    """
    location = layout.result if key == "r" else layout.parameters[key]
    c_type = prototype.result if key == "r" else prototype.parameters[key]
    if c_type == _HALF:
        return not location.units
    registers = [each.register[:1] for each in location.pieces] if location else []
    return registers == ["s", "s"] and c_type.alignment == 8


def disagreements(compiler, is_hard, is_big, count, seed=0):
    """With how many of the prototypes DWARF gives a signature for."""
    prototypes, source = generated(count, seed)
    image = _linked(compiler, source, is_hard, is_big)
    machine, described = _Machine(image, is_big), read_elf(image, "f.elf", Target()).prototypes
    found, stated = [], 0
    for each in prototypes:
        how = {"is_hard_float": is_hard, "is_variadic": each.is_variadic, "is_big_endian": is_big}
        types = [one.passed for one in each.parameters]
        layout = aapcs.lay_out(each.result.passed, types, **how)
        wrong = list(machine.misplaced(each, layout, Random(seed)))
        if is_big and "gcc" in compiler:
            wrong = [key for key in wrong if not _is_swapped_by_gcc(each, layout, key)]
        if wrong:
            found.append(f"{each.name}: {wrong} are elsewhere")
        named = aapcs.lay_out(each.result.passed, types[: each.named], **how)
        wanted = (
            named.argument_units,
            named.result_units,
            None if each.is_variadic else named.stack_size,
        )
        if (signature := described.get(each.name)) and signature.arguments is not None:
            stated += 1
            if wanted not in {(e.arguments, e.results, e.stack) for e in signature.readings}:
                found.append(f"{each.name}: no reading of its DWARF is right")
    return found, stated


def main(count="300", seed="0"):
    for compiler in COMPILERS:
        for is_hard, is_big in VARIANTS:
            found, stated = disagreements(compiler, is_hard, is_big, int(count), int(seed))
            way = f"{compiler.split()[0]}, {is_hard=}, {is_big=}"
            print(
                f"{way}: {len(found)} of {count} differ; DWARF describes {stated}",
                *found[:6],
                sep="\n  ",
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
