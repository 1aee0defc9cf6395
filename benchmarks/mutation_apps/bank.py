"""Accounts with transfers that can be reversed, overdrafts and freezes."""


class App:
    def __init__(self):
        self.balances = {"home": 50, "trip": 20, "rent": 0}
        self.overdrafts = dict.fromkeys(self.balances, 0)
        self.frozen = []
        self.transfers = {}
        self.next_number = 1
        self.fees = 0
        self.labels = {}
        self.language = "en"

    def deposit(self, account, amount):
        if account in self.frozen:
            return False
        self.balances[account] += amount
        return True

    def withdraw(self, account, amount):
        if account in self.frozen or amount > self.available(account):
            return False
        self.balances[account] -= amount
        if self.balances[account] < 0:
            self.fees += 2
        return True

    def available(self, account):
        return self.balances[account] + self.overdrafts[account]

    def transfer(self, source, target, amount):
        number = self.next_number
        self.next_number += 1
        if target not in self.frozen and self.withdraw(source, amount):
            self.deposit(target, amount)
            self.transfers[number] = (source, target, amount)
        return number

    def reverse(self, number):
        if number not in self.transfers:
            return False
        source, target, amount = self.transfers[number]
        self.balances[target] -= amount
        self.balances[source] += amount
        del self.transfers[number]
        return True

    def allow_overdraft(self, account, amount):
        self.overdrafts[account] = amount

    def freeze(self, account):
        if account not in self.frozen:
            self.frozen.append(account)

    def thaw(self, account):
        if account in self.frozen:
            self.frozen.remove(account)

    def worth(self):
        return sum(self.balances.values()) - self.fees

    def label(self, account, text):
        self.labels[account] = text

    def speak(self, language):
        self.language = language
