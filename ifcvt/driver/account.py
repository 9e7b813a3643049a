"""The stage after all entries of a build have been judged: the account of the image.

It is the same for every compiler. An entry gives its object, if that is what its command makes now,
and a verdict for each function in it.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

from backend.errors import InputError
from emulator.link.account import account_for
from emulator.link.digests import remark
from emulator.link.flash import Flash
from emulator.link.image import LinkedImage
from emulator.link.ledger import Account, ByteClass, Fate, ForeignPiece
from emulator.link.maps import LinkMap
from emulator.link.members import Member
from emulator.link.objects import ObjectFile
from ifcvt.compilers import linking
from ifcvt.driver.options import Options
from ifcvt.driver.results import Result
from ifcvt.driver.units import Unit
from ifcvt.inputs.builds import BuildCommand
from ifcvt.inputs.files import read_bytes, read_text
from ifcvt.inputs.given import Given
from ifcvt.inputs.kinds import BY_SUFFIX, FileKind
from ifcvt.inputs.manifests import HashedFile, hashed, of_bytes
from ifcvt.inputs.model import LeftOut, Omission
from ifcvt.inputs.names import some_of


def _with_assembly_matched(seconds: float, given: Given | LeftOut, unit: Unit) -> Unit:
    """No compiler changes assembly, so it is enough that its object is up to date."""
    if not isinstance(given, BuildCommand) or not unit.manifest:
        return unit
    if BY_SUFFIX.get(os.path.splitext(given.name)[1]) is not FileKind.ASSEMBLY:
        return unit
    from ifcvt.compilers.assembling import match_assembly

    try:
        match_assembly(given, seconds)
        part = LeftOut(Omission.MATCHED, given.name, "it is assembly, and its object is up to date")
    except InputError as error:
        part = LeftOut.of_error(error, given.name)
    manifest = unit.manifest
    if given.reading.output:
        file = hashed("object", given.reading.output)
        is_rebuilt = bool(file.sha256) and file.sha256 == given.reading.rebuilt
        manifest = manifest._replace(files=(manifest.files[0], file), is_rebuilt=is_rebuilt)
    return replace(unit, manifest=manifest, results=[replace(part, manifest=manifest)])


def _member_of(unit: Unit, *, has_all_functions: bool) -> Member | None:
    """None if nothing shows that its object is its source's. The image's code is then foreign."""
    files = unit.manifest.files if unit.manifest else ()
    file = next((each for each in files if each.role == "object" and each.sha256), None)
    if not file or not unit.manifest:
        return None
    if of_bytes(file.role, file.path, data := read_bytes(file.path)) != file:
        raise InputError("it changed while it was being checked", file.path)
    if any(each.is_unshipped for each in unit.results):
        # That fails the check whatever else happens, and the object tells whose the bytes are.
        with suppress(InputError):
            return Member(ObjectFile(data, file.path), {}, ByteClass.UNPROVED, ByteClass.UNPROVED)
    if not unit.manifest.is_rebuilt:
        return None
    verdicts: dict[str, bool] = {}
    is_judged = has_all_functions
    for part in unit.results:
        if isinstance(part, Result):
            for name in (part.function, *part.outlined):
                verdicts[name] = verdicts.get(name, True) and part.judgement.passed
        elif not part.why.is_harmless:
            is_judged = False
    built = ObjectFile(data, file.path)
    is_judged = is_judged and all(map(built.symbol_for, verdicts))
    return Member(built, verdicts, ByteClass.MATCHED if is_judged else ByteClass.UNPROVED)


def with_members(
    everything: Sequence[Given | LeftOut], units: Sequence[Unit], options: Options
) -> list[tuple[Unit, Member | None]]:
    with ThreadPoolExecutor(options.jobs or os.cpu_count()) as pool:
        matched = pool.map(partial(_with_assembly_matched, options.seconds), everything, units)
        return [(e, _member_of(e, has_all_functions=not options.function)) for e in matched]


def findings_of(
    account: Account, image: str, entries: Sequence[tuple[Unit, Member | None]]
) -> Iterator[LeftOut]:
    manifests = {member.path: unit.manifest for unit, member in entries if member}
    kinds = (Omission.DIFFERS, account.differences), (Omission.ABSENT, account.absences)
    for why, problems in kinds:
        for path, name, reason in problems:
            file = manifest.files[0].path if (manifest := manifests.get(path)) else image
            yield LeftOut(why, file, reason, function=name, manifest=manifest)
    if account.foreign and not account.is_partial:
        yield _foreign_finding(image, account.foreign)


def _foreign_finding(image: str, pieces: list[ForeignPiece]) -> LeftOut:
    largest_first = sorted(pieces, key=lambda each: (not each.reason, -each.size))
    names = [f"{e.name}, where {e.reason}" if e.reason else e.name for e in largest_first]
    size = sum(each.size for each in pieces)
    what = f"{size:,} bytes that no entry accounts for:" if size else "we cannot vouch for"
    reason = f"{what} {some_of(names)}"
    return LeftOut(Omission.FOREIGN, image, reason, pieces=tuple(pieces))


class Shipped:
    """The image, with the files that go with it."""

    def __init__(self, options: Options) -> None:
        """Raises `InputError` for a bad one, before anything is compiled."""
        assert options.image
        self._options, self._path = options, options.image
        if not (data := read_bytes(self._path)).startswith(b"\x7fELF"):
            raise InputError("it is not ELF: a .bin or a .hex goes with --flash", self._path)
        self._image = LinkedImage(data, self._path)
        self.files: list[HashedFile] = [of_bytes("image", self._path, data)]
        self._flash = None
        if options.flash:
            self._flash = Flash.of(data := read_bytes(options.flash), options.flash)
            self.files.append(of_bytes("flash", options.flash, data))
        self._map = self._link_map()
        self._link = linking.typed_command(options.link, self._path) if options.link else None

    def _link_map(self) -> LinkMap | None:
        """One that merely lies beside the image may be of an earlier link, and is then ignored."""
        beside = (os.path.splitext(self._path)[0] + ".map", self._path + ".map")
        for path in [self._options.map] if self._options.map else filter(os.path.isfile, beside):
            try:
                found = LinkMap(read_text(path), path, self._image)
            except InputError:
                if self._options.map:
                    raise
            else:
                self.files.append(hashed("map", path))
                return found
        return None

    def _linked_again(self, everything: Sequence[Given | LeftOut]) -> LinkedImage | None:
        """None if the command is not known. Raises `InputError` if it fails."""
        seconds = self._options.seconds
        if self._link:
            return LinkedImage(linking.linked_again(self._link, seconds), self._path)
        entries = [each for each in everything if isinstance(each, BuildCommand)]
        data = linking.fresh_link(self._path, entries, seconds)
        return None if data is None else LinkedImage(data, self._path)

    def accounted(self, everything: Sequence[Given | LeftOut], units: list[Unit]) -> list[Unit]:
        """The units, each with a list of its results, and then one more for the image."""
        options = self._options
        entries = with_members(everything, units, options)
        members = {member.path: member for _, member in entries if member}
        is_partial, fresh, failures = bool(options.function or options.entry), None, []
        try:
            fresh = None if is_partial else self._linked_again(everything)
        except InputError as error:
            failure = remark("the link", 0, "it cannot be repeated")
            failures.append(failure._replace(reason=f"{failure.reason}: {error.cause}"))
        account = account_for(
            self._image, list(members.values()), options.stamped, self._flash, self._map, fresh
        )
        account.is_partial = is_partial
        account.foreign += failures
        followed = [
            replace(unit, results=[_with_fate(each, member, account) for each in unit.results])
            for unit, member in entries
        ]
        findings = list(findings_of(account, self._path, entries))
        return [*followed, Unit(results=findings, account=account)]


def _with_fate(part: Result | LeftOut, member: Member | None, account: Account) -> Result | LeftOut:
    if isinstance(part, LeftOut):
        return part
    entry = member.built.symbol_for(part.function) if member else None
    fate = account.fates[member.path].get(entry.name) if member and entry else None
    return replace(part, in_image=fate or Fate.UNFOLLOWED)
