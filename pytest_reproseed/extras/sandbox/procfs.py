"""What /proc tells about a sandbox's processes, and what it lets us set."""

import json
import os
import platform
import pwd
import re
from collections.abc import Iterable
from pathlib import Path

_CAP_SYS_ADMIN = 21


def _text(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _numbers(path: str, names: str) -> list[int]:
    return [int(number) for number in re.findall(rf"^(?:{names}):\s+(\d+)", _text(path), re.MULTILINE)]


def _processes(proc: str) -> list[str]:
    try:
        return [f"{proc}/{name}" for name in os.listdir(proc) if name.isdigit()]
    except OSError:
        return []


def is_running(pid: int) -> bool:
    return bool(re.search(r"^State:\s+[^ZX\s]", _text(f"/proc/{pid}/status"), re.MULTILINE))


def tree_exceeds(first: int, limit: int) -> bool:
    """Whether a process and its descendants hold more memory than that, files on disk aside."""
    children: dict[int, list[int]] = {}
    for process in _processes("/proc"):
        for parent in _numbers(f"{process}/status", "PPid"):
            children.setdefault(parent, []).append(int(process.removeprefix("/proc/")))
    tree = [first]
    for pid in tree:
        tree += children.pop(pid, [])
    resident = {pid: sum(_numbers(f"/proc/{pid}/status", "RssAnon|RssShmem|VmSwap")) for pid in tree}
    if sum(resident.values()) * 1024 <= limit:
        return False
    # Forks share pages. Counting each page once is slow, so it is only done to confirm.
    shares = (sum(_numbers(f"/proc/{pid}/smaps_rollup", "Pss_Anon|Pss_Shmem|SwapPss")) for pid in tree)
    return sum(share or resident[pid] for pid, share in zip(tree, shares, strict=True)) * 1024 > limit


def unused_user(candidates: Iterable[int]) -> int:
    """The kernel counts processes by user, so each sandbox gets one of its own."""
    taken = {entry.pw_uid for entry in pwd.getpwall()}
    taken.update(uid for process in _processes("/proc") for uid in _numbers(f"{process}/status", "Uid"))
    return min(candidates, key=taken.__contains__)


def counts_by_namespace() -> bool:
    """Whether the limit on processes leaves out those of the same user outside the sandbox."""
    return [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [5, 14]


def may_mount() -> bool:
    found = re.search(r"^CapEff:\s+(\w+)", _text("/proc/self/status"), re.MULTILINE)
    return bool(found and int(found[1], 16) >> _CAP_SYS_ADMIN & 1)


class UserMapping:
    """For a container's root, who may mount only in a user namespace.

    bubblewrap would map root alone into it, which leaves no user to drop to.
    """

    def __init__(self, needed: bool) -> None:
        self.options: list[str] = []
        self.descriptors: list[int] = []
        self._ours: list[int] = []
        if needed:
            (hear, tell), (wait, release) = os.pipe(), os.pipe()
            self.descriptors, self._ours = [tell, wait], [hear, release]
            self.options = ["--unshare-user", "--info-fd", str(tell), "--userns-block-fd", str(wait)]

    def __enter__(self) -> "UserMapping":  # noqa: PYI034
        return self

    def __exit__(self, *_: object) -> None:
        for descriptor in self.descriptors + self._ours:
            os.close(descriptor)

    def apply(self) -> None:
        if not self.options:
            return
        while self.descriptors:
            os.close(self.descriptors.pop())
        hear, release = self._ours
        info = b""
        while b"}" not in info and (chunk := os.read(hear, 4096)):
            info += chunk
        try:
            pid = json.loads(info)["child-pid"]
            for name in ("uid_map", "gid_map"):
                ranges = map(str.split, _text(f"/proc/self/{name}").splitlines())
                Path(f"/proc/{pid}/{name}").write_text("".join(f"{at} {at} {n}\n" for at, _, n in ranges))
        except (OSError, ValueError):
            pass  # bubblewrap fails next, and says why.
        os.close(self._ours.pop(self._ours.index(release)))
