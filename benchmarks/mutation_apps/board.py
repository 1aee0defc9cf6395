"""A to-do board. `board_fixtures.py` serves it as a page."""


class App:
    def __init__(self):
        self.tasks = {}
        self.hides_done = False
        self.archived = 0
        self.theme = "light"
        self._left = None

    def press(self, button, title):
        if button == "Add" and title:
            self.tasks[title] = False
            self._left = None
        if button == "Finish next" and (waiting := [task for task, done in self.tasks.items() if not done]):
            self.tasks[waiting[0]] = True
            self._left = None
        if button == "Archive done":
            self.archived += sum(self.tasks.values())
            self.tasks = {task: done for task, done in self.tasks.items() if not done}
        if button == "Filter":
            self.hides_done = not self.hides_done
        if button == "Theme":
            self.theme = "dark" if self.theme == "light" else "light"

    def texts(self):
        if self._left is None:
            self._left = len(self.tasks) - sum(self.tasks.values())
        shown = [task for task, done in self.tasks.items() if not (done and self.hides_done)]
        return {
            "tasks": ", ".join(shown) or "none",
            "left": str(self._left),
            "archived": str(self.archived),
            "theme": self.theme,
        }
