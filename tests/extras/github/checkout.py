"""A checkout whose errors are full of ports, ids, nonces, times and line numbers."""

import random
import time
import uuid
from datetime import datetime, timezone

from tests.tiny_app import TinyApp

PAGE = """<!doctype html><link rel="icon" href="data:,">
<input id="email"> <input id="note"> <button id="pay">Pay</button> <a id="help" href="/healthy">Help</a>
<p id="status">New</p> <script src="/bundle.js"></script>"""
SCRIPT = """
document.all.pay.onclick = async () => {
  const reply = await fetch(`/api/orders/ORDER/submit?nonce=${Date.now()}&_t=${Math.random()}`, {method: "POST"});
  const data = await reply.json();
  document.all.status.innerText = reply.ok ? "Paid" : `Error ${reply.status}`;
  if (!reply.ok) console.error(`Request ${data.id} failed at ${data.at}`, new Error().stack.split("\\n")[1].trim());
  data.order.id;
};
"""


class Checkout(TinyApp):
    """Paying is answered with `status`, until the app is fixed. Each of these has other ids and lines."""

    def __init__(self, status=500):
        super().__init__()
        order = random.SystemRandom().randrange(1000, 999_999)
        self.status = status
        self.routes |= {
            "GET /checkout": PAGE,
            "GET /healthy": '<link rel="icon" href="data:,"><p>Fine</p>',
            "GET /bundle.js": "\n" * (order % 500) + SCRIPT.replace("ORDER", str(order)),
            f"POST /api/orders/{order}/submit": self.pay,
        }

    def pay(self, handler):
        if self.fixed:
            return handler.answer(200, {"order": {"id": 1}})
        now = datetime.now(timezone.utc).isoformat()
        handler.answer(
            self.status, {"error": "Ask @octocat", "id": str(uuid.uuid4()), "at": now, "ms": time.time()}
        )


GO = {"id": "go", "kind": "goto", "path": "/checkout"}
TYPE = {"id": "type", "kind": "fill", "selector": "#note", "value": "hello", "dependsOn": ["go"]}
PAY = {"id": "pay", "kind": "click", "selector": "#pay", "dependsOn": ["go"]}
HEALTHY = {"id": "healthy", "kind": "goto", "path": "/healthy"}
NO_ERRORS = {"id": "no-errors"}
