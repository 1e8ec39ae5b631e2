"""The one digest by which things are compared."""

import hashlib
from typing import Any


def digest(value: Any) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()[:16]
