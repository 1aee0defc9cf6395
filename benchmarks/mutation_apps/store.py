"""A key-value store with expiry, transactions and a cache of the two keys that were read last."""


class App:
    def __init__(self):
        self.rows = {}
        self.deadlines = {}
        self.now = 0
        self.hits = 0
        self.log_level = "info"
        self.pings = 0
        self._cache = {}
        self._before = None

    def put(self, key, value):
        self.rows[key] = value
        self.deadlines.pop(key, None)
        self._cache.pop(key, None)

    def get(self, key):
        if key in self._cache:
            self.hits += 1
            value = self._cache.pop(key)
        else:
            value = self.rows.get(key)
        self._cache[key] = value
        if len(self._cache) > 2:
            del self._cache[next(iter(self._cache))]
        return value

    def increase(self, key):
        self.put(key, (self.get(key) or 0) + 1)

    def delete(self, key):
        if key not in self.rows:
            return False
        del self.rows[key]
        self.deadlines.pop(key, None)
        self._cache.pop(key, None)
        return True

    def expire(self, key, seconds):
        if key not in self.rows:
            return False
        self.deadlines[key] = self.now + seconds
        return True

    def tick(self, seconds):
        self.now += seconds
        for key, deadline in list(self.deadlines.items()):
            if deadline <= self.now:
                self.delete(key)

    def begin(self):
        self._before = (dict(self.rows), dict(self.deadlines))

    def roll_back(self):
        if self._before is None:
            return False
        self.rows, self.deadlines = self._before
        self._before = None
        self._cache.clear()
        return True

    def names(self):
        return sorted(self.rows)

    def log_at(self, level):
        self.log_level = level

    def ping(self):
        self.pings += 1
