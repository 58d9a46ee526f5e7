"""Puts instrumented builds in place of the C++ libraries, in a process that asks for them.

test_sanitizers.py starts such a process, with the sanitizer's runtime loaded ahead of Python.
"""

import collections
import ctypes
import os
import sys
import weakref
from importlib.machinery import ModuleSpec

import numpy as np

from .compiling import compiler_says, extensions, including, shared_library

SANITIZER = os.environ.get("TEST_SANITIZER")
FLAGS = {
    # A null pointer faults anyway, and there are no virtual calls: those checks only take time.
    "address": [
        *("-fsanitize=address,undefined", "-fno-sanitize=null,vptr", "-fno-sanitize-recover=all"),
        *("-D_GLIBCXX_ASSERTIONS", "-O0", "-g1"),
    ],
    # Threads share work alike in every instruction set, so one form of the tensor kernels will do.
    "thread": ["-fsanitize=thread", "-DKENFLOW_PLAIN_BYTES=32", "-O0", "-g1"],
}
RUNTIMES = {"address": "libasan.so", "thread": "libtsan.so"}
ENTRY_POINTS = {"address": "__asan_init", "thread": "__tsan_init"}
# Instrumenting each inlined copy of a function takes far longer, and checks nothing more.
NO_INLINING = ["-Dalways_inline=noinline", "-Wno-attributes"]

LIBRARIES = set()
"""The libraries of which this process has asked for an instrumented build."""
THREADS = collections.defaultdict(set)
"""The numbers of threads on which each kernel has run, in an instrumented build."""


def path_of(library):
    """Where the compiler keeps a library, if it has it."""
    path = compiler_says(f"-print-file-name={library}").strip()
    return path if os.path.isabs(path) else None


def environment_for(sanitizer):
    # The C++ library comes early too, or the runtime cannot follow an exception.
    return os.environ | {
        "TEST_SANITIZER": sanitizer,
        "LD_PRELOAD": f"{path_of(RUNTIMES[sanitizer])} {path_of('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:allocator_may_return_null=1"
        ":quarantine_size_mb=32",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        # Python and the other libraries are not instrumented, so their locking cannot be followed.
        "TSAN_OPTIONS": "halt_on_error=1:ignore_interceptors_accesses=1:report_thread_leaks=0"
        ":report_mutex_bugs=0:detect_deadlocks=0:atexit_sleep_ms=0",
        "OPENBLAS_NUM_THREADS": "1",
    }


def exact_memory(size, alignment):
    """Bytes with no padding around them, so that AddressSanitizer sees the first one too many."""
    libc, address = ctypes.CDLL(None), ctypes.c_void_p()
    if size > sys.maxsize or libc.posix_memalign(
        ctypes.byref(address), *map(ctypes.c_size_t, (alignment, size))
    ):
        raise MemoryError
    block = (ctypes.c_uint8 * size).from_address(address.value)
    weakref.finalize(block, libc.free, address).atexit = False
    return np.frombuffer(block, np.uint8)


class _InstrumentedBuilds:
    def __init__(self):
        self._extensions = extensions()

    def find_spec(self, name, *_where):
        flags = self._extensions.get(name, {}).get("extra-compile-args")
        if not flags or (SANITIZER == "thread" and "-pthread" not in flags):
            return None
        sources = including(*self._extensions[name]["sources"])
        if name.endswith("_planner"):
            # Its files share most of their code, which is compiled once if they are joined.
            # aspif.cpp must come last, since its private names would hide those of the lanes.
            sources = ["".join(sorted(sources, key=lambda source: "aspif" in source))]
        library = shared_library(sources, flags + FLAGS[SANITIZER] + NO_INLINING)
        LIBRARIES.add(name)
        return ModuleSpec(name, None, origin=str(library))


def instrument():
    from kenflow.kernels.device import host

    launch = host.HostDevice._launch

    def allocate(_device, size):
        memory = exact_memory(size, host.ALIGNMENT)
        return memory.ctypes.data, memory

    def launch_instrumented(device, kernel, arguments, workers):
        # A name is looked up only in the library itself and in those that it was linked with.
        assert hasattr(host._library(), ENTRY_POINTS[SANITIZER]), "the plain build is in use"
        launched = launch(device, kernel, arguments, workers)
        THREADS[kernel.name].add(launched.threads)
        return launched

    del os.environ["LD_PRELOAD"]  # compilers and commands run without it
    sys.meta_path.insert(0, _InstrumentedBuilds())
    host._library.cache_clear()  # a conftest.py has loaded the plain build
    host.HostDevice._allocate, host.HostDevice._launch = allocate, launch_instrumented
