"""Helpers for the tests of readers."""

from pathlib import Path


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def rows(results, *names):
    return [tuple(row) for row in results.runs[list(names)].astype(object).fillna("").itertuples(index=False)]
