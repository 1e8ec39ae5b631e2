"""A class's own annotations. From Python 3.14 it holds a function that makes them, which does not reach workers."""

import sys

ANNOTATORS = ("__annotate__", "__annotate_func__")  # that function's names
KEPT = "__annotated_names__"

if sys.version_info < (3, 14):

    def annotated_names(kind: type) -> tuple[str, ...]:
        return tuple(vars(kind).get("__annotations__", ()))

else:
    from annotationlib import Format, get_annotations

    def annotated_names(kind: type) -> tuple[str, ...]:
        """The class keeps them, so that they travel with it."""
        names = vars(kind).get(KEPT) or tuple(get_annotations(kind, format=Format.FORWARDREF))
        if names:
            type.__setattr__(kind, KEPT, names)
        return names
