"""A percentage coupon is ignored."""

import os

FIXED = os.environ.get("FIXED") == "1"


class Cart:
    def __init__(self):
        self.lines, self.off, self.note, self.address = {}, 0, "", None

    def add(self, sku, price, qty=1):
        self.lines[sku] = price * qty

    def remove(self, sku):
        del self.lines[sku]

    def apply_coupon(self, code):
        self.off = {"SAVE10": 10}[code]

    def set_note(self, note):
        self.note = note

    def ship_to(self, address):
        self.address = address

    def total(self):
        return sum(self.lines.values()) * (100 - (self.off if FIXED else 0)) // 100
