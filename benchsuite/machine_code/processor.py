"""What kernels need to know of this processor."""

from llvmlite import binding

NAME: str = binding.get_host_cpu_name()
FEATURES: str = binding.get_host_cpu_features().flatten()
HAS_AVX2 = "+avx2" in FEATURES.split(",")
HAS_AVX512 = "+avx512f" in FEATURES.split(",")
VECTOR = 64 if HAS_AVX512 else 32  # bytes; where registers are narrower, LLVM uses two for one
