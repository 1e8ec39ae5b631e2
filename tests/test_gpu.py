"""A GPU, or its mock, changes a process for good. So its checks have one of their own."""

from pathlib import Path

import pytest
import torch
from support import python


@pytest.mark.skipif(not hasattr(torch._C, "_acc"), reason="this torch takes no device that is written in Python")
def test_the_gpu_path():
    variants = "lstm or joint or multidiscrete or prioritized or mixed"  # the benchmark has time for these too
    checks = Path(__file__).with_name("gpu_checks.py")
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", checks, "-k", f"not ({variants})")
