"""Users' annotations. From Python 3.14 a function makes them on demand: it may fail, and does not reach workers."""

import inspect
import sys
from functools import partial

ANNOTATORS = ("__annotate__", "__annotate_func__")  # that function's names
KEPT = "__annotated_names__"

if sys.version_info < (3, 14):
    signature = inspect.signature

    def annotated_names(kind: type) -> tuple[str, ...]:
        return tuple(vars(kind).get("__annotations__", ()))

else:
    from annotationlib import Format, get_annotations

    signature = partial(inspect.signature, annotation_format=Format.FORWARDREF)

    def annotated_names(kind: type) -> tuple[str, ...]:
        """The class keeps them, so that they travel with it."""
        names = vars(kind).get(KEPT) or tuple(get_annotations(kind, format=Format.FORWARDREF))
        if names:
            type.__setattr__(kind, KEPT, names)
        return names
