"""Write a starter scenario. Overwrites nothing."""

import argparse
import json
import shlex
from pathlib import Path

from pytest_reproseed.runtime.errors import ReproseedError

_STARTER = """\
# Steps that show a bug, and a check that defines it.
#   reproseed doctor FILE              checks the set-up
#   pytest FILE                        runs it once
#   pytest FILE --reproseed-minimize   writes a short regression test next to it

target:
  # Starts your app, in this file's folder. It gets PORT, REPROSEED_APP_ID and
  # REPROSEED_RESET_AUTHORIZATION in its environment, and {port} is replaced.
  # For an app that you start yourself, set those last two and REPROSEED_ORIGIN.
  command: [python, app.py]

# Before each replay the app is reset: through GET /__reproseed/identity and
# POST /__reproseed/reset, or by a reproseed_reset fixture in your conftest.py.

# Write down all that you did. The steps that do not matter will be found.
# Put selectors in quotes: in YAML, # starts a comment.
steps:
  - {id: open, kind: goto, path: /}
  - {id: email, kind: fill, selector: "#email", value: a@example.com}
  # From here on these requests reach the app at once, and their responses are held.
  - {id: slow, kind: delay, method: POST, urlIncludes: /api/records, ms: 2000}
  - {id: submit, kind: click, selector: "#submit"}
  - {id: gap, kind: wait, ms: 800}
  - {id: submit-again, kind: click, selector: "#submit"}

# What a correct app gives. To check the page instead:
#   oracle: {id: dom-text, selector: "#status", expect: Saved}
oracle:
  id: record-count
  request: {method: GET, path: /api/records}
  match: {field: email, value: a@example.com}
  expect: 1
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="scenario.yaml", help="default: scenario.yaml"
    )


def run(arguments: argparse.Namespace) -> int:
    import yaml

    path = Path(arguments.file)
    if path.suffix not in (".yaml", ".yml", ".json"):
        raise ReproseedError(
            f"{path}: a scenario's name ends in .yaml, .yml or .json, as in checkout.scenario.yaml."
        )
    text = json.dumps(yaml.safe_load(_STARTER), indent=2) + "\n" if path.suffix == ".json" else _STARTER
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        cause = (
            "is there already, and was left as it is"
            if path.exists()
            else f"cannot be written: {error.strerror}"
        )
        raise ReproseedError(f"{path} {cause}. Give another name.") from None
    print(f"Wrote {path}. Edit it, then run: reproseed doctor {shlex.quote(str(path))}")
    return 0
