"""Other people's agents fetch things when they start, so their tests run where there is no network."""

import os
import socket
import subprocess
import sys

from tests.project import ROOT


def ran_again_offline(request):
    """Return False if there is no network. Otherwise run the test again without one, and see that it passes."""
    if os.environ.get("WITHOUT_NETWORK"):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "the network is still there"
        return False
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    again = [sys.executable, "-m", "pytest", "-m", "", request.node.nodeid]
    env = os.environ | {"WITHOUT_NETWORK": "1"}
    ran = subprocess.run([*offline, *again], cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    assert ran.returncode == 0 and " 1 passed" in ran.stdout, ran.stdout + ran.stderr
    return True
