"""Users' annotations. From Python 3.14 they are evaluated on demand, which may fail."""

import inspect
import sys
from functools import partial
from typing import Any

ANNOTATORS = ("__annotate__", "__annotate_func__")  # a class's names for the function that evaluates them

if sys.version_info < (3, 14):
    signature = inspect.signature

    def own_annotations(owner: Any) -> dict[str, Any]:
        """Of a class or a function."""
        return inspect.get_annotations(owner)

else:
    from annotationlib import Format, get_annotations

    signature = partial(inspect.signature, annotation_format=Format.STRING)

    def own_annotations(owner: Any) -> dict[str, Any]:
        """If one can't be evaluated, as when only type checkers import its name, all are given as text."""
        try:
            return get_annotations(owner)
        except Exception:
            return get_annotations(owner, format=Format.STRING)
