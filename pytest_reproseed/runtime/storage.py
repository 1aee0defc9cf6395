"""What a scenario's context starts with: its viewport, and saved cookies and storage."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pytest_reproseed.runtime.errors import ReproseedError, Secret
from pytest_reproseed.runtime.origins import APP_HOSTS, Origin


def context_options(target: Mapping[str, Any], folder: Path, app: Origin) -> dict[str, Any]:
    options = {"viewport": target["viewport"]} if "viewport" in target else {}
    if app.scheme == "https":
        options["ignore_https_errors"] = True  # A test app signs its own certificate.
    if name := target.get("storage_state"):
        allowed = [str(Origin.parse(text, "target.allow")) for text in target.get("allow", ())]
        options["storage_state"] = moved_to(app, read_state(folder, name), allowed)
    return options


def read_state(folder: Path, name: str) -> dict[str, Any]:
    def hidden(entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {"value": Secret(entry["value"])} if isinstance(entry.get("value"), str) else entry

    try:
        state = json.loads((folder / name).read_bytes(), object_hook=hidden)
        cookies, origins = state.get("cookies", []), state.get("origins", [])
        entries = [*cookies, *(entry for one in origins for entry in one["localStorage"])]
        texts = [one[key] for one in entries for key in ("name", "value")]
        texts += [one.get("domain", "") for one in cookies] + [one["origin"] for one in origins]
        if state.keys() & {"cookies", "origins"} and all(isinstance(text, str) for text in texts):
            return {**state, "cookies": cookies, "origins": origins}
        cause = "is not a storage state"
    except OSError as error:
        cause = f"cannot be read ({error.strerror})"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        cause = "is not a storage state"
    raise ReproseedError(
        f"storageState {name} {cause}. Save it with `playwright codegen --save-storage=FILE URL`.",
        "storageState",
    )


def moved_to(app: Origin, state: dict[str, Any], allowed: list[str]) -> dict[str, Any]:
    """It may have been saved when the app had another port, or another name for this machine."""
    host = f"[{app.host}]" if ":" in app.host else app.host
    local = [one for one in state["cookies"] if one.get("domain", "").strip(".[]") in APP_HOSTS]
    if all(one["domain"] != host for one in local):
        state["cookies"] += [one | {"domain": host} for one in local]
    if all(one["origin"] != str(app) for one in state["origins"]):
        saved = [
            one for one in state["origins"] if urlsplit(one["origin"]).hostname in (*APP_HOSTS, app.host)
        ]
        saved = [one for one in saved if one["origin"] not in allowed]
        if len(saved) > 1:
            raise ReproseedError(
                f"storageState has storage for {' and '.join(one['origin'] for one in saved)}. "
                "List those that are not the app in target.allow, or remove them.",
                "storageState",
            )
        for one in saved:
            one["origin"] = str(app)
    return state
