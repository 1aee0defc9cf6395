"""Keep live calls within a budget in dollars, by setting aside the most that each can cost before it is made.

That is a token for each byte of the request plus 2,000, and its whole limit on output. What was not used is
given back only when a complete reply reports its usage. Counting tokens is free.
"""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from pytest_reproseed import BudgetSpent
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model_calls import (
    Dialect,
    JsonObject,
    ModelCall,
    ModelReply,
    error_of,
    inside,
    nested_objects,
    objects,
    usage,
)
from pytest_reproseed.extras.agent.paths import Folders
from pytest_reproseed.extras.agent.proxy import AgentRequest, Forwarder, Responder, Upstream
from pytest_reproseed.extras.agent.store import AgentSettings, Price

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
_BAD_REQUEST = (400, 413, 422)


@dataclass(frozen=True)
class Reservation:
    dollars: Decimal
    price: Price


class CostBudget:
    def __init__(self, limit: Decimal, settings: AgentSettings, settings_path: Path) -> None:
        self.limit = limit
        self.spent = Decimal(0)
        """It includes what is set aside for calls that are under way, or that reported no usage."""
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

    def most_for(self, dialect: Dialect, body: JsonObject) -> Reservation:
        """Work out the most that a request can cost, given that no token is shorter than a byte.

        A request with no limit on its output gets one.
        """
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
        cached = dialect is not Dialect.MESSAGES or any(
            "cache_control" in item for item in nested_objects(body)
        )
        rate = max(price.input, _write_price(price) if cached else 0, price.cache_read or 0)
        sent = len(json.dumps(body, ensure_ascii=False).encode(errors="replace")) + _ADDED_TOKENS
        return Reservation((sent * rate + max(limits) * choices * price.output) / _MILLION, price)

    def reserve(self, reservation: Reservation) -> None:
        with self._lock:
            if self.spent + reservation.dollars > self.limit:
                raise BudgetSpent(
                    f"The budget ran out: the next call could cost {dollars(reservation.dollars)}, "
                    f"and {dollars(max(self.limit - self.spent, Decimal(0)))} is left."
                )
            self.spent += reservation.dollars
            self.calls += 1

    def settle(self, reservation: Reservation, reply: ModelReply) -> None:
        """Give back what was not used. A call that failed, broke off or told no usage may have used it all."""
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


def _open_ended(body: JsonObject) -> str:
    found = [key for key in _OPEN_ENDED_KEYS if body.get(key)]
    kinds = (str(tool.get("type") or "custom") for tool in objects(body.get("tools")))
    found += [f"the provider's tool {kind}" for kind in kinds if not kind.startswith(_LOCAL_TOOLS)]
    parts = (
        str(item.get("type"))
        for item in nested_objects([body.get(key) for key in ("messages", "input", "system")])
    )
    found += [f"a part of the type {kind}" for kind in parts if kind in _OPEN_ENDED_PARTS]
    edits = (str(item.get("type")) for item in nested_objects(body.get("context_management")))
    found += [f"the context edit {kind}" for kind in edits if kind.startswith("compact")]
    return found[0] if found else ""


class PayingProxy:
    """It stands between one live run and the provider. Nothing that can cost money passes unpaid."""

    def __init__(
        self, budget: CostBudget, upstream: Upstream, folders: Folders, trim: Callable[[Any], None]
    ) -> None:
        self.calls: list[ModelCall] = []
        self.stop: BudgetSpent | ReproseedError | None = None
        self.stopped = threading.Event()
        self.forwarder = Forwarder(upstream, folders, self.calls.append)
        self._budget, self._trim = budget, trim

    def answer(self, request: AgentRequest, responder: Responder) -> None:
        try:
            if self.stop:
                return responder.refuse(400, str(self.stop))
            if request.dialect:
                return self._paid(request, request.dialect, responder)
            if request.is_a_question:
                return self.forwarder.answer(request, responder)
            if not request.is_for_the_api:
                return responder.refuse(404, "only calls to the model's API are passed on.")
            raise ReproseedError(f"The agent sent {request.method} {request.path}, whose cost is not known.")
        except (BudgetSpent, ReproseedError) as error:
            self.stop = error
            self.stopped.set()
            responder.refuse(400, str(error))

    def _paid(self, request: AgentRequest, dialect: Dialect, responder: Responder) -> None:
        self._budget.price_of(body := request.body())
        self._trim(body)
        reservation = self._budget.most_for(dialect, body)
        self._budget.reserve(reservation)
        trimmed = replace(request, content=json.dumps(body).encode())
        self.forwarder.answer(trimmed, responder, lambda reply: self._budget.settle(reservation, reply))

    def answered(self) -> list[ModelCall]:
        """Return the calls that the model answered. A run that the provider broke off is no evidence."""
        calls = sorted((call for call in self.calls if call.asks_a_model), key=lambda call: call.number)
        if self.forwarder.errors:
            raise ReproseedError(f"A call could not be read: {self.forwarder.errors[0]!r}")
        if calls and (error := error_of(calls[-1].reply)) and calls[-1].reply.status not in _BAD_REQUEST:
            raise ReproseedError(f"The provider failed: {error}")
        return [call for call in calls if not error_of(call.reply)]
