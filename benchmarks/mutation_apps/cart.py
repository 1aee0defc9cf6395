"""A shopping cart with stock, coupons and a cached total."""

PRICES = {"tea": 4, "mug": 10, "pot": 30, "tray": 16}
COUPONS = {"TEN": 10, "HALF": 50}


class App:
    def __init__(self):
        self.items = {}
        self.stock = dict.fromkeys(PRICES, 5)
        self.percent_off = 0
        self.spent_coupons = []
        self.is_express = False
        self.orders = []
        self.note = ""
        self.viewed = []
        self._total = None

    def add(self, item, count):
        if self.stock[item] < count:
            return False
        self.stock[item] -= count
        self.items[item] = self.items.get(item, 0) + count
        self._total = None
        return True

    def remove(self, item):
        if item not in self.items:
            return False
        self.stock[item] += self.items[item]
        del self.items[item]
        self._total = None
        return True

    def redeem(self, code):
        if code not in COUPONS or code in self.spent_coupons:
            return False
        self.spent_coupons.append(code)
        self.percent_off = COUPONS[code]
        self._total = None
        return True

    def ship_express(self, wanted):
        self.is_express = wanted
        self._total = None

    @property
    def total(self):
        if self._total is None:
            goods = sum(PRICES[item] * count for item, count in self.items.items())
            goods -= goods * self.percent_off // 100
            if self.is_express and goods < 40:
                goods += 7
            self._total = goods
        return self._total

    def check_out(self):
        self.orders.append(self.total)
        self.items = {}
        self.percent_off = 0
        self._total = None
        return len(self.orders) - 1

    def paid(self, order):
        return self.orders[order]

    def write_note(self, text):
        self.note = text

    def view(self, item):
        self.viewed.append(item)
