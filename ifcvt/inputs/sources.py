"""An input file, cut into functions."""

from collections.abc import Iterable
from dataclasses import dataclass

from backend.errors import InputError
from backend.mir import reader
from backend.mir.model import Module
from backend.mir.target import Target
from ifcvt.inputs.collector import collector_paused
from ifcvt.inputs.commands import RunLine, require_arm
from ifcvt.inputs.files import UNDECODABLE
from ifcvt.inputs.given import Content, File
from ifcvt.inputs.kinds import MACHINE_CODE, FileKind
from ifcvt.inputs.names import no_such_function
from ifcvt.inputs.unread import Unread, read_input


@dataclass
class Source:
    """One form of each function. For a log, see `Log.functions`."""

    file: str
    preamble: str
    functions: dict[str, Unread]

    @staticmethod
    def of(content: Content, options: Target, signatures: Iterable[str] = ()) -> "Source":
        """`options` overrule the file's first `RUN:` line, which overrules its IR module."""
        file = content.file
        if content.kind is FileKind.MIR:
            target = require_arm(RunLine.of_text(content.text).target.overridden_by(options), file)
            preamble, documents = reader.split_documents(content.text, file, target)
            return Source(file, preamble, {each.name: each for each in documents})
        if content.kind is FileKind.LOG:
            from ifcvt.inputs.logs import Log

            return Source(file, "", Log(content.text, file, options).functions())
        if content.kind not in MACHINE_CODE:
            raise InputError(f"not Machine IR: it is {content.kind.value}", file, 1)
        from ifcvt.inputs.machine_code import MachineFile

        holder = MachineFile(content.data, file, require_arm(options, file), tuple(signatures))
        if not (functions := holder.functions()):
            raise InputError("it holds no function", file)
        return Source(file, "", {**functions})

    @staticmethod
    def of_text(text: str, file: str, options: Target) -> "Source":
        return Source.of(Content(file, text.encode("utf-8", UNDECODABLE)), options)

    @staticmethod
    def of_file(path: str, options: Target, signatures: Iterable[str] = ()) -> "Source":
        return Source.of(File(path, is_result=True).read(), options, signatures)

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
