"""Have a module installed in every Python that a child starts, such as a server of the tests.

This file is put on PYTHONPATH as `sitecustomize`. It may be run by any Python from 3.8 on, so it and those modules import
only the standard library at load.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType

SITE_VARIABLE = "REPROSEED_SITE"
"""This names the folder with the copy. Our `.pth` file reads it, since a fixture may set PYTHONPATH anew."""
MODULES_VARIABLE = "REPROSEED_AT_START"


def installing(
    module: ModuleType, arguments: list[object], env: Mapping[str, str], scratch: os.PathLike[str]
) -> dict[str, str]:
    """Return the variables under which each Python calls `module.install(*arguments)`. They need `scratch`."""
    if not (site := env.get(SITE_VARIABLE)):
        import shutil

        os.makedirs(site := os.path.join(scratch, "site"), exist_ok=True)
        shutil.copyfile(__file__, os.path.join(site, "sitecustomize.py"))
    modules = {**json.loads(env.get(MODULES_VARIABLE, "{}")), module.__name__: [module.__file__, arguments]}
    path = [site, *filter(None, [env.get("PYTHONPATH")])]
    return {SITE_VARIABLE: site, MODULES_VARIABLE: json.dumps(modules), "PYTHONPATH": os.pathsep.join(path)}


def _install() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    for name, (path, arguments) in json.loads(os.environ.get(MODULES_VARIABLE, "{}")).items():
        spec = spec_from_file_location(name, path)
        assert spec and spec.loader
        spec.loader.exec_module(module := module_from_spec(spec))
        module.install(*arguments)
    # This file hides the environment's own module of that name, which must run all the same.
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _install()
