from resetting import fresh_data  # noqa: F401
from serving import base_url, server  # noqa: F401
