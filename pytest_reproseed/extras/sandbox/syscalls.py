"""A seccomp filter for what namespaces leave open: the user's keyring, and new user namespaces."""

import errno
import platform
import struct

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_CLONE3, _CLONE_NEWUSER, _X32 = 435, 0x10000000, 0x40000000

# The audit code; clone and unshare; add_key, request_key and keyctl.
_MACHINES = {
    "x86_64": (0xC000003E, (56, 272), (248, 249, 250)),
    "aarch64": (0xC00000B7, (220, 97), (217, 218, 219)),
}


def seccomp_filter() -> bytes | None:
    """None on a processor whose numbers we do not know."""
    if platform.machine() not in _MACHINES:
        return None
    architecture, cloning, keyring = _MACHINES[platform.machine()]
    missing, forbidden = (_RETURN, 0, 0, _FAIL | errno.ENOSYS), (_RETURN, 0, 0, _FAIL | errno.EPERM)
    allowed = (_RETURN, 0, 0, _ALLOW)
    # A jump says how many instructions to skip if true, and how many if false.
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), missing]
    program += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32), missing]
    # A filter cannot read the flags of clone3. Told that it is missing, libc uses clone.
    for number in (_CLONE3, *keyring):
        program += [(_IF_EQUAL, 0, 1, number), missing]
    for number in cloning:
        program += [(_IF_EQUAL, 0, 4, number), (_LOAD, 0, 0, _FIRST_ARGUMENT)]
        program += [(_IF_ANY_BIT, 0, 1, _CLONE_NEWUSER), forbidden, allowed]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, allowed])
