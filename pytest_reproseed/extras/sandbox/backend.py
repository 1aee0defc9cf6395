"""Give the files to a user, start the command cleanly, and watch its limits, for both back ends."""

import os
import pwd
import secrets
import stat
import time
from pathlib import Path

import psutil

from pytest_reproseed.extras.processes import Ending, Gauge, ProcessWatch
from pytest_reproseed.extras.sandbox.contents import disk_usage, walk
from pytest_reproseed.extras.sandbox.model import (
    Boundary,
    Enforced,
    Execution,
    Limits,
    SandboxError,
    SandboxJob,
)

# Neither distributions nor systemd hand these out.
_SPARE_USERS = range(60706, 61184)
_ENTER = 'mkdir -p /tmp/home; cd -- "$1" && shift && exec env -i -- "PWD=$PWD" "$@"'


def spare_user() -> int:
    """Choose an unused user id. Root in disguise would still read root's files and pass the limit on processes."""
    # The kernel counts processes by user, so each sandbox gets one of its own.
    taken = {entry.pw_uid for entry in pwd.getpwall()}
    taken |= {uids.real for process in psutil.process_iter(["uids"]) if (uids := process.info["uids"])}
    return min((secrets.choice(_SPARE_USERS) for _ in range(20)), key=taken.__contains__)


def hand_over(folder: Path, user: int) -> None:
    """Give the folder's contents to a user. The folder itself stays root's, so nobody else gets in."""
    try:
        for name, status in walk(folder):
            # A file with a second name may be the host's.
            linked = status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
            if status.st_uid != user and not linked:
                os.chown(folder / name, user, user, follow_symlinks=False)
    except OSError as error:
        raise SandboxError(
            f"Root cannot hand the sandbox to another user here ({error.strerror}). Run this as an ordinary user."
        ) from None


def entered(job: SandboxJob) -> list[str]:
    """Return the arguments for `env`. Variables are set this late to keep LD_PRELOAD from root's programs."""
    variables = [f"{name}={value}" for name, value in job.env.items()]
    # They come after the shell too, which drops a name like npm_config_@scope:registry.
    command = (
        ["/bin/sh", "-c", 'exec "$@"', "sandbox", *job.command] if "=" in job.command[0] else job.command
    )
    return ["-i", "/bin/sh", "-c", _ENTER, "sandbox", job.cwd, *variables, *command]


def gauges_for(job: SandboxJob) -> list[Gauge]:
    folders: list[Path] = [mount.source for mount in job.mounts if mount.writable]
    disk = Gauge(Ending.DISK_LIMIT, lambda: sum(map(disk_usage, folders)) > job.limits.disk_bytes, 1)
    return [disk, Gauge(Ending.STOPPED, job.stop, 0.05)]


def watched_limits(limits: Limits) -> tuple[Enforced, ...]:
    """Return the limits that hold with every back end."""
    return (
        Enforced("seconds", limits.seconds, "the whole tree, by the clock"),
        Enforced("outputBytes", limits.output_bytes, "each stream; beyond it the middle is dropped"),
        Enforced("diskBytes", limits.disk_bytes, "each file, by the kernel; all files, by sampling"),
    )


def execution_of(watch: ProcessWatch, ending: Ending, code: int | None, boundary: Boundary) -> Execution:
    stdout, stderr = watch.stdout, watch.stderr
    truncated, seconds = stdout.truncated or stderr.truncated, time.monotonic() - watch.began
    return Execution(ending, code, stdout.text(), stderr.text(), truncated, seconds, boundary)
