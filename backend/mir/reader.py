"""`.mir` files. A file is first cut into documents, which can then be read apart, in parallel."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from backend.errors import InputError, StructureError, errors_at
from backend.ir.module import Definition, IrModule
from backend.mir import header as keys
from backend.mir.model import Dialect, Function
from backend.mir.operands import DEF
from backend.mir.parse_body import infer_successors, parse_blocks
from backend.mir.target import Target
from isa.row import Flow

# In YAML, a document that follows a `...` needs no `---`.
_DOCUMENT_START = re.compile(r"\n(?:(?=---)|\.\.\..*\n(?=(?:[ \t]*(?:#.*)?\n)*name:))")
_BODY_END = re.compile(r"\n[^ \t\n]")
_TRIPLE = re.compile(r'\n[ \t]*target triple\s*=\s*"([^"]*)"')
_INLINE_ATTRIBUTE = re.compile(
    r'#\d+|\b(?:optsize|minsize|nounwind|strictfp)\b|alignstack\(\d+\)|"[^"]*"(?:="[^"]*")?'
)
_ATTRIBUTE_GROUP = re.compile(r"\n *attributes (#\d+) = ([^\n]*)")
_NEW_REGISTER = re.compile(r"\$([rsdq]\d+|cpsr|sp|lr|noreg)\b")
_OLD_REGISTER = re.compile(r"%([rsdq]\d+|cpsr|sp|lr|noreg)\b")
_OLD_SYMBOL = re.compile(r'("[^"\n]*"|;.*)|(?<=\s)\$(?=[\w.])')  # `&` took over in LLVM 7
_NOT_COMMENT = re.compile(r"^(?!#|\.\.\.\s*$)[ \t]*[^\s#]", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Document:
    """The unread text of one function."""

    name: str
    text: str
    target: Target
    file: str
    line: int
    ir: Definition | None = field(default=None, compare=False)

    @property
    def is_whole_output(self) -> bool:
        """Whether llc has printed it, up to its end."""
        return self.text.endswith(("\n...", "\n...\n")) and keys.PRINTED_BY_LLC in self.text


@lru_cache(maxsize=256)
def _target_of(triple: str, attributes: str) -> Target:
    def setting(name: str) -> str:
        match = re.search(f'"{name}"="([^"]*)"', attributes)
        return match[1] if match else ""

    words = attributes.split()
    minimise = "minsize" in words
    cpu, features = setting("target-cpu"), setting("target-features")
    is_small, is_fiq = minimise or "optsize" in words, setting("interrupt") == "FIQ"
    return Target(triple, cpu, features, is_small, minimise, is_fast_interrupt=is_fiq)


@lru_cache(maxsize=1)  # both files of a pair hold the same module
def definitions_in(ir: str, triple: str) -> dict[str, tuple[Target, Definition]]:
    module = IrModule(ir)
    groups = dict(_ATTRIBUTE_GROUP.findall(module.without_bodies))
    definitions = {}
    for match, end in reversed(module.defines):
        name, rest = match.groups()
        head = rest.partition("{")[0] if rest.rstrip().endswith("}") else rest
        words = _INLINE_ATTRIBUTE.findall(head)
        attributes = " ".join(groups.get(word, word) for word in words)
        definition = Definition(module, ir, match.start(), end, attributes)
        definitions[name.strip('"')] = _target_of(triple, attributes), definition
    return definitions


def is_mir(text: str) -> bool:
    return text.startswith(("name:", "--- |")) or "\nname:" in text or "\nbody:" in text


def split_documents(text: str, file: str, options: Target) -> tuple[str, list[Document]]:
    """The preamble, and a document for each function. `options` overrule what the file says."""
    if not is_mir(text):
        cause = "it is binary" if "\0" in text[:4096] else "it has no 'name:' or 'body:'"
        raise InputError(f"not Machine IR: {cause}", file, 1)
    starts = [0, *(each.end() for each in _DOCUMENT_START.finditer(text))]
    preamble, line = "", 1
    definitions: dict[str, tuple[Target, Definition]] = {}
    default = Target()
    documents: dict[str, Document] = {}
    overrules = options != Target()
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        piece = text[start:end]
        if not documents and re.match(r"---\s*\|", piece):
            triple = _TRIPLE.search(piece)
            default = Target(triple[1] if triple else "")
            definitions = definitions_in(piece, default.triple)
            preamble += piece
            if triple and not default.overridden_by(options).is_arm:
                at = line + piece.count("\n", 0, triple.end())
                raise InputError(f"the target is {default.triple}, not 32-bit ARM", file, at)
        elif _NOT_COMMENT.search(piece, 3 if piece.startswith("---") else 0):
            name = _name_of(piece, file, line)
            if name in documents:
                raise InputError(f"the function {name} is defined twice", file, line)
            target, ir = definitions.get(name, (default, None))
            target = target.overridden_by(options) if overrules else target
            documents[name] = Document(name, piece, target, file, line, ir)
        elif not documents:
            preamble += piece
        line += piece.count("\n")
    if not documents:
        raise StructureError("no machine function: is the file cut off?", file, line - 1)
    return preamble, list(documents.values())


def _name_of(piece: str, file: str, line: int) -> str:
    with errors_at(file, line):
        name = keys.value(piece, "name")
    if not isinstance(name, str):
        raise InputError("not Machine IR: this YAML document has no 'name:'", file, line)
    return name


def _dialect_of(header: str, body: str) -> Dialect:
    old_sigil = not _NEW_REGISTER.search(body) and bool(_OLD_REGISTER.search(body))
    sigil = "%" if old_sigil else "$"
    printed_by_llc = keys.PRINTED_BY_LLC in header
    return Dialect(
        sigil,
        "_" if old_sigil and "%noreg" not in body else sigil + "noreg",
        condition_comments="/* CC::" in body,
        named_block_references=old_sigil and bool(re.search(r"%bb\.\d+\.", body)),
        predicated_defs_keep_cpsr=old_sigil or (printed_by_llc and "debugValueSub" not in header),
        old_it_masks=old_sigil or (printed_by_llc and "callSites" not in header),
    )


def read_function(document: Document) -> Function:
    """Read one function. It may still refer to blocks that it lacks: see `require_complete`."""
    text, file = document.text, document.file
    body_key = text.find("\nbody:") + 1
    if not body_key:
        cause = f"{document.name} has no body: is the file cut off?"
        raise StructureError(cause, file, document.line + text.rstrip().count("\n"))
    body_start = text.find("\n", body_key) + 1 or len(text)
    after_body = _BODY_END.search(text, body_start - 1)
    body_end = after_body.start() + 1 if after_body else len(text)
    header_start = text.find("\n") + 1 if text.startswith("---") else 0
    header, body, ending = text[header_start:body_key], text[body_start:body_end], text[body_end:]
    first_line = document.line + text.count("\n", 0, body_start)

    # Keys may follow the body. Anything else there is a line that lost its indentation.
    late_keys, end_marker, rest = ("\n" + ending).partition("\n...")
    if "\nbody:" in rest:
        line = document.line + text.count("\n", 0, text.rindex("\nbody:")) + 1
        raise InputError("a second body: start its function with '---'", file, line)
    if _NOT_COMMENT.search(late_keys):
        if re.search(r"^(?!\w+:\s)[^\s#]|^[ \t]*bb\.\d", late_keys, re.MULTILINE):
            cause = "this line of the body is not indented"
            raise InputError(cause, file, first_line + body.count("\n"))
        header, ending = header + late_keys.strip("\n") + "\n", end_marker[1:] + rest
    elif re.search(r"^[ \t]*bb\.\d", late_keys, re.MULTILINE):
        raise InputError("a '#' comment ends the body early", file, first_line + body.count("\n"))

    dialect = _dialect_of(header, body)
    if dialect.sigil == "%" and "$" in body:
        body = _OLD_SYMBOL.sub(lambda at: at[1] or "&", body)
    lines = body.split("\n")
    blocks = parse_blocks(lines, range(first_line, first_line + len(lines)), file)
    if not blocks:
        raise StructureError(
            f"{document.name} has no blocks: is the file cut off?", file, first_line
        )
    function = Function(document.name, blocks, target=document.target, header=header)
    function.dialect, function.ir = dialect, document.ir
    function.ending, function.file, function.line = ending, file, document.line
    with errors_at(file, document.line):
        _read_header(function)
    for block in blocks if keys.PRINTED_BY_LLC in header else ():
        # Where there are no successors, LLVM 5 leaves out the line, and LLVM 14 does after a trap.
        if not block.lists_successors:
            traps = (last := block.last_code) is not None and last.op.flow is Flow.TRAP
            block.lists_successors = traps or dialect.sigil == "%"
    infer_successors(function)
    return function


def _may_be_ssa(function: Function) -> bool:
    if not function.has_virtual_registers or "PHI" in function.opcodes():
        return True
    operands = (each for one in function.instructions() for each in one.op.operands)
    defined = [each.value for each in operands if each.kind == "v" and each.flags & DEF]
    return len(defined) == len(set(defined))


def _read_header(function: Function) -> None:
    header = function.header
    function.constants = keys.constants(header)
    function.jump_tables = keys.jump_tables(header)
    function.tracks_liveness = keys.value(header, "tracksRegLiveness") == "true"
    stated = keys.value(header, "isSSA")
    function.is_ssa = stated != "false"
    if not stated and keys.PRINTED_BY_LLC in header:  # which says so only from LLVM 20 on
        function.is_ssa = _may_be_ssa(function)
    if sites := keys.call_sites(header):
        for block in function.blocks:
            for offset, instruction in enumerate(block.instructions):
                if site := sites.get((block.number, offset)):
                    block.instructions[offset] = replace(instruction, call_site=site)
