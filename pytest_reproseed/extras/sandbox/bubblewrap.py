"""Run a command in the sandbox with bubblewrap, the back end for Linux.

No cgroup is used. The tree's memory is sampled about every 0.1 s and its files about every second, so a limit
can be overshot, and memory or disk can be held where sampling does not look, such as in deleted files. The
kernel limits each process to twice the tree's memory. For a user other than root on Linux before 5.14, the
limit on processes counts all of that user's.

Under root, each sandbox runs as an unused user id of its own. On x86-64 and ARM64, a seccomp filter denies
the kernel's keyring and new user namespaces.
"""

import errno
import functools
import json
import os
import platform
import re
import resource
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from pytest_reproseed.extras.processes import Ending, Gauge, ProcessWatch
from pytest_reproseed.extras.sandbox import host
from pytest_reproseed.extras.sandbox.backend import (
    entered,
    execution_of,
    gauges_for,
    hand_over,
    spare_user,
    watched_limits,
)
from pytest_reproseed.extras.sandbox.host import Interpreter
from pytest_reproseed.extras.sandbox.model import (
    Boundary,
    Enforced,
    Execution,
    Mount,
    SandboxError,
    SandboxJob,
    last_words,
)

_CAP_SYS_ADMIN = 21
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_CLONE3, _CLONE_NEWUSER, _X32 = 435, 0x10000000, 0x40000000

# The audit code; clone and unshare; add_key, request_key and keyctl.
_MACHINES = {
    "x86_64": (0xC000003E, (56, 272), (248, 249, 250)),
    "aarch64": (0xC00000B7, (220, 97), (217, 218, 219)),
}


@functools.cache
def _describe(program: str) -> str:
    """Return its name and version, once it is known to have the newest option that we use."""

    def ask(option: str) -> str:
        return subprocess.run([program, option], capture_output=True, text=True, check=False).stdout.strip()

    if "--size" not in ask("--help"):
        raise SandboxError(f"{ask('--version') or program} is too old. Install bubblewrap 0.7 or newer.")
    return ask("--version")


def _tool(name: str, package: str) -> str:
    """Find a program that runs inside, and so must lie in a system folder."""
    if found := shutil.which(name, path="/usr/bin:/bin:/usr/sbin:/sbin"):
        return found
    raise SandboxError(f"The sandbox needs the program {name}. Install the package {package}.")


