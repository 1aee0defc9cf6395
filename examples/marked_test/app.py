"""A small shop. Its discount is not worked out again when an item is removed. With FIXED=1 it is."""

import os
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

FIXED = os.environ.get("FIXED") == "1"
PRICES = {"Kettle": 40, "Teapot": 30, "Mug": 10}

PAGE = """<!doctype html>
<title>Tea shop</title>
<link rel="icon" href="data:,">
<h1>Tea shop</h1>
<form method="post">{products}</form>
<h2>Cart</h2>
<form method="post"><ul aria-label="Cart">{items}</ul></form>
<form method="post"><label>Coupon <input name="coupon"></label> <button>Apply</button></form>
<form method="post"><label>Gift note <input name="note"></label> <button>Save note</button></form>
<p role="status">{message}</p>
<p>Total: <b data-testid="total">${total}</b></p>
"""


class Cart:
    def __init__(self) -> None:
        self.items: list[str] = []
        self.percent_off = 0
        self.discount = 0
        self.message = ""

    def change(self, action: str, value: str) -> None:
        if action == "add":
            self.items.append(value)
            self.message = f"{value} added"
        elif action == "remove":
            self.items.remove(value)
            self.message = f"{value} removed"
        elif action == "coupon":
            self.percent_off = 10 if value == "TEA10" else 0
            self.message = "10% off" if self.percent_off else "Unknown coupon"
        else:
            self.message = "Note saved"
        if action in ("add", "coupon") or FIXED:
            self.discount = self.subtotal() * self.percent_off // 100

    def subtotal(self) -> int:
        return sum(PRICES[name] for name in self.items)

    def page(self) -> str:
        return PAGE.format(
            products=" ".join(f'<button name="add" value="{name}">Add {name}</button>' for name in PRICES),
            items="".join(
                f'<li>{name} <button name="remove" value="{name}">Remove {name}</button></li>'
                for name in map(escape, self.items)
            ),
            message=escape(self.message),
            total=self.subtotal() - self.discount,
        )


class Handler(BaseHTTPRequestHandler):
    server: "Shop"

    def do_GET(self) -> None:
        body = self.server.cart.page().encode()
        self.send_response(200)
        self.send_header("content-type", "text/html; charset=utf-8")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        for action, value in parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()):
            self.server.cart.change(action, value)
        self.do_GET()

    def log_message(self, *_: object) -> None:
        pass


class Shop(ThreadingHTTPServer):
    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.cart = Cart()


if __name__ == "__main__":
    Shop(int(os.environ.get("PORT", "4012"))).serve_forever()
