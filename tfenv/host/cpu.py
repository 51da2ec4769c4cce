"""The instruction sets that TensorFlow builds ask for."""

import contextlib
import re

# As the kernel and py-cpuinfo name them; "pni" is SSE3.
_WANTED = frozenset({"pni", "ssse3", "sse4_1", "sse4_2", "popcnt", "avx", "avx2", "fma", "bmi2", "avx512f"})


def cpu_flags(x86: bool) -> tuple[str, ...] | None:
    """What both the kernel and CPUID report: the kernel can switch AVX off, and only CPUID sees an emulated CPU."""
    if not x86:
        return ()
    answers = [answer for answer in (_from_kernel(), _from_cpuid()) if answer]
    return tuple(sorted(_WANTED.intersection(*answers))) if answers else None


def _from_kernel() -> list[str] | None:
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="ascii", errors="replace") as file:
        for line in file:
            if re.match(r"flags\s*:", line):
                return line.partition(":")[2].split()
    return None


def _from_cpuid() -> list[str] | None:
    try:
        from cpuinfo.cpuinfo import CPUID

        cpuid = CPUID()
        # It runs a few bytes of machine code, which enforcing SELinux answers with a crash.
        return None if cpuid.is_selinux_enforcing else list(cpuid.get_flags(cpuid.get_max_extension_support()))
    except Exception:  # py-cpuinfo raises plain Exception where it cannot map executable memory
        return None
