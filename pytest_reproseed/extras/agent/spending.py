"""A budget in dollars. The most that a call can cost is set aside before the call is made."""

import json
import threading
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.dialects import Dialect, Json, inside, objects, walk
from pytest_reproseed.extras.agent.model import Reply
from pytest_reproseed.extras.agent.replies import usage
from pytest_reproseed.extras.agent.settings import Price, Settings

_MILLION = 1_000_000
# For what a provider adds to the prompt, such as instructions on using tools.
_ADDED_TOKENS = 2000
_CACHE_WRITE_FACTOR = 2
_OUTPUT_LIMITS = {
    Dialect.MESSAGES: ("max_tokens",),
    Dialect.CHAT: ("max_completion_tokens", "max_tokens"),
    Dialect.RESPONSES: ("max_output_tokens",),
}
# With these the provider reads more than we send, or bills more than tokens.
_OPEN_ENDED_KEYS = (
    *("previous_response_id", "conversation", "prompt", "background", "web_search_options", "audio"),
    *("prediction", "mcp_servers", "container", "models", "fallbacks", "compaction", "thread"),
)
_OPEN_ENDED_PARTS = {
    *("image", "image_url", "input_image", "document", "file", "input_file", "input_audio"),
    *("container_upload", "item_reference"),
}
_LOCAL_TOOLS = ("function", "custom", "bash_", "text_editor_", "memory_", "local_shell", "apply_patch")


class OutOfBudget(Exception):
    pass


@dataclass(frozen=True)
class Reservation:
    dollars: Decimal
    price: Price


class Purse:
    def __init__(self, budget: Decimal, settings: Settings, settings_path: Path) -> None:
        self.budget = budget
        self.spent = Decimal(0)
        """With what is set aside for calls that are under way, or that reported no usage."""
        self.calls = 0
        self._settings = settings
        self._settings_path = settings_path
        self._lock = threading.Lock()

    def price_of(self, body: Any) -> Price:
        model = inside(body, "model")
        if not isinstance(model, str) or model not in self._settings.prices:
            raise ReproseedError(
                f"The model {model} has no price, so the budget cannot be kept. Add to {self._settings_path}, "
                f"in dollars for a million tokens:\n  prices: {{{json.dumps(model)}: {{input: …, output: …}}}}"
            )
        return self._settings.prices[model]

    def most_for(self, dialect: Dialect, body: Json) -> Reservation:
        """Gives the request a limit on its output if it has none. No token is shorter than a byte."""
        price = self.price_of(body)
        if open_ended := _open_ended(body):
            raise ReproseedError(
                f"A request has {open_ended}, whose cost cannot be known beforehand, so it is not sent."
            )
        names = _OUTPUT_LIMITS[dialect]
        if all(body.get(name) is None for name in names):
            body[names[0]] = self._settings.max_output_tokens
        limits = [body[name] for name in names if body.get(name) is not None]
        choices = 1 if body.get("n") is None else body["n"]
        if not all(type(count) is int and count > 0 for count in [*limits, choices]):
            raise ReproseedError(
                f"A request's {names[0]} or n is no whole number above 0, so it is not sent."
            )
        # OpenAI writes to its cache unasked.
        cached = dialect is not Dialect.MESSAGES or any("cache_control" in item for item in walk(body))
        rate = max(price.input, _write_price(price) if cached else 0, price.cache_read or 0)
        sent = len(json.dumps(body, ensure_ascii=False).encode(errors="replace")) + _ADDED_TOKENS
        return Reservation((sent * rate + max(limits) * choices * price.output) / _MILLION, price)

    def reserve(self, reservation: Reservation) -> None:
        with self._lock:
            if self.spent + reservation.dollars > self.budget:
                raise OutOfBudget(
                    f"The budget ran out: the next call could cost {dollars(reservation.dollars)}, "
                    f"and {dollars(max(self.budget - self.spent, Decimal(0)))} is left."
                )
            self.spent += reservation.dollars
            self.calls += 1

    def settle(self, reservation: Reservation, reply: Reply) -> None:
        """A call that failed, broke off or told no usage may have cost all that was set aside."""
        if not (used := usage(reply)):
            return
        price = reservation.price
        read_price = price.input if price.cache_read is None else price.cache_read
        cost = used.input * price.input + used.output * price.output
        cost += used.cache_read * read_price + used.cache_write * _write_price(price)
        with self._lock:
            self.spent += cost / _MILLION - reservation.dollars


def dollars(amount: Decimal) -> str:
    return f"${amount:.2f}" if amount == round(amount, 2) else f"${amount:.4f}"


def _write_price(price: Price) -> Decimal:
    return price.input * _CACHE_WRITE_FACTOR if price.cache_write is None else price.cache_write


def _open_ended(body: Json) -> str:
    found = [key for key in _OPEN_ENDED_KEYS if body.get(key)]
    kinds = (str(tool.get("type") or "custom") for tool in objects(body.get("tools")))
    found += [f"the provider's tool {kind}" for kind in kinds if not kind.startswith(_LOCAL_TOOLS)]
    parts = (
        str(item.get("type")) for item in walk([body.get(key) for key in ("messages", "input", "system")])
    )
    found += [f"a part of the type {kind}" for kind in parts if kind in _OPEN_ENDED_PARTS]
    edits = (str(item.get("type")) for item in walk(body.get("context_management")))
    found += [f"the context edit {kind}" for kind in edits if kind.startswith("compact")]
    return found[0] if found else ""
