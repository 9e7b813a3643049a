"""An input file, cut into functions."""

from dataclasses import dataclass

from backend.errors import InputError
from backend.mir import reader
from backend.mir.model import Module
from backend.mir.target import Target
from ifcvt.inputs.collector import collector_paused
from ifcvt.inputs.commands import RunLine, require_arm
from ifcvt.inputs.files import UNDECODABLE, display_name, read_bytes
from ifcvt.inputs.given import Content
from ifcvt.inputs.kinds import MACHINE_CODE, FileKind, text_kind, without_styling
from ifcvt.inputs.names import no_such_function
from ifcvt.inputs.unread import Unread, read_input


@dataclass
class Source:
    """One form of each function. For a log, see `Log.functions`."""

    file: str
    preamble: str
    functions: dict[str, Unread]

    @staticmethod
    def of_text(text: str, file: str, options: Target) -> "Source":
        """`options` overrule the file's first `RUN:` line, which overrules its IR module."""
        text = without_styling(text)
        kind = text_kind(text, "")
        if kind is FileKind.LOG:
            from ifcvt.inputs.logs import Log

            return Source(file, "", Log(text, file, options).functions())
        if kind is FileKind.ASSEMBLY:
            return Source.of_machine_code(text.encode("utf-8", UNDECODABLE), file, options)
        if kind is not FileKind.MIR:
            raise InputError(f"not Machine IR: it is {kind.value}", file, 1)
        return Source.of_mir(text, file, RunLine.of_text(text).target.overridden_by(options))

    @staticmethod
    def of_mir(text: str, file: str, target: Target) -> "Source":
        preamble, documents = reader.split_documents(text, file, require_arm(target, file))
        return Source(file, preamble, {each.name: each for each in documents})

    @staticmethod
    def of_machine_code(
        data: bytes, file: str, options: Target, signatures: tuple[str, ...] = ()
    ) -> "Source":
        from ifcvt.inputs.machine_code import MachineFile

        functions = MachineFile(data, file, require_arm(options, file), signatures).functions()
        if not functions:
            raise InputError("it holds no function", file)
        return Source(file, "", {**functions})

    @staticmethod
    def of_file(path: str, options: Target, signatures: tuple[str, ...] = ()) -> "Source":
        return Source.of_bytes(read_bytes(path), display_name(path), options, signatures)

    @staticmethod
    def of_bytes(
        data: bytes, file: str, options: Target, signatures: tuple[str, ...] = ()
    ) -> "Source":
        content = Content.parts_of(file, data)[-1]
        if content.kind in MACHINE_CODE:
            return Source.of_machine_code(content.data, file, options, signatures)
        if content.kind not in (FileKind.MIR, FileKind.LOG):
            raise InputError(f"not Machine IR: it is {content.kind.value}", file, 1)
        return Source.of_text(content.text, file, options)

    def named(self, name: str | None) -> list[Unread]:
        """All the functions, or only the one with this name."""
        if name is None:
            return list(self.functions.values())
        if name not in self.functions:
            raise no_such_function(name, self.functions, self.file)
        return [self.functions[name]]

    def module(self) -> Module:
        with collector_paused():
            return Module([read_input(each) for each in self.functions.values()], self.preamble)
