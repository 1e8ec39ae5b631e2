"""What kernels need to know of this processor."""

from llvmlite import binding


def _features() -> str:
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM can't list them on every system, and then goes by the processor's name
        return ""


NAME: str = binding.get_host_cpu_name()
FEATURES = _features()
HAS_AVX2 = "+avx2" in FEATURES.split(",")
HAS_AVX512 = "+avx512f" in FEATURES.split(",")
VECTOR = 64 if HAS_AVX512 else 32  # bytes; where registers are narrower, LLVM uses two for one
