"""Passwords stay out of a scenario, which names an environment variable for each."""

import os
import re
from urllib.parse import unquote_plus

from pytest_reproseed.evidence.redaction import remember_secret
from pytest_reproseed.evidence.secret_shapes import is_word
from pytest_reproseed.evidence.secret_values import is_secret_variable
from pytest_reproseed.runtime.errors import is_secret

_VARIABLE = "REPROSEED_PASSWORD"
_HINT = re.compile(
    r"pass(?:w(?:or)?[dt]|phrase|code)|(?<![a-z])(?:pass|pwd?|pin|otp|cv[cv])(?![a-z])|secret|api[ _-]?key"
    r"|kennwort|mot de passe|contrase[nñ]a|senha|wachtwoord|has[lł]o|\u043f\u0430\u0440\u043e\u043b"
    r"|密码|密碼|パスワード|비밀번호"
)


def sounds_secret(description: str) -> bool:
    """For a field that is known only by its selectors, or for a prompt's question."""
    return bool(_HINT.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", description).lower()))


class Passwords:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def __repr__(self) -> str:
        return f"<Passwords {self.variables}>"

    @property
    def variables(self) -> list[str]:
        return list(self._names.values())

    def reference(self, value: str) -> dict[str, str] | str:
        """One variable for each value, so that a wrong attempt stays wrong."""
        if not value:
            return ""
        if value not in self._names:
            remember_secret(value)
            self._names[value] = self._name_for(value)
        return {"env": self._names[value]}

    def _name_for(self, value: str) -> str:
        for name, held in sorted(os.environ.items()):
            if held == value and name.isascii() and name.isidentifier() and is_secret_variable(name):
                return name
        names = (_VARIABLE + f"_{number}" * (number > 1) for number in range(1, 1_000_000))
        return next(name for name in names if name not in self._names.values() and name not in os.environ)

    def instead_of(self, value: object) -> object:
        """A password may also have been typed into a plain field. "admin" there is just a name."""
        is_known = isinstance(value, str) and value in self._names and is_secret(value) and not is_word(value)
        return self.reference(str(value)) if is_known else value

    def out_of(self, path: str, stand_in: str) -> str:
        """A form that is sent with GET puts its password into the address."""
        return re.sub(
            r"(?<==)[^&#]+",
            lambda found: stand_in if unquote_plus(found[0]) in self._names else found[0],
            path,
        )
