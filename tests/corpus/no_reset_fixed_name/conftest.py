from serving import base_url, server  # noqa: F401
