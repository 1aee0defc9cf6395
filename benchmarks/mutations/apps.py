"""The apps of the study, and what a test can do with each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "mutation_apps"


@dataclass(frozen=True)
class App:
    """The templates are Python, in which `{name}` stands for one of the `values` or for a result."""

    name: str
    """The name of its module, and of the fixture that gives an instance."""
    actions: Sequence[str]
    decoys: Sequence[str]
    """Actions that bear on little else."""
    queries: Sequence[str]
    values: Mapping[str, Sequence[object]]
    results: Mapping[str, str] = field(default_factory=dict)
    """Actions whose result gets a local name, for later statements to use."""
    in_browser: bool = False

    def source(self) -> str:
        return (FOLDER / f"{self.name}.py").read_text(encoding="utf-8")


CART = App(
    "cart",
    actions=[
        "cart.add({item}, {count})",
        "cart.add({item}, 1)",
        "cart.remove({item})",
        "cart.redeem({code})",
        "cart.ship_express({wanted})",
    ],
    decoys=["cart.write_note({text})", "cart.view({item})"],
    queries=[
        "cart.total",
        "cart.total",
        "cart.items",
        "cart.stock[{item}]",
        "cart.paid({order})",
        "cart.note",
    ],
    values={
        "item": ["tea", "mug", "pot", "tray"],
        "count": [1, 2, 3],
        "code": ["TEN", "HALF", "OLD"],
        "wanted": [True, False],
        "text": ["gift", "fragile"],
    },
    results={"order": "cart.check_out()"},
)
BANK = App(
    "bank",
    actions=[
        "bank.deposit({account}, {amount})",
        "bank.withdraw({account}, {amount})",
        "bank.transfer({account}, {target}, {amount})",
        "bank.reverse({receipt})",
        "bank.allow_overdraft({account}, {amount})",
        "bank.freeze({account})",
        "bank.thaw({account})",
    ],
    decoys=["bank.label({account}, {text})", "bank.speak({language})"],
    queries=[
        "bank.balances[{account}]",
        "bank.available({account})",
        "bank.worth()",
        "bank.fees",
        "bank.language",
    ],
    values={
        "account": ["home", "trip", "rent"],
        "target": ["home", "trip", "rent"],
        "amount": [5, 10, 20, 30],
        "text": ["main", "spare"],
        "language": ["en", "fr", "de"],
    },
    results={"receipt": "bank.transfer({account}, {target}, {amount})"},
)
STORE = App(
    "store",
    actions=[
        "store.put({key}, {value})",
        "store.increase({key})",
        "store.get({key})",
        "store.delete({key})",
        "store.expire({key}, {seconds})",
        "store.tick({seconds})",
        "store.begin()",
        "store.roll_back()",
    ],
    decoys=["store.log_at({level})", "store.ping()"],
    queries=[
        "store.get({key})",
        "store.get({key})",
        "store.names()",
        "store.rows",
        "store.hits",
        "store.pings",
    ],
    values={"key": ["a", "b", "c"], "value": [1, 2, 7], "seconds": [1, 2, 3], "level": ["info", "debug"]},
)
EDITOR = App(
    "editor",
    actions=[
        "editor.write({word})",
        "editor.write({word})",
        "editor.move({distance})",
        "editor.cut()",
        "editor.paste()",
        "editor.undo()",
        "editor.redo()",
        "editor.save()",
    ],
    decoys=["editor.use_theme({theme})", "editor.zoom_in()"],
    queries=["editor.text()", "editor.count({word})", "editor.cursor", "editor.is_saved", "editor.zoom"],
    values={"word": ["red", "fox", "ran", "far"], "distance": [-2, -1, 1, 2], "theme": ["light", "dark"]},
)
BOARD = App(
    "board",
    actions=[
        'page.get_by_label("Title").fill({title})\npage.get_by_role("button", name="Add").click()',
        'page.get_by_role("button", name={button}).click()',
    ],
    decoys=['page.get_by_role("button", name="Theme").click()', 'page.goto("/")'],
    queries=["page.get_by_test_id({text})"],
    values={
        "title": ["milk", "post", "bins", "call"],
        "button": ["Finish next", "Archive done", "Filter"],
        "text": ["tasks", "left", "archived", "theme"],
    },
    in_browser=True,
)
WITHOUT_A_BROWSER = (CART, BANK, STORE, EDITOR)
