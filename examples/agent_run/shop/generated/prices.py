PRICES = {"plum": 2}
