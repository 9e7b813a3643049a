"""Reads a function, and the symbols that it names, from the text of LLVM 5 to 22."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from backend.ir.model import (
    Asm,
    Attributes,
    Block,
    Body,
    Instruction,
    Parameter,
    Prototype,
    UnsupportedError,
    Value,
    Variable,
)
from backend.ir.module import Definition
from backend.ir.types import NAME, POINTER, UNREADABLE, VOID, Type, struct_of, unquoted, vector_of
from backend.ir.values import BINARY, CASTS, TRUTH, ValueReader, name_of
from backend.memo import cached_method

_LABEL = re.compile(rf"(?:; <label>:)?({NAME}):")
_COMMENT = re.compile(r'("[^"]*")|;.*')
_CONTINUES = re.compile(r"(to|unwind) label |cleanup\b|catch |filter |\]")
_IGNORED = ("#dbg_", "uselistorder")
_ORDERINGS = ("unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst")
_CONVENTION = re.compile(r"\w*cc|cc")
_REPLACEABLE = frozenset("external extern_weak weak linkonce common externally_initialized".split())
_PLAIN = BINARY | set("fneg freeze select extractelement insertelement shufflevector".split())
_WITH_LISTS = ("switch", "indirectbr", "callbr")
_TERMINATORS = ("br", "switch", "indirectbr", "ret", "resume", "unreachable")
_ENDS_A_BLOCK = re.compile(rf"(%{NAME} = )?({'|'.join(_TERMINATORS)}|invoke|callbr)\b")


class Reader:
    """For one definition. What it cannot read raises `UnsupportedError`."""

    def __init__(self, definition: Definition) -> None:
        self.definition, self.layout = definition, definition.module.layout
        self._unnamed = 0

    def _tokens(self, text: str) -> ValueReader:
        return ValueReader(text, self.layout)

    def body(self) -> Body:
        line, listed = outline(self.definition.text)
        try:
            name, signature = self.own_head(line)
            blocks: list[Block] = []
            for label, lines in listed:
                blocks.append(Block(self._named(label and "%" + label), []))
                for line in lines:
                    blocks[-1].instructions.append(made := self.instruction(line))
                    made.place = len(blocks) - 1, len(blocks[-1].instructions) - 1
                if not lines or not _ENDS_A_BLOCK.match(lines[-1]):
                    raise ValueError(line)
            if not blocks:
                raise ValueError(line)
        except UNREADABLE:
            raise UnsupportedError(f"the line '{line[:100]}'") from None
        return Body(name, signature, blocks)

    def own_head(self, line: str) -> tuple[str, Prototype]:
        """With a name for each parameter. It must be read before any instruction."""
        name, signature = self._head(line)
        parameters = (replace(each, name=self._named(each.name)) for each in signature.parameters)
        return name, replace(signature, parameters=tuple(parameters))

    def _named(self, name: str) -> str:
        """What has no name has the next number."""
        name = name or f"%{self._unnamed}"
        if name[1:].isdigit():
            self._unnamed = int(name[1:]) + 1
        return name

    @cached_method
    def declaration(self, name: str) -> Prototype | None:
        line = self.definition.line_of(name)
        is_function = line.startswith(("declare", "define"))
        return self._head(line)[1] if is_function else None

    @cached_method
    def variable(self, name: str) -> Variable | None:
        """None for a function or an alias, or if it cannot be read."""
        try:
            return self._variable(self.definition.line_of(name))
        except UNREADABLE:
            return None

    def _variable(self, line: str) -> Variable | None:
        tokens = self._tokens(line)
        tokens.take()
        tokens.expect("=")
        words = tokens.read_attributes()
        if "global" not in words and "constant" not in words:
            return None
        type_ = tokens.read_type()
        is_known = "constant" in words and _REPLACEABLE.isdisjoint(words)
        initial = tokens.read_value(type_) if is_known else None
        is_local = "internal" in words or "private" in words
        stated = re.search(r', align (\d+)[^"]*$', line)
        alignment = int(stated[1]) if stated else type_.alignment
        return Variable(
            type_, alignment, "constant" in words, "thread_local" in words, initial, is_local
        )

    def _with_groups(self, attributes: Attributes) -> dict[str, str]:
        found = dict(attributes)
        for group in (each for each in attributes if each[:1] == "#"):
            found |= self._tokens(
                self.definition.line_of(group).partition("{")[2]
            ).read_attributes()
        return found

    def _head(self, line: str) -> tuple[str, Prototype]:
        tokens = self._tokens(line)
        tokens.take()
        while tokens.accept("!"):  # a declaration's metadata
            tokens.take(), tokens.take(), tokens.take()
        before = tokens.read_attributes()
        result = Parameter(tokens.read_type(), before)
        name = name_of(tokens.take())
        tokens.expect("(")
        parameters, is_variadic = [], False
        while not tokens.accept(")"):
            if not (is_variadic := tokens.accept("...")):
                parameter = _parameter(tokens)
                own = name_of(tokens.take()) if tokens.peek()[0] == "%" else ""
                parameters.append(replace(parameter, name=own))
                tokens.accept(",")
        attributes = self._with_groups(tokens.read_attributes())
        return name, Prototype(
            result, tuple(parameters), is_variadic, _convention(before), attributes
        )

    def instruction(self, line: str) -> Instruction:
        tokens = self._tokens(line)
        name = ""
        if tokens.peek(1) == "=":
            name = name_of(tokens.take())
            tokens.take()
        flags = {tokens.take()} if tokens.peek() in ("tail", "musttail", "notail") else set()
        made = Instruction(tokens.take(), text=line)
        flags |= tokens.read_flags()
        if made.opcode in ("icmp", "fcmp", "atomicrmw"):
            flags.add(tokens.take())
        if made.opcode in ("call", "invoke", "callbr"):
            self._call(made, tokens)
        elif made.opcode == "phi":
            _phi(made, tokens)
        elif made.opcode in ("landingpad", "alloca", "getelementptr", "load"):
            made.subject = tokens.read_type()
        if made.opcode != "landingpad":  # whose clauses are for the unwinder
            _rest(made, tokens, flags)
        made.flags = frozenset(flags)
        if made.type is VOID and not made.signature:
            made.type = _result_type(made)
        if made.type.kind != "void":
            made.name = self._named(name)
        return made

    def _call(self, call: Instruction, tokens: ValueReader) -> None:
        before = tokens.read_attributes()
        call.type = tokens.read_type()
        is_variadic = tokens.peek() == "(" and tokens.read_group().endswith("... )")
        if tokens.accept("asm"):
            marks = []
            while tokens.peek()[0] != '"':
                marks.append(tokens.take())
            text, _, constraints = (unquoted(tokens.take()) for _ in range(3))
            asm = Asm(text, constraints, "sideeffect" in marks, "alignstack" in marks)
            callee = Value(POINTER, asm)
        else:
            callee = tokens.read_value(POINTER)
        tokens.expect("(")
        parameters = []
        while not tokens.accept(")"):
            parameters.append(_parameter(tokens))
            call.operands.append(tokens.read_value(parameters[-1].type))
            tokens.accept(",")
        call.operands.append(callee)
        attributes = self._with_groups(tokens.read_attributes())
        if tokens.peek() == "[":
            attributes["bundles"] = tokens.read_group()
        # The callee's own attributes count too, unless it is called as another type.
        declared = self.declaration(callee.name) if callee.name[:1] == "@" else None
        own = [each.type for each in declared.parameters] if declared else []
        if declared and own == [each.type for each in parameters[: len(own)]]:
            before = {**declared.result.attributes, **before}
            attributes = {**declared.attributes, **attributes}
            for at, each in enumerate(declared.parameters):
                merged = {**each.attributes, **parameters[at].attributes}
                parameters[at] = Parameter(each.type, merged)
        result = Parameter(call.type, before)
        call.signature = Prototype(
            result, tuple(parameters), is_variadic, _convention(before), attributes
        )


def _statements(text: str) -> Iterator[str]:
    """The head, and then each label and each instruction, in one line each."""
    held = ""
    for line in text.split("\n"):
        line = line.strip()
        if ";" in line and not line.startswith("; <label>"):
            line = _COMMENT.sub(lambda at: at[1] or "", line).strip()
        if line == "}":
            break
        if not line or line.startswith(_IGNORED) or "call void @llvm.dbg." in line:
            continue
        is_unfinished = held.endswith((",", "(", "<")) or (
            held.startswith("switch") and held.count("[") > held.count("]")
        )
        if held and not _LABEL.match(line) and (is_unfinished or _CONTINUES.match(line)):
            held += " " + line
            continue
        if held:
            yield held
        held = line
        if label := _LABEL.match(line):
            yield label[0]
            held = "" if line[0] == ";" else line[label.end() :].strip()
    if held:
        yield held


@lru_cache(maxsize=1)  # it is shown, translated and indexed in turn
def outline(text: str) -> tuple[str, list[tuple[str, list[str]]]]:
    """A definition's head, and each block's label with its instructions. A label may be empty."""
    head, *lines = [*_statements(text)] or [""]
    blocks: list[tuple[str, list[str]]] = []
    is_open = False
    for line in lines:
        if (label := _LABEL.fullmatch(line)) or not is_open:
            blocks.append((unquoted(label[1]) if label else "", []))
        if not label:
            blocks[-1][1].append(line)
        is_open = not _ENDS_A_BLOCK.match(line) or bool(label)
    return head, blocks


def _convention(attributes: Attributes) -> str:
    found = (name + value for name, value in attributes.items() if _CONVENTION.fullmatch(name))
    return next(found, "ccc")


def _parameter(tokens: ValueReader) -> Parameter:
    pointee = tokens.read_pointee() if "byval" in tokens else None
    type_, attributes = tokens.read_type(), tokens.read_attributes()
    if attributes.get("byval") == "" and pointee:  # until LLVM 9 it named no type
        attributes = {"align": str(pointee.alignment), **attributes, "byval": str(pointee.size)}
    return Parameter(type_, attributes)


def _phi(phi: Instruction, tokens: ValueReader) -> None:
    phi.type = tokens.read_type()
    while tokens.accept("["):
        phi.operands.append(tokens.read_value(phi.type))
        tokens.expect(",")
        phi.labels.append(tokens.read_label())
        tokens.expect("]")
        tokens.accept(",")


def _rest(made: Instruction, tokens: ValueReader, flags: set[str]) -> None:
    """Operands, labels and what is attached, which all instructions spell alike."""
    is_pair = made.opcode in BINARY or made.opcode in ("icmp", "fcmp")
    while word := tokens.peek():
        if word in (",", "unwind") or (word in "[]" and made.opcode in _WITH_LISTS):
            tokens.take()
        elif word == "label":
            made.labels.append(tokens.read_label())
        elif tokens.accept("to"):
            made.type = made.type if tokens.peek() == "label" else tokens.read_type()
        elif tokens.accept("!"):
            kind = tokens.take()
            made.metadata[kind] = tokens.take() + tokens.read_group()
        elif tokens.accept("align"):
            made.alignment = int(tokens.take())
        elif word in _ORDERINGS or word == "singlethread":
            flags.add(tokens.take())
        elif tokens.accept("syncscope"):
            flags.add(unquoted(tokens.read_group()[2:-2]))
        elif is_pair and made.operands:
            made.operands.append(tokens.read_value(made.operands[0].type))
        elif word.isdigit():
            made.indices.append(int(tokens.take()))
        elif made.opcode == "va_arg" and made.operands:
            made.type = tokens.read_type()
        elif not tokens.accept("void"):
            made.operands.append(tokens.read_operand())


def _result_type(made: Instruction) -> Type:
    types = [each.type for each in made.operands]
    match made.opcode:
        case "load" | "landingpad":
            return made.subject
        case "alloca":
            return POINTER
        case "getelementptr":
            vector = next((each for each in types if each.kind == "vector"), POINTER)
            return vector.with_element(POINTER)
        case "icmp" | "fcmp":
            return types[0].with_element(TRUTH)
        case "select" | "atomicrmw":
            return types[1]
        case "cmpxchg":
            return struct_of([types[1], TRUTH])
        case "extractelement":
            return types[0].element
        case "shufflevector":
            return vector_of(types[0].element, types[2].length)
        case "extractvalue":
            member = types[0]
            for index in made.indices:
                member = member.member(index)[1]
            return member
        case opcode if opcode in _PLAIN or opcode == "insertvalue":
            return types[0]
        case opcode if opcode in CASTS or opcode not in (*_TERMINATORS, "store", "fence"):
            raise ValueError(opcode)
    return VOID