class Bubblewrap:
    def __init__(self, folder: Path, packages: Collection[str] | None, browser: bool) -> None:
        program = shutil.which("bwrap")
        if not program:
            raise SandboxError(
                "bubblewrap is not installed, and nothing is run without a sandbox. Install the package "
                "bubblewrap, or set REPROSEED_SANDBOX to docker or podman."
            )
        self._program = program
        self.name = _describe(program)
        self._folder = folder
        self._as_root = os.geteuid() == 0
        self._user = spare_user() if self._as_root else 1000
        self._filter = _seccomp_filter()
        self._python = Interpreter(folder, packages)
        (folder / "bin").mkdir()
        self._tools = [Mount(folder / "bin", "/sandbox/bin"), *host.node(folder / "bin")]
        self._browsers, self.env = host.browsers() if browser else ([], {})
        for name, text in {
            "passwd": f"sandbox:x:{self._user}:{self._user}::/tmp/home:/bin/sh\n",
            "group": f"sandbox:x:{self._user}:\n",
            "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
        }.items():
            (folder / name).write_text(text)
        self.needs: Sequence[str] = ()
        self.before_pip: Sequence[list[str]] = [] if self._python.pip else [["python", "-Im", "ensurepip"]]

    def execute(self, job: SandboxJob) -> Execution:
        if self._as_root:
            hand_over(self._folder, self._user)
        with ExitStack() as stack:
            stdin, status, rules = (
                stack.enter_context(tempfile.TemporaryFile(dir=self._folder)) for _ in "123"
            )
            for file, content in ((stdin, job.stdin), (rules, self._filter or b"")):
                file.write(content)
                file.seek(0)
            options = ["--json-status-fd", str(status.fileno())]
            options += ["--seccomp", str(rules.fileno())] if self._filter else []
            mapping = stack.enter_context(_UserMapping(self._as_root and not _may_mount()))
            pipes = [os.pipe(), os.pipe()]
            readers = [stack.enter_context(open(end, "rb", 0)) for end, _ in pipes]
            writers = [stack.enter_context(open(end, "wb", 0)) for _, end in pipes]
            # Scripts write to /dev/stderr, which opens the stream again and so needs to own it.
            for stream in (stdin, *writers) if self._as_root else ():
                os.fchown(stream.fileno(), self._user, self._user)
            process = stack.enter_context(
                subprocess.Popen(
                    [self._program, *options, *mapping.options, *self._arguments(job)],
                    # The environment of its first process can be read from inside.
                    env={},
                    cwd="/",
                    stdin=stdin,
                    stdout=writers[0],
                    stderr=writers[1],
                    pass_fds=(status.fileno(), rules.fileno(), *mapping.descriptors),
                    start_new_session=True,
                )
            )

            def reported(key: str) -> int | None:
                lines = os.pread(status.fileno(), 65536, 0).split(b"\n")[:-1]
                return next((found[key] for found in map(json.loads, lines) if key in found), None)

            def too_large() -> bool:
                first = reported("child-pid")
                return first is not None and _tree_exceeds(first, job.limits.memory_bytes)

            try:
                for writer in writers:
                    writer.close()
                watch = ProcessWatch(process, job.limits.seconds, job.limits.output_bytes, readers)
                mapping.apply()
                ending = watch.until_ended([Gauge(Ending.MEMORY_LIMIT, too_large, 0.1), *gauges_for(job)])
            finally:
                _end(process, lambda: reported("child-pid"))
            watch.drain()
            code = reported("exit-code") if ending is Ending.EXITED else None
        if ending is Ending.EXITED and code is None:
            raise SandboxError(_failure(watch.stderr.text()))
        return execution_of(watch, ending, code, self._boundary(job))

    def _arguments(self, job: SandboxJob) -> list[str]:
        words = ["--die-with-parent", "--new-session", "--unshare-ipc", "--unshare-pid", "--unshare-uts"]
        words += ["--unshare-cgroup-try", "--hostname", "sandbox", "--cap-drop", "ALL"]
        words += [] if job.network else ["--unshare-net"]
        if self._as_root:
            # For setpriv, which gives them up before anything of the job's is run.
            words += [
                word for name in ("SETUID", "SETGID", "SETPCAP") for word in ("--cap-add", f"CAP_{name}")
            ]
        else:
            words += ["--unshare-user", "--uid", str(self._user), "--gid", str(self._user)]
        return [*words, *self._file_system(job), "--chdir", "/", "--", *self._command(job)]

    def _file_system(self, job: SandboxJob) -> list[str]:
        hidden = host.private_folders()
        words = [*host.system_arguments(job.network), "--proc", "/proc", "--dev", "/dev"]
        words += [word for folder in hidden for word in ("--tmpfs", folder)]
        for folder in ("/tmp", "/dev/shm"):
            words += ["--perms", "1777", "--size", str(job.limits.tmp_bytes), "--tmpfs", folder]
        own = ("passwd", "group") if job.network else ("passwd", "group", "hosts")
        mounts = [Mount(self._folder / name, f"/etc/{name}") for name in own] + self._tools
        mounts += (
            self._python.mounts_for_installing() if job.installs else self._python.mounts() + self._browsers
        )
        for mount in [*mounts, *job.mounts]:
            words += host.parents_of(mount.target)
            words += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
        return words + [word for folder in (*hidden, "/dev", "/") for word in ("--remount-ro", folder)]

    def _command(self, job: SandboxJob) -> list[str]:
        words = []
        if self._as_root:
            words += [_tool("setpriv", "util-linux"), f"--reuid={self._user}", f"--regid={self._user}"]
            words += ["--clear-groups", "--inh-caps=-all", "--bounding-set=-all", "--no-new-privs", "--"]
        words += [_tool("prlimit", "util-linux"), "--core=0"]
        for name, kind, value in (
            # Twice the tree's limit, as it also counts what is reserved and never touched.
            ("data", resource.RLIMIT_DATA, 2 * job.limits.memory_bytes),
            ("nproc", resource.RLIMIT_NPROC, job.limits.processes),
            ("fsize", resource.RLIMIT_FSIZE, job.limits.disk_bytes),
        ):
            ours = resource.getrlimit(kind)[1]
            words.append(f"--{name}={value if ours == resource.RLIM_INFINITY else min(value, ours)}")
        return [*words, "--", _tool("env", "coreutils"), *entered(job)]

    def _boundary(self, job: SandboxJob) -> Boundary:
        isolation = job.isolation + (("no keyring or new user namespaces",) if self._filter else ())
        limits = job.limits
        counted = "the whole tree" if self._as_root or _counts_by_namespace() else "all of this user's"
        enforced = (
            Enforced("memoryBytes", limits.memory_bytes, "the whole tree, by sampling"),
            Enforced("reservedBytes", 2 * limits.memory_bytes, "each process, by the kernel"),
            Enforced("processes", limits.processes, f"{counted}, threads included, by the kernel"),
            Enforced("tmpBytes", limits.tmp_bytes, "/tmp and /dev/shm each, by the kernel"),
        )
        return Boundary(self.name, isolation, watched_limits(limits) + enforced)


