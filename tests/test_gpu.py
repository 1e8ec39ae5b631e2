"""A GPU, or its mock, changes a process for good. So its checks have one of their own."""

from pathlib import Path

from support import python


def test_the_gpu_path():
    variants = "lstm or joint or multidiscrete or prioritized or mixed"  # the benchmark has time for these too
    checks = Path(__file__).with_name("gpu_checks.py")
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", checks, "-k", f"not ({variants})")
