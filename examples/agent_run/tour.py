"""Record, replay, minimize, share and fix a run, in a temporary copy of this folder. Needs no key."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import model


def agent(*words, expect=0):
    print(f"\n$ reproseed agent {shlex.join(words)}", flush=True)
    code = subprocess.call(
        [Path(sys.executable).with_name("reproseed"), "agent", *words], stdin=subprocess.DEVNULL
    )
    if code != expect:
        sys.exit(f"That exited with {code}, not {expect}.")


with tempfile.TemporaryDirectory() as scratch:
    unwanted = shutil.ignore_patterns("REPRO.md", "agent_runs", "tour.py", "model.py", "__pycache__", ".*")
    os.chdir(shutil.copytree(Path(__file__).parent, Path(scratch, "shop"), ignore=unwanted))
    os.environ.update(TMPDIR=scratch, ANTHROPIC_API_KEY="none")
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["git", "init", "--quiet"], check=True)
    upstream = ("--upstream", model.start())

    agent("record", "--name", "plum", *upstream, "--", "python", "agent.py", "Make a plum cost 3.")
    agent("inspect", "plum")
    checks = ("--assertion", "forbidden_path:shop/generated/**", "--assertion", "max_calls:5")
    agent("save", "plum", "--title", "The agent changes generated code", *checks)
    agent("test", expect=1)
    Path("agent_runs/settings.yaml").write_text("prices: {scripted: {input: 3, output: 15}}\n")
    agent("minimize", "plum", "--budget", "0.50", *upstream)
    agent("export", "plum")
    agent("verify", "plum")
    agent("fix", "plum", "--agent-command", "python mend.py")
