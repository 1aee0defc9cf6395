"""Passwords stay out of a scenario, which names an environment variable for each."""

import os
import re
from urllib.parse import unquote_plus

from pytest_reproseed.errors import is_secret
from pytest_reproseed.scrub.redaction import redact_code
from pytest_reproseed.scrub.secret_names import is_secret_variable, is_word
from pytest_reproseed.scrub.secret_values import remember_secret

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
        """A password or a token may also have been typed into a plain field."""
        return self.reference(value) if isinstance(value, str) and self.stands_in(value) else value

    def stands_in(self, text: str) -> bool:
        """Whether the text holds a token or a password. "admin" outside a password field is just a name."""
        plain = [value for value in self._names if not is_secret(value) or is_word(value)]
        typed = (value for value in self._names if value not in plain)
        return any(value in text for value in typed) or (text not in plain and redact_code(text) != text)

    def out_of(self, path: str, stand_in: str) -> str:
        """A form that is sent with GET puts its password into the address, and a link may hold a token."""

        def kept(found: re.Match[str]) -> str:
            value = unquote_plus(found[0])
            return stand_in if value in self._names or self.stands_in(value) else found[0]

        return re.sub(r"(?<==)[^&#]+", kept, path)
