"""Files that are told to be secret by their path."""

import re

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


def is_secret_path(path: str) -> bool:
    """`path` is relative, with forward slashes."""
    *folders, name = path.lower().split("/")
    if _FOLDERS.intersection(folders) or path.lower().endswith(".docker/config.json"):
        return True
    return bool(_FILE.fullmatch(name)) and not _TEMPLATE.fullmatch(name)
