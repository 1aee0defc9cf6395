"""Make sure that the sandbox starts and has Node.js: install what is missing, where root may."""

import os
import shutil
import subprocess
import sys

PACKAGES = {"bwrap": "bubblewrap", "prlimit": "util-linux", "git": "git", "npm": "npm"}


def install(packages: list[str]) -> None:
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        print(f"Some tests need these packages: {' '.join(packages)}", file=sys.stderr)
        return
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    # One unreachable source fails the update, and the packages may come from another.
    for words in (["update", "-qq"], ["install", "-qq", "--no-install-recommends", *packages]):
        print("apt-get", *words, flush=True)
        subprocess.run(["apt-get", *words], env=env, check=False)


def main() -> str | None:
    if sys.platform != "linux":
        return None
    if missing := [package for program, package in PACKAGES.items() if not shutil.which(program)]:
        install(missing)
    from pytest_reproseed.extras.sandbox.box import check

    return check().problem


if __name__ == "__main__":
    sys.exit(main())
