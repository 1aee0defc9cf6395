"""Tell from a name or a path whether it holds a secret, and from a value whether it gives anything away."""

import re

_PASSWORD = r"secret|passw(?:or)?d[12]?|passphrase|passcode|password[_-]?confirm(?:ation)?"
_KEY = (
    r"(?:api|access|secret|private|signing|encryption|master|subscription|auth|account|service|client)"
    r"[_-]?key(?:[_-]base)?"
)
_PASSWORD_NAME = re.compile(
    rf"(?:{_PASSWORD}|{_KEY}|[_-]pwd?|(?:db|database|smtp|mail|admin|user)[_-]?pass)$"
)
_SECRET_NAME = re.compile(
    rf"{_PASSWORD_NAME.pattern}"
    r"|(?:token|credentials?|authorization|(?<![a-z])jwt|session[_-]?(?:id|key)|sessid|[_-]pass)$"
)
_SECRET_VARIABLE = re.compile(
    r"(?:^|_)(?:SECRETS?|PASSWORD|TOKEN)_|_(?:KEY|PAT|DSN|AUTH|COOKIE|SALT|(?:WEB)?HOOK)$"
)
_ABOUT_A_SECRET = re.compile(r"_(?:FILE|PATH|DIR|URL|URI|NAME|TYPE|HEADER|ENDPOINT|LIMIT|TTL|LENGTH)$")

# Named like a secret, and no secret: a fetch option, and the headers that concern it.
_HARMLESS = {"", "true", "false", "null", "none", "undefined", "include", "omit", "same-origin"}
_PLACEHOLDER = re.compile(r"(?:\w+ )?(?:<[\w :-]+>|\$\{?\w+\}?|\$?\{\{?[^{}]*\}\}?|\*+|%s)")
# Containers, tutorials and tests set these. Hiding them would garble every log and protect nobody.
_STAND_IN = re.compile(
    r"postgres|pass(?:word|wd)?|secret|change-?me|default|enabled|disabled|root|admin|guest|x+"
    r"|(?:test(?:ing)?|example|dummy|fake|wrong|bad|invalid|incorrect)"
    r"(?:[_-]?(?:pass(?:word)?|pw|secret|token|key))?(?:1|123|1234)?"
)

TURN = re.compile(r"[a-z](?=[A-Z])|[A-Za-z](?=\d)|\d(?=[A-Za-z])")
"""This finds where a text turns to a capital, to digits or back to letters, which words seldom do."""
_CAPITALIZED = re.compile(r"[A-Z][a-z]{3,}")

_FOLDERS = {"secrets", ".secrets", ".ssh", ".aws", ".azure", ".gnupg", ".kube", ".auth"}
_FILE = re.compile(
    r"\.env(?:rc|[._-].*)?|.*\.(?:env|pem|key|p12|pfx|p8|jks|keystore|ppk|kdbx|tfvars|tfstate(?:\.backup)?|secrets?)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][\w-]*)?|[._]netrc|\.(?:npmrc|pypirc|pgpass|htpasswd|git-credentials)"
    r"|\.dockercfg|\.vault-token|kubeconfig"
    r"|(?:.*[._-])?(?:secrets?|credentials?|passwords?)(?:\.\w+)?\.(?:json|ya?ml|toml|ini|cfg|conf|txt|csv|xml|properties)"
    r"|\.?(?:secrets?|credentials|token)|(?:auth|token|cookies)\.(?:json|txt)"
    r"|(?:client[_-]secret|service[_-]?account|storage[_-]?state).*\.json"
)
_TEMPLATE = re.compile(r"\.env.*\.(?:example|sample|template|dist)")


def is_secret_name(name: str) -> bool:
    """Judge the name of a field or a parameter. Its last word decides, so `token_type` is not secret."""
    return bool(_SECRET_NAME.search(name[-40:].lower()))


def is_password_name(name: str) -> bool:
    """Say whether even a plain word is a secret under this name. Under `token`, it may be a parser's."""
    return bool(_PASSWORD_NAME.search(name[-40:].lower()))


def is_secret_variable(name: str) -> bool:
    name = name.upper()
    return is_secret_name(name) or bool(_SECRET_VARIABLE.search(name) and not _ABOUT_A_SECRET.search(name))


def is_credential_header(name: str) -> bool:
    name = name.lower()
    return name in ("cookie", "set-cookie") or name.endswith("-auth") or is_secret_name(name)


def is_word(value: str) -> bool:
    """Say whether the value could as well be ordinary text."""
    return len(value) <= 14 and value.isalpha()


def may_be_a_name(value: str) -> bool:
    """Say whether the value could as well be the name of a module or a variable."""
    return bool(re.fullmatch(r"[A-Za-z_.-]{0,19}", value))


def looks_random(value: str) -> bool:
    """Say whether the value turns as often as chance does, and is not mostly words, as `X11NotFoundError` is."""
    if len(value) < 16 or 4 * len(TURN.findall(value)) < len(value):
        return False
    return 2 * sum(map(len, _CAPITALIZED.findall(value))) <= len(value)


def says_nothing(value: str) -> bool:
    return value.lower() in _HARMLESS or bool(_PLACEHOLDER.fullmatch(value))


def is_stand_in(value: str) -> bool:
    """Say whether the value is one that everybody knows, such as `changeme` or `testpass123`."""
    return bool(_STAND_IN.fullmatch(value.lower()))


def is_secret_path(path: str) -> bool:
    """Judge a file by its path, which is relative and has forward slashes."""
    *folders, name = path.lower().split("/")
    if _FOLDERS.intersection(folders) or path.lower().endswith(".docker/config.json"):
        return True
    return bool(_FILE.fullmatch(name)) and not _TEMPLATE.fullmatch(name)
