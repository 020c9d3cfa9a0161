"""Keeps a sealed note through the C library, and waits until a node has confirmed it.

    python3 notes.py DIRECTORY NOTE [HOST:PORT NODE_ID]

The system's loader must find libsealkv.so, as through LD_LIBRARY_PATH.
"""

import ctypes
import sys
from contextlib import ExitStack
from ctypes import byref, c_bool, c_char_p, c_size_t, c_uint64, c_void_p

lib = ctypes.CDLL("libsealkv.so")
lib.sealkv_error_message.restype = c_char_p


class Draft(ctypes.Structure):
    _fields_ = [
        ("key", c_char_p),
        ("data", c_char_p),
        ("length", c_size_t),
        ("ttl_ms", c_uint64),
        ("seal_for", c_char_p),
        ("seal", c_bool),
        ("plain", c_bool),
    ]


class NodeOptions(ctypes.Structure):
    _fields_ = [
        ("listen", c_char_p),
        ("http", c_char_p),
        ("peers", c_char_p),
        ("trust", c_char_p),
        ("subscribe", c_char_p),
        ("role", c_char_p),
        ("allow_open_writes", c_bool),
    ]


class SignerInfo(ctypes.Structure):
    _fields_ = [("account_id", c_char_p), ("public_key", c_char_p)]


class Bytes(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("length", c_size_t)]


def check(status: int) -> None:
    if status != 0:
        sys.exit(f"error: {lib.sealkv_error_message().decode()}")


def main(directory: bytes, note: bytes, peer: bytes = b"", node_id: bytes = b"") -> None:
    with ExitStack() as cleanup:

        def handle(make: str, free: str, *arguments: object) -> c_void_p:
            """Calls a function whose last argument is `out`, and frees that at the end."""
            out = c_void_p()
            check(lib[f"sealkv_{make}"](*arguments, byref(out)))
            cleanup.callback(lib[f"sealkv_{free}"], out)
            return out

        store = handle("store_open", "store_close", directory, None)
        me = handle("signer_of_store", "signer_free", store)
        info = SignerInfo()
        check(lib.sealkv_signer_describe(me, byref(info)))
        key = b"/personal/%s/note" % info.account_id

        draft = Draft(key=key, data=note, length=len(note), seal=True)
        written = handle("write", "record_free", store, me, byref(draft))

        value = Bytes()
        record = handle("get", "record_free", store, key)
        check(lib.sealkv_record_open(record, me, None, byref(value)))
        print("stored:", ctypes.string_at(value.data, value.length).decode())
        lib.sealkv_bytes_free(byref(value))

        if peer:
            options = NodeOptions(peers=peer, trust=node_id, subscribe=b"key:" + key)
            handle("node_start", "node_stop", store, byref(options))
            check(lib.sealkv_wait_until_confirmed(store, written, c_uint64(60_000)))
            print("confirmed")


if __name__ == "__main__":
    if len(sys.argv) not in (3, 5):
        sys.exit(__doc__)
    main(*(argument.encode() for argument in sys.argv[1:]))
