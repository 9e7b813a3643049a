"""Which symbols begin functions, and where those end."""

import re
from bisect import bisect_right

from backend.binary.image import Image, Routine, Section, Statement, Symbol, unused_name
from backend.binary.instructions.branches import special
from isa.conditions import AL

# What linkers put between a call and a callee that is out of reach, or in the other state.
_VENEER = re.compile(
    r"__(.+)_(?:veneer|from_arm|from_thumb)|__(?:ARM|Thumb)v\w+?Thunk_(.+)|(.+)@plt"
)
FRAGMENT = "code"  # the name of instructions that have no label
_LEAVES = re.compile(
    r"(b|bx|udf)(\.[nw])? .*|(pop|ldm(ia|fd)?)(\.w)? .*pc *\}|(mov|ldr)(\.w)? +pc\b.*|blx? .*"
)


def behind_veneer(name: str) -> str:
    match = _VENEER.fullmatch(name)
    return next(filter(None, match.groups())) if match else name


def leaves(statement: Statement) -> bool:
    """Whether it may be the last of a function: a call there does not return."""
    return bool(_LEAVES.fullmatch(statement.shown.lower()))


def _begins_code(symbol: Symbol) -> bool:
    section = symbol.section
    is_code = section.is_code and symbol.address < section.end
    return is_code and symbol.is_function


def _name_untyped_code(section: Section, *, is_linked: bool) -> None:
    """Hand-written code often has no `.type`. A label outside all functions then begins one."""
    covered = section.start
    for symbol in section.symbols:
        is_outside = symbol.address >= covered and not symbol.name.startswith(".L")
        if (is_outside or (symbol.is_global and not symbol.size)) and not symbol.is_function:
            is_taken = any(each.is_function for each in section.symbols_from(symbol.address))
            symbol.is_function = not is_taken and bool(section.statement_at(symbol.address))
        if symbol.is_function:
            covered = symbol.address + symbol.size if symbol.size else section.end
    is_named = any(each.is_function for each in section.symbols_from(section.start))
    if not is_named and not is_linked and section.statement_at(section.start):
        section.add_first(Symbol(FRAGMENT, section, section.start, is_function=True))


def add_routines_of_listing(
    image: Image, typed: set[str], called: set[str], targets: set[str]
) -> None:
    """`typed` are declared as functions, and `targets` are branched to.

    Any other name begins a function if no code runs into it.
    """
    functions = typed | called
    for section in (each for each in image.sections if each.is_code):
        covered = 0
        section.symbols.sort(key=lambda each: each.address)
        written = (e.address for e in section.statements_in(range(section.size)) if e.line)
        first = next(written, section.size)
        for symbol in section.symbols:
            name, at = symbol.name, symbol.address
            if not symbol.is_real or not _is_code(section, at):
                continue
            symbol.is_typed = name in typed
            is_apart = at >= covered and name not in targets and not _is_run_into(section, at)
            symbol.is_function = name in functions or symbol.is_global or is_apart or at == first
            covered = max(covered, at + symbol.size)
        if first < section.size and not any(
            each.is_function and each.address <= first for each in section.symbols
        ):
            name = FRAGMENT if FRAGMENT not in image.symbols else section.name
            image.symbols[name] = Symbol(name, section, first, is_function=True)
            section.symbols.append(image.symbols[name])
    add_routines(image, by_type_alone=True)


def _is_code(section: Section, address: int) -> bool:
    statement = section.statement_at(address)
    return bool(statement and statement.line)


def _is_run_into(section: Section, address: int) -> bool:
    earlier = map(section.statement_at, range(address - 4, max(-1, address - 68), -4))
    last = next((each for each in earlier if not each or each.mnemonic != "nop"), None)
    return last is not None and not leaves(last)


def keep_labels_within(section: Section) -> None:
    """objdump shows a label as it does a function. One that code runs or branches into is none."""
    statements = sorted(section.statements.values())
    before = {each.end: each for each in statements if not each.mnemonic.startswith("nop")}
    sources: dict[int, list[Statement]] = {}
    for each in statements:
        if each.reference and each.reference.base is section:
            sources.setdefault(each.reference.offset, []).append(each)
    start = None
    for symbol in (each for each in section.symbols if each.is_function):
        uses = [(e, special(e.mnemonic)) for e in sources.get(symbol.address, ())]
        is_called = any(how and how.name[:2] == "bl" for _, how in uses)
        is_decided = start is not None and any(
            how and (how.condition != AL or how.name != "b") and start <= e.address < symbol.address
            for e, how in uses
        )
        last = before.get(symbol.address)
        is_run_into = last is not None and not leaves(last)
        symbol.is_function = start is None or is_called or not (is_decided or is_run_into)
        start = symbol.address if symbol.is_function else start


def add_routines(image: Image, *, by_type_alone: bool = False) -> None:
    """One for each address. Of several names there, the first that is global counts."""
    for section in image.sections:
        section.symbols.sort(
            key=lambda each: (each.address, not each.is_global, each.name in image.weak, each.name)
        )
        if section.is_code and not by_type_alone and section.name != ".plt":
            _name_untyped_code(section, is_linked=image.is_linked)
        entries: dict[int, Symbol] = {}
        for symbol in filter(_begins_code, section.symbols):
            first = entries.setdefault(symbol.address, symbol)
            first.size = first.size or symbol.size  # an alias may state none
        starts = [*entries, section.end]
        for start, symbol in entries.items():
            following = starts[bisect_right(starts, start)]
            end = start + symbol.size if symbol.size else following
            if image.is_linked and behind_veneer(symbol.name) != symbol.name:
                continue
            name = unused_name(symbol.name, image.routines)
            image.routines[name] = Routine(
                name, section, start, end, following, symbol.line, is_fragment=not symbol.size
            )
