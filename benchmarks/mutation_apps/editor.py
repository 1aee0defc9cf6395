"""An editor of a row of words, with a cursor, a clipboard, undo and redo."""


class App:
    def __init__(self):
        self.words = []
        self.cursor = 0
        self.clipboard = None
        self.is_saved = True
        self.theme = "light"
        self.zoom = 100
        self._past = []
        self._future = []

    def _remember(self):
        self._past.append((list(self.words), self.cursor))
        self._future.clear()
        self.is_saved = False

    def write(self, word):
        self._remember()
        self.words.insert(self.cursor, word)
        self.cursor += 1

    def move(self, distance):
        self.cursor = max(0, min(len(self.words), self.cursor + distance))

    def cut(self):
        if self.cursor == 0:
            return False
        self._remember()
        self.cursor -= 1
        self.clipboard = self.words[self.cursor]
        del self.words[self.cursor]
        return True

    def paste(self):
        if self.clipboard is None:
            return False
        self.write(self.clipboard)
        return True

    def undo(self):
        return self._travel(self._past, self._future)

    def redo(self):
        return self._travel(self._future, self._past)

    def _travel(self, source, target):
        if not source:
            return False
        target.append((list(self.words), self.cursor))
        self.words, self.cursor = source.pop()
        self.is_saved = False
        return True

    def save(self):
        self.is_saved = True

    def text(self):
        return " ".join(self.words)

    def count(self, word):
        return sum(other == word for other in self.words)

    def use_theme(self, theme):
        self.theme = theme

    def zoom_in(self):
        self.zoom += 10
