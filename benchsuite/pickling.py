"""How users' code travels to other processes."""

import io
import sys
from types import FunctionType
from typing import Any

import cloudpickle

if sys.version_info >= (3, 14):
    from annotationlib import Format, ForwardRef, get_annotations


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    if sys.version_info >= (3, 14):

        def reducer_override(self, value: Any) -> Any:
            """Cloudpickle evaluates annotations, which may name what is imported only for type checkers."""
            if isinstance(value, ForwardRef):  # as of a dataclass's field; it holds its whole scope
                return ForwardRef, (value.__forward_arg__,)
            if isinstance(value, FunctionType):
                try:
                    get_annotations(value)
                except (NameError, AttributeError):
                    value.__annotations__ = get_annotations(value, format=Format.STRING)
            return super().reducer_override(value)


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()
