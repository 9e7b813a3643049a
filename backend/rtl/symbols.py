"""One name for each address, whether RTL or a relocation refers to it."""

from collections import Counter
from functools import cached_property

from backend.binary.formats.relocations import OF_AN_ENTRY
from backend.binary.image import GapError, Image, Relocatable, Section
from backend.binary.lifting.naming import Named, Namer
from backend.mir.operands import Operand
from backend.rtl.meanings import unknown
from backend.rtl.syntax import Rtx

_THREAD_LOCAL = {0: "tlsgd", 2: "tlsldm", 4: "tlsldo", 5: "gottpoff", 7: "tpoff"}  # by GCC's number


class SectionNamer(Namer):
    """Data goes by its place in its section, since GCC reaches one variable from another."""

    what_follows = "what follows it"

    @cached_property
    def _names(self) -> dict[Section, str]:
        """That of the variable at its start, if there is one."""
        names, seen = {}, Counter[str]()
        for section in self.image.sections:
            seen[section.name] += 1
            first = (e.name for e in section.symbols_from(0) if e.is_real)
            own = f"{section.name} {seen[section.name]}".removesuffix(" 1")
            names[section] = next((e for e in first if e not in self.image.weak), own)
        return names

    def named(self, value: Relocatable) -> Named:
        if value.modifier in OF_AN_ENTRY:
            name, offset = self.named(value._replace(offset=0, modifier=""))[:2]
            return Named(f"{name}+{offset}", value.offset, value.modifier)
        place = self.image.locate(value._replace(modifier=""))
        if not place or value.base in self.image.weak:
            return Named(str(value.base), value.offset, value.modifier)
        section, address = place
        if section.is_code:
            return super().named(value)._replace(is_local=False)
        if section.is_merged:  # the linker moves each string by itself
            start = address - value.offset if isinstance(value.base, str) else address
            return Named(f"{self._names[section]}+{start}", address - start, value.modifier)
        return Named(self._names[section], address, value.modifier)

    def _value(self, rtx: Rtx) -> Relocatable:
        match rtx.code, rtx.operands:
            case "symbol_ref", (name,):
                if name.startswith(".L") and name not in self.image.symbols:
                    raise GapError(f"the object has no label {name}")
                return Relocatable(name)
            case "const", (inner,):
                return self._value(inner)
            case "plus", (base, Rtx("const_int", _, (offset,))):
                return self._value(base).moved(offset)
            # Position-independent code adds `pc` to a distance. As in the bytes, we take the
            # distance for the address, and add nothing.
            case "unspec", ((base, _), "UNSPEC_PIC_UNIFIED" | "UNSPEC_SYMBOL_OFFSET"):
                return self._value(base)
            case "unspec", (_, "UNSPEC_GOTSYM_OFF"):
                return Relocatable("_GLOBAL_OFFSET_TABLE_")
            case "unspec", ((base,), "UNSPEC_PIC_SYM"):
                is_distance = base.code == "const" and base.operands[0].code == "unspec"
                value = self._value(base)
                return value if is_distance else value._replace(modifier="GOT")
            case "unspec", ((base, Rtx("const_int", _, (kind,)), *_), "UNSPEC_TLS"):
                if kind in _THREAD_LOCAL:
                    return self._value(base)._replace(modifier=_THREAD_LOCAL[kind])
        raise unknown(next((each for each in rtx.walk() if each.code == "unspec"), rtx))

    def operand(self, address: Rtx) -> Operand:
        return Operand("s", self.named(self._value(address)).text)

    def place_of(self, address: Rtx) -> tuple[Section, int] | None:
        return self.image.locate(self._value(address))

    def callee(self, symbol: str) -> str:
        return self.function_at(Relocatable(symbol)) or symbol


class AsmNamer(Namer):
    """For the text of inline asm, where what it does not define is the object's."""

    def __init__(self, image: Image, outer: SectionNamer) -> None:
        super().__init__(image)
        self._outer = outer

    def _is_outside(self, value: Relocatable) -> bool:
        return isinstance(value.base, str) and value.base not in self.image.symbols

    def named(self, value: Relocatable) -> Named:
        return self._outer.named(value) if self._is_outside(value) else super().named(value)

    def function_at(self, value: Relocatable) -> str | None:
        if self._is_outside(value):
            return self._outer.function_at(value)
        return super().function_at(value)
