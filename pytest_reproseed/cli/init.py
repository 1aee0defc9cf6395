"""Write a starter scenario. Overwrites nothing."""

import argparse
import json
import shlex
import textwrap
from pathlib import Path

from pytest_reproseed.errors import ReproseedError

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
  # allow: ["http://127.0.0.1:9000"]   # an API on another port

# Before each replay the app is reset: through the endpoints that
# pytest_reproseed.middleware serves, by a reproseed_reset fixture in your
# conftest.py, or in one of these ways:
# reset: {command: [python, reset.py]}
# reset: none   # all state is in the browser

# To begin signed in, name a file that Playwright saved, or give steps that always run:
# storageState: auth.json
# setup:
#   - {kind: goto, path: /login}
#   - {kind: fill, selector: "#password", value: {env: APP_PASSWORD}}
#   - {kind: press, selector: "#password", key: Enter}
#   - {kind: waitFor, selector: "#account"}

# viewport: {width: 390, height: 844}

# Write down all that you did. The steps that do not matter will be found.
# Kinds of step:
# KINDS
# Put selectors in quotes: in YAML, # starts a comment.
steps:
  - {id: open, kind: goto, path: /}
  - {id: email, kind: fill, selector: "#email", value: a@example.com}
  # From here on these requests reach the app at once, and their responses are held.
  - {id: slow, kind: delay, method: POST, urlIncludes: /api/records, ms: 2000}
  - {id: submit, kind: click, selector: "#submit"}
  - {id: gap, kind: wait, ms: 800}
  - {id: submit-again, kind: click, selector: "#submit"}

# What a correct app gives. To check the page instead, or only that nothing goes wrong:
# oracle: {id: dom-text, selector: "#status", expect: Saved}
# oracle: {id: no-errors}
# Ids of oracles:
# ORACLES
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


def _with_lists(text: str) -> str:
    from pytest_reproseed.scenario.errors import words_for
    from pytest_reproseed.scenario.oracles import AnyOracle
    from pytest_reproseed.scenario.steps import AnyStep

    for mark, words in (("KINDS", words_for([AnyStep], "kind")), ("ORACLES", words_for([AnyOracle], "id"))):
        lines = textwrap.wrap(", ".join(words), 76, break_on_hyphens=False)
        text = text.replace(f"# {mark}\n", "".join(f"#   {line}\n" for line in lines))
    return text


def run(arguments: argparse.Namespace) -> int:
    import yaml

    from pytest_reproseed.scenario.loader import require_scenario_name

    path = Path(arguments.file)
    require_scenario_name(path)
    is_json = path.suffix.lower() == ".json"
    text = json.dumps(yaml.safe_load(_STARTER), indent=2) + "\n" if is_json else _with_lists(_STARTER)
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
