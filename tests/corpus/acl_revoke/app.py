"""A permission cache is not cleared on revoke, so no error is raised."""

import os

FIXED = os.environ.get("FIXED") == "1"


class Drive:
    def __init__(self):
        self.files, self.grants, self.cache, self.log = {}, set(), set(), []

    def write(self, name, text):
        self.files[name] = text

    def grant(self, user, name):
        self.grants.add((user, name))

    def revoke(self, user, name):
        self.grants.discard((user, name))
        if FIXED:
            self.cache.discard((user, name))

    def read(self, user, name):
        if (user, name) not in self.cache | self.grants:
            raise PermissionError(user)
        self.cache.add((user, name))
        self.log.append(user)
        return self.files[name]
