"""What every back end does on the way in: give the files to a user, and start the command cleanly."""

import os
import secrets
import stat
from pathlib import Path

from pytest_reproseed.extras.sandbox import procfs
from pytest_reproseed.extras.sandbox.contents import walk
from pytest_reproseed.extras.sandbox.model import Job, SandboxError

# Neither distributions nor systemd hand these out.
_SPARE_USERS = range(60706, 61184)
_ENTER = 'mkdir -p /tmp/home; cd -- "$1" && shift && exec env -i -- "PWD=$PWD" "$@"'


def spare_user() -> int:
    """Root in disguise would still read root's files and pass the limit on processes."""
    return procfs.unused_user(secrets.choice(_SPARE_USERS) for _ in range(20))


def hand_over(folder: Path, user: int) -> None:
    """The folder itself stays root's, so nobody else gets in."""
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


def entered(job: Job) -> list[str]:
    """The arguments for `env`. The variables are set this late so that LD_PRELOAD reaches nothing of root's."""
    variables = [f"{name}={value}" for name, value in job.env.items()]
    # They come after the shell too, which drops a name like npm_config_@scope:registry.
    command = (
        ["/bin/sh", "-c", 'exec "$@"', "sandbox", *job.command] if "=" in job.command[0] else job.command
    )
    return ["-i", "/bin/sh", "-c", _ENTER, "sandbox", job.cwd, *variables, *command]
