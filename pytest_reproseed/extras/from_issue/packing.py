"""Two commits' files in a bundle, and back out of it, so that a replay can check them against their trees."""

from pydantic import RootModel

from pytest_reproseed.extras.bundle.draft import Draft
from pytest_reproseed.extras.bundle.format import SOURCE, SourceFile, objection_to
from pytest_reproseed.extras.bundle.opened import Bundle, Damaged
from pytest_reproseed.extras.bundle.snapshot import Record
from pytest_reproseed.extras.bundle.source import BINARY_SECRET, LOOKS_SECRET, notice_secrets, without_secrets
from pytest_reproseed.extras.from_issue.report import CommitRecord, ObjectId
from pytest_reproseed.extras.from_issue.tree import Entry, Mode, Tree, object_id, tree_id
from pytest_reproseed.scrub.secret_names import is_secret_path

TREES = "trees.json"
FIXED = "fixed/"
"""Only the files that differ from the base's."""


class _Listed(Record):
    mode: Mode
    id: ObjectId
    link: str | None = None
    exact: bool = True
    """False if it was redacted or left out."""


class _Trees(RootModel[dict[ObjectId, dict[str, _Listed]]]):
    """By tree id, and then by path."""


def pack(draft: Draft, base: Tree, fixed: Tree | None) -> None:
    trees: dict[str, dict[str, _Listed]] = {}
    for tree in filter(None, (base, fixed)):
        notice_secrets({path: entry.content or b"" for path, entry in tree.entries.items()})
        listed = trees[tree.id] = {}
        for path, entry in tree.entries.items():
            if tree is not base and base.entries.get(path) == entry:
                listed[path] = trees[base.id][path]
                continue
            content, why = _storable(path, entry)
            listed[path] = _Listed(mode=entry.mode, id=entry.id, exact=content == entry.content)
            if content is None:
                draft.source.left_out.setdefault(ascii(path)[1:-1], why)
            elif entry.mode is Mode.LINK:
                listed[path].link = content.decode()
            elif tree is base:
                draft.source.files[path] = SourceFile(content, entry.mode is Mode.EXECUTABLE)
            else:
                draft.add(FIXED + path, content)
            if content not in (None, entry.content) and path not in draft.source.redacted:
                draft.source.redacted.append(path)
    data = {
        identity: {path: one.model_dump(mode="json", exclude_defaults=True) for path, one in listed.items()}
        for identity, listed in trees.items()
    }
    draft.add_json(TREES, data)


def _storable(path: str, entry: Entry) -> tuple[bytes | None, str]:
    if entry.content is None:
        return None, "a submodule"
    if objection_to(path) or (entry.mode is Mode.LINK and not entry.content.isascii()):
        return None, "its name is not portable"
    if is_secret_path(path):
        return None, LOOKS_SECRET
    return without_secrets(entry.content, path), BINARY_SECRET


def unpack(bundle: Bundle, record: CommitRecord, base: Tree | None = None) -> tuple[Tree, list[str]]:
    """The tree, and the paths whose content is not the commit's. Give `base` to get the fixed one."""
    entries, inexact = {}, []
    for path, listed in bundle.record(TREES, _Trees).root.get(record.tree, {}).items():
        known = base.entries.get(path) if base else None
        if known and (known.mode, known.id) == (listed.mode, listed.id):
            entries[path] = known
            continue
        content = bundle.files.get((FIXED if base else SOURCE) + path)
        if listed.mode is Mode.LINK:
            content = None if listed.link is None else listed.link.encode(errors="replace")
        if listed.mode is Mode.SUBMODULE or objection_to(path):
            content = None
        entries[path] = Entry(listed.mode, listed.id, content)
        if listed.mode is not Mode.SUBMODULE and (
            content is None or object_id("blob", content, listed.id) != listed.id
        ):
            if listed.exact:
                raise Damaged(
                    f"{bundle.path}: {path[:200]!a} is not the file of commit {record.commit[:12]}."
                )
            inexact.append(path)
    if any(len(path) > 1024 for path in entries) or tree_id(entries, record.tree) != record.tree:
        raise Damaged(f"{bundle.path}: its files do not make up the tree of commit {record.commit[:12]}.")
    return Tree(record.commit, record.tree, entries), inexact
