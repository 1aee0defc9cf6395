"""Find out where pip and npm get packages on this machine, without whatever lets them log in."""

import ast
import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit, urlunsplit

from pytest_reproseed.extras.sandbox.model import Mount
from pytest_reproseed.scrub.redaction import redact

_PIP_PLACES = ("index-url", "extra-index-url", "find-links", "proxy")
_PIP_PLAIN = ("trusted-host", "no-index", "timeout", "default-timeout", "retries")
_PROXIES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
# What pip uses unless it is told otherwise. A company's DNS may send these names to a mirror of its own.
_PYPI = ("https://pypi.org/", "https://files.pythonhosted.org/")
_CERTIFICATES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----")


class Indexes:
    """It holds the variables and folders that an installer gets."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)
        self.env = {name: os.environ[name] for name in ("no_proxy", "NO_PROXY") if name in os.environ}
        self.mounts = [Mount(folder, "/sandbox/certificates")]
        self.withheld = False
        """It tells whether an address had a credential in it."""
        for name in _PROXIES:
            self._places(name, os.environ.get(name, ""))
        for name in _CERTIFICATES:
            self._certificates(name, os.environ.get(name, ""))

    def addresses(self) -> list[str]:
        """Return the addresses of the indexes."""
        named = [
            value for name, value in self.env.items() if re.search("INDEX_URL|FIND_LINKS|registry", name)
        ]
        return [*_PYPI, *" ".join(named).split()]

    def proxies(self, program: str) -> dict[str, str]:
        """Return the proxy that this installer would use by scheme, and under "no" the hosts that need none."""
        own = {"http": ["PIP_PROXY"], "https": ["PIP_PROXY"], "no": []}
        if program == "npm":
            own |= {"http": ["npm_config_proxy"], "https": ["npm_config_https_proxy", "npm_config_proxy"]}
        found = {
            key: next(filter(None, map(self.env.get, [*names, f"{key}_proxy", f"{key.upper()}_PROXY"])), "")
            for key, names in own.items()
        }
        return {key: value for key, value in found.items() if value}

    def env_through(self, proxy: str) -> dict[str, str]:
        """Return the variables with that proxy in place of the user's, and no way round it."""
        rest = {name: value for name, value in self.env.items() if not name.lower().endswith("_proxy")}
        return rest | dict.fromkeys(_PROXIES, proxy)

    def add_pip(self) -> None:
        settings = self._pip_settings()
        for key, value in settings.items():
            name = f"PIP_{key.upper().replace('-', '_')}"
            if key in _PIP_PLACES:
                self._places(name, value)
            elif key in _PIP_PLAIN:
                self.env[name] = " ".join(value.split())
        self._certificates("PIP_CERT", settings.get("cert", ""))

    def add_npm(self) -> None:
        settings = {}
        with suppress(ValueError):
            settings = json.loads(self._ask("npm", "config", "list", "--json"))
        # npm leaves out every address that has a password, and would then use the public registry.
        settings |= {key: value for key, value in _npm_addresses(settings).items() if key not in settings}
        for key, value in settings.items():
            name = f"npm_config_{key.replace('-', '_')}"
            if key in ("registry", "proxy", "https-proxy") and isinstance(value, str):
                self._places(name, value)
            elif re.fullmatch(r"@[\w.-]+:registry", key):
                self._places(f"npm_config_{key}", str(value))
            elif key == "strict-ssl":
                self.env[name] = json.dumps(value)
        self._certificates("npm_config_cafile", settings.get("cafile") or "")

    def _ask(self, *command: str) -> str:
        """Run a command in a folder of ours, where no project's settings or modules lie."""
        try:
            answer = subprocess.run(command, cwd=self._folder, capture_output=True, timeout=120, check=False)
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return answer.stdout.decode(errors="replace")

    def _pip_settings(self) -> dict[str, str]:
        listed = self._ask(sys.executable, "-m", "pip", "config", "list") or self._ask(
            "pip", "config", "list"
        )
        settings = {}
        for section in ("global", "install"):
            for key, value in re.findall(rf"^{section}\.([\w-]+)=(['\"].*)$", listed, re.MULTILINE):
                settings[key] = ast.literal_eval(value)
        for name, value in os.environ.items():
            if name.startswith("PIP_") and value:
                settings[name[4:].lower().replace("_", "-")] = value
        return settings

    def _places(self, name: str, value: str) -> None:
        if places := [place for word in value.split() if (place := self._place(word))]:
            self.env[name] = " ".join(places)

    def _place(self, word: str) -> str | None:
        if word.startswith(("/", "~", ".", "file:")) or os.path.isdir(word):
            path = Path(os.path.abspath(os.path.expanduser(unquote(word.removeprefix("file://")))))
            if not _may_show(path):
                return None
            for folder in filter(_may_show, [path, *_linked_folders(path)]):
                if (mount := Mount(folder.resolve(), str(folder))) not in self.mounts:
                    self.mounts.append(mount)
            return path.as_uri()
        try:
            parts = urlsplit(word if "://" in word else f"http://{word}")
        except ValueError:
            return None
        bare = urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))
        # A token can also be a part of the path, or hold a slash that ends the host early.
        usable = redact(bare) == bare and "@" not in parts.path.replace("/@", "")
        self.withheld |= "@" in parts.netloc or bool(parts.query) or not usable
        return bare if usable else None

    def _certificates(self, name: str, path: str) -> None:
        """Copy only the certificates, since such a file may hold a private key as well."""
        with suppress(OSError):
            if found := _CERTIFICATE.findall(Path(path).expanduser().read_bytes()):
                (self._folder / f"{name}.pem").write_bytes(b"\n".join(found) + b"\n")
                self.env[name] = f"/sandbox/certificates/{name}.pem"


def _npm_addresses(settings: dict[str, Any]) -> dict[str, str]:
    found: dict[str, str] = {}
    for file in filter(None, (settings.get("globalconfig"), settings.get("userconfig"))):
        with suppress(OSError):
            text = Path(file).read_text(errors="replace")
            found.update(re.findall(r"^\s*([@\w:.-]+)\s*=\s*[\"']?(https?://[^\s\"']+)", text, re.MULTILINE))
    for name, value in os.environ.items():
        if name.lower().startswith("npm_config_") and "://" in value:
            found[name.lower().removeprefix("npm_config_").replace("_", "-")] = value
    return found


def _may_show(path: Path) -> bool:
    """Refuse a folder that holds the home, the temporary files or the checkout we are in."""
    private = (Path.home(), Path(tempfile.gettempdir()), Path.cwd())
    return path.exists() and not any(folder.resolve().is_relative_to(path.resolve()) for folder in private)


def _linked_folders(index: Path) -> list[Path]:
    """Find the folders that an index on disk links to from its page for each project."""
    folders = set()
    for page in index.glob("*/index.html"):
        for link in re.findall(r'href="(?:file://)?([^":#]+)["#]', page.read_text(errors="replace")):
            folders.add(Path(os.path.normpath(page.parent / unquote(link))).parent)
    return sorted(folder for folder in folders if not folder.is_relative_to(index))[:100]
