"""Python runs this at its start. It installs a seccomp filter that refuses `io_setup`, as a container may."""

import ctypes
import errno
import platform
import struct

_IO_SETUP = {"x86_64": 206, "aarch64": 0}[platform.machine()]
_LOAD, _IF_EQUAL, _RETURN, _ERRNO, _ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
_SET_SECCOMP, _SET_NO_NEW_PRIVS, _FILTER = 22, 38, 2
_STEPS = [
    (_LOAD, 0, 0, 0),
    (_IF_EQUAL, 0, 1, _IO_SETUP),
    (_RETURN, 0, 0, _ERRNO | errno.EPERM),
    (_RETURN, 0, 0, _ALLOW),
]

steps = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _STEPS))
prctl = ctypes.CDLL(None).prctl
prctl(_SET_NO_NEW_PRIVS, *map(ctypes.c_long, (1, 0, 0, 0)))
prctl(_SET_SECCOMP, ctypes.c_long(_FILTER), struct.pack("HP", len(_STEPS), ctypes.addressof(steps)))
