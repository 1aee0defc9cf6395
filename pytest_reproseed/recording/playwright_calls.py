"""Tell which of Playwright's calls and options matter to a scenario. They have their names in its protocol."""

import re
from collections.abc import Callable, Mapping
from typing import Any

HOUSEKEEPING = re.compile(
    r"newPage|dispose.*|setDefault.*|updateSubscription|setTestId.*|bringToFront|.*[tT]racing.*|ariaSnapshot.*"
    r"|screenshot"
)
WAITS = re.compile(r"__waitInfo__|waitFor(?:EventInfo|Function|LoadState|Event|Navigation)")
READS = re.compile(
    r"is[A-Z]\w+|query\w+|inner(?:Text|HTML)|textContent|inputValue|getAttribute|title|content|boundingBox|cookies"
    r"|storageState|body|response|raw\w+Headers|fetchResponseBody|fetchLog|resolveSelector"
)

_NOT_FOR_THE_APP = re.compile(
    r"viewport|noDefaultViewport|baseURL|acceptDownloads|ignoreHTTPSErrors|proxy|record\w+|\w*[sS]elector\w+|testId\w+"
)
_USUAL = {
    "colorScheme": "light",
    "contrast": "no-preference",
    "deviceScaleFactor": 1,
    "forcedColors": "none",
    "javaScriptEnabled": True,
    "locale": "en-US",
    "reducedMotion": "no-preference",
    "serviceWorkers": "allow",
}

Listener = Callable[[Any, str, Mapping[str, Any]], None]
"""It gets Playwright's inner object, the method and the parameters."""


def unusual_options(options: Mapping[str, Any]) -> list[str]:
    """Name the options in which a context differs from the one that a replay makes."""
    return [
        key
        for key, value in options.items()
        if not _NOT_FOR_THE_APP.fullmatch(key) and (value != _USUAL[key] if key in _USUAL else value)
    ]


def listeners_of(page: Any) -> list[Listener] | None:
    """Return the list of those who hear each call that the page's Playwright makes, if it lets us listen."""
    connection = page._impl_obj._connection
    # No public event tells of a call, and this method has changed its name.
    name = next((name for name in dir(connection) if name.lstrip("_") == "send_message_to_server"), None)
    if name and name not in vars(connection):
        send, listeners = getattr(connection, name), list[Listener]()

        def told(owner: Any, method: str, params: Any = None, *more: Any, **options: Any) -> Any:
            for listener in listeners:
                listener(owner, method, params if isinstance(params, dict) else {})
            return send(owner, method, params, *more, **options)

        vars(connection).update({name: told, "_reproseed_listeners": listeners})
    found: list[Listener] | None = vars(connection).get("_reproseed_listeners")
    return found


def page_of(owner: Any) -> Any:
    """Return the inner page that a frame or an element belongs to, or None."""
    while owner and owner._type != "Page":
        owner = owner._parent
    return owner
