"""The back end for Linux."""

import functools
import json
import os
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from pytest_reproseed.extras.sandbox import procfs, system
from pytest_reproseed.extras.sandbox.entering import entered, hand_over, spare_user
from pytest_reproseed.extras.sandbox.interpreter import Interpreter
from pytest_reproseed.extras.sandbox.model import (
    Boundary,
    Ending,
    Enforced,
    Execution,
    Job,
    Mount,
    SandboxError,
)
from pytest_reproseed.extras.sandbox.syscalls import seccomp_filter
from pytest_reproseed.extras.sandbox.watch import Gauge, Watch, gauges_for, watched_limits


@functools.cache
def _describe(program: str) -> str:
    """Its name and version, once it is known to have the newest option that we use."""

    def ask(option: str) -> str:
        return subprocess.run([program, option], capture_output=True, text=True, check=False).stdout.strip()

    if "--size" not in ask("--help"):
        raise SandboxError(f"{ask('--version') or program} is too old. Install bubblewrap 0.7 or newer.")
    return ask("--version")


def _tool(name: str, package: str) -> str:
    """One that runs inside, and so must lie in a system folder."""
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
        self._filter = seccomp_filter()
        self._python = Interpreter(folder, packages)
        (folder / "bin").mkdir()
        self._tools = [Mount(folder / "bin", "/sandbox/bin"), *system.node(folder / "bin")]
        self._browsers, self.env = system.browsers() if browser else ([], {})
        for name, text in {
            "passwd": f"sandbox:x:{self._user}:{self._user}::/tmp/home:/bin/sh\n",
            "group": f"sandbox:x:{self._user}:\n",
            "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
        }.items():
            (folder / name).write_text(text)
        self.needs: Sequence[str] = ()
        self.before_pip: Sequence[list[str]] = [] if self._python.pip else [["python", "-Im", "ensurepip"]]

    def execute(self, job: Job) -> Execution:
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
            mapping = stack.enter_context(procfs.UserMapping(self._as_root and not procfs.may_mount()))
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
                return first is not None and procfs.tree_exceeds(first, job.limits.memory_bytes)

            try:
                for writer in writers:
                    writer.close()
                watch = Watch(process, job.limits, readers)
                mapping.apply()
                ending = watch.until_ended([Gauge(Ending.MEMORY_LIMIT, too_large, 0.1), *gauges_for(job)])
            finally:
                _end(process, lambda: reported("child-pid"))
            watch.drain()
            code = reported("exit-code") if ending is Ending.EXITED else None
        if ending is Ending.EXITED and code is None:
            raise SandboxError(_failure(watch.stderr.text()))
        return watch.execution(ending, code, self._boundary(job))

    def _arguments(self, job: Job) -> list[str]:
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

    def _file_system(self, job: Job) -> list[str]:
        hidden = system.private_folders()
        words = [*system.system_arguments(job.network), "--proc", "/proc", "--dev", "/dev"]
        words += [word for folder in hidden for word in ("--tmpfs", folder)]
        for folder in ("/tmp", "/dev/shm"):
            words += ["--perms", "1777", "--size", str(job.limits.tmp_bytes), "--tmpfs", folder]
        own = ("passwd", "group") if job.network else ("passwd", "group", "hosts")
        mounts = [Mount(self._folder / name, f"/etc/{name}") for name in own] + self._tools
        mounts += (
            self._python.mounts_for_installing() if job.installs else self._python.mounts() + self._browsers
        )
        for mount in [*mounts, *job.mounts]:
            words += system.parents_of(mount.target)
            words += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
        return words + [word for folder in (*hidden, "/dev", "/") for word in ("--remount-ro", folder)]

    def _command(self, job: Job) -> list[str]:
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

    def _boundary(self, job: Job) -> Boundary:
        isolation = job.isolation + (("no keyring or new user namespaces",) if self._filter else ())
        limits = job.limits
        counted = "the whole tree" if self._as_root or procfs.counts_by_namespace() else "all of this user's"
        enforced = (
            Enforced("memoryBytes", limits.memory_bytes, "the whole tree, by sampling"),
            Enforced("reservedBytes", 2 * limits.memory_bytes, "each process, by the kernel"),
            Enforced("processes", limits.processes, f"{counted}, threads included, by the kernel"),
            Enforced("tmpBytes", limits.tmp_bytes, "/tmp and /dev/shm each, by the kernel"),
        )
        return Boundary(self.name, isolation, watched_limits(limits) + enforced)


def _end(process: "subprocess.Popen[bytes]", report: Callable[[], int | None]) -> None:
    """When the first process of a PID namespace is gone, all the others are."""
    if running := process.poll() is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    first = report()
    # For a moment after its start, it is in a group of its own and does not yet die with its parent.
    if running and first and procfs.is_running(first):
        with suppress(OSError):
            os.kill(first, signal.SIGKILL)
    deadline = time.monotonic() + 30
    while first and procfs.is_running(first) and time.monotonic() < deadline:
        time.sleep(0.005)


def _failure(stderr: str) -> str:
    said = " ".join(stderr.split())[-300:] or "it was killed"
    refused = any(word in said for word in ("namespace", "not permitted", "uid map", "Permission denied"))
    advice = (
        "\nAllow user namespaces (a container's seccomp profile or AppArmor may forbid them), "
        "or set REPROSEED_SANDBOX to docker or podman."
    )
    return f"The sandbox did not start: {said}{advice if refused else ''}"