def _end(process: "subprocess.Popen[bytes]", report: Callable[[], int | None]) -> None:
    """End the sandbox. When the first process of a PID namespace is gone, all the others are."""
    if running := process.poll() is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    first = report()
    # For a moment after its start, it is in a group of its own and does not yet die with its parent.
    if running and first and _is_running(first):
        with suppress(OSError):
            os.kill(first, signal.SIGKILL)
    deadline = time.monotonic() + 30
    while first and _is_running(first) and time.monotonic() < deadline:
        time.sleep(0.005)


def _failure(stderr: str) -> str:
    said = last_words(stderr) or "it was killed"
    refused = any(word in said for word in ("namespace", "not permitted", "uid map", "Permission denied"))
    advice = (
        "\nAllow user namespaces (a container's seccomp profile or AppArmor may forbid them), "
        "or set REPROSEED_SANDBOX to docker or podman."
    )
    return f"The sandbox did not start: {said}{advice if refused else ''}"


def _text(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""


def _is_running(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    return False


def _tree_exceeds(first: int, limit: int) -> bool:
    """Tell whether a process and its descendants hold more memory than that."""

    def held(pid: int, file: str, kinds: str) -> int:
        # psutil's own figures count mapped files, which would charge a browser for its program.
        return 1024 * sum(map(int, re.findall(rf"(?m)^(?:{kinds}):\s+(\d+)", _text(f"/proc/{pid}/{file}"))))

    tree = [first]
    with suppress(psutil.Error):
        tree += [child.pid for child in psutil.Process(first).children(recursive=True)]
    resident = {pid: held(pid, "status", "RssAnon|RssShmem|VmSwap") for pid in tree}
    # Forks share pages. Counting each page once is slow, so it is only done to confirm.
    shares = (held(pid, "smaps_rollup", "Pss_Anon|Pss_Shmem|SwapPss") or resident[pid] for pid in tree)
    return sum(resident.values()) > limit and sum(shares) > limit


def _counts_by_namespace() -> bool:
    """Tell whether the limit on processes leaves out those of the same user outside the sandbox."""
    return [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [5, 14]


def _may_mount() -> bool:
    found = re.search(r"^CapEff:\s+(\w+)", _text("/proc/self/status"), re.MULTILINE)
    return bool(found and int(found[1], 16) >> _CAP_SYS_ADMIN & 1)


class _UserMapping:
    """This is for a container's root, who may mount only in a user namespace.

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

    def __enter__(self) -> "_UserMapping":  # noqa: PYI034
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


def _seccomp_filter() -> bytes | None:
    """Build a filter for what namespaces leave open: the user's keyring, and new user namespaces.

    There is none for a processor whose numbers we do not know.
    """
    if platform.machine() not in _MACHINES:
        return None
    architecture, cloning, keyring = _MACHINES[platform.machine()]
    missing, forbidden = (_RETURN, 0, 0, _FAIL | errno.ENOSYS), (_RETURN, 0, 0, _FAIL | errno.EPERM)
    allowed = (_RETURN, 0, 0, _ALLOW)
    # A jump says how many instructions to skip if true, and how many if false.
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), missing]
    program += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32), missing]
    # A filter cannot read the flags of clone3. Told that it is missing, libc uses clone.
    for number in (_CLONE3, *keyring):
        program += [(_IF_EQUAL, 0, 1, number), missing]
    for number in cloning:
        program += [(_IF_EQUAL, 0, 4, number), (_LOAD, 0, 0, _FIRST_ARGUMENT)]
        program += [(_IF_ANY_BIT, 0, 1, _CLONE_NEWUSER), forbidden, allowed]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, allowed])
