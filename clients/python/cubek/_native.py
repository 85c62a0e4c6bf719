"""libcubek_local, through ctypes. It binds, loads and launches; cubek_local.h says how."""

from __future__ import annotations

import ctypes
import functools
import json
import os
import struct
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ._discovery import open_channel
from ._dlpack import DLTensor, Layout, Place, from_tensor, to_tensor
from ._errors import ConnectionFailed, Error, NotFound, TimedOut, from_reply
from ._programs import find_program
from ._tensors import Json, plain

_LIBRARY_NAME = "libcubek_local.so.0"


class _Error(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_char * 32),
        ("pointer", ctypes.c_char * 256),
        ("column", ctypes.c_int),
        ("message", ctypes.c_char * 1024),
    )


class _Options(ctypes.Structure):
    _fields_ = (
        ("socket", ctypes.c_char_p),
        ("simulate", ctypes.c_char_p),
        ("threads", ctypes.c_int),
        ("timeout_seconds", ctypes.c_double),
        ("team", ctypes.c_void_p),
    )


class _Argument(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("tensor", ctypes.POINTER(DLTensor)),
        ("is_read_only", ctypes.c_bool),
    )


class _Call(ctypes.Structure):
    _fields_ = (
        ("params", ctypes.c_char_p),
        ("arguments", ctypes.POINTER(_Argument)),
        ("argument_count", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
    )


# No function has `argtypes`, whose checks would double the cost of a launch. So pass each pointer as one.
_RESULTS: dict[str, Any] = {
    "cubek_launcher_open": ctypes.c_void_p,
    "cubek_launcher_kernel": ctypes.c_void_p,
    "cubek_bind": ctypes.c_void_p,
    "cubek_binding_free": None,
    "cubek_binding_needs": ctypes.POINTER(_Argument),
    "cubek_binding_launch": ctypes.c_bool,
    "cubek_binding_suits": ctypes.c_bool,
    "cubek_binding_wait": ctypes.c_bool,
    "cubek_binding_json": ctypes.c_char_p,
    "cubek_generator": ctypes.c_char_p,
    "cubek_library_json": ctypes.c_void_p,
    "cubek_output_formulas": ctypes.c_void_p,
    "cubek_generator_report": ctypes.c_void_p,
}


def _find_library() -> str:
    """This package's own, else the one that was built or installed with cubekd, else the loader's."""
    folders = [Path(__file__).resolve().parent / "lib"]
    if program := find_program("cubekd"):
        beside = Path(program).resolve().parent
        folders += [beside, beside.parent / "lib", beside.parent / "lib64"]
    paths = (folder / _LIBRARY_NAME for folder in folders)
    return str(next((path for path in paths if path.exists()), _LIBRARY_NAME))


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(_find_library())
    except OSError as error:
        raise Error(
            f"launching in this process needs {_LIBRARY_NAME}, which comes with the daemon: {error}; "
            "install the whole package, and not the client alone",
            "unsupported",
        ) from None
    for name, result in _RESULTS.items():
        getattr(library, name).restype = result
    return library


class _ThreadError(threading.local):
    def __init__(self) -> None:
        self.error = _Error()
        self.pointer = ctypes.byref(self.error)


_thread = _ThreadError()
_unread_error = _Error()


def _failure(kernel: str | None = None) -> Error:
    """The error of this thread's last call. With the kernel's JSON, it can quote a statement."""
    error = _thread.error
    kind, pointer, message = (
        text.decode(errors="replace") for text in (error.kind, error.pointer, error.message)
    )
    if kind == "connection":
        return TimedOut(message) if "did not answer within" in message else ConnectionFailed(message)
    data = {"kind": kind, "pointer": pointer, "column": error.column}
    return from_reply({"message": message, "data": data}, {"kernel": kernel and json.loads(kernel)})


def _take_json(address: int | None, kernel: str | None = None) -> Any:
    if not address:
        raise _failure(kernel)
    try:
        return json.loads(ctypes.string_at(address))
    finally:
        ctypes.CDLL(None).free(ctypes.c_void_p(address))


class Request(NamedTuple):
    """A call as the library takes it. `place` is None for that of the tensors."""

    kernel: str
    params: Json
    names: Sequence[str]
    layouts: Sequence[Layout]
    addresses: Sequence[int]
    place: Place | None

    def to_struct(self) -> _Call:
        arguments = [
            _Argument(name.encode(), ctypes.pointer(to_tensor(layout, address)), layout.is_read_only)
            for name, layout, address in zip(self.names, self.layouts, self.addresses)
        ]
        params = json.dumps(self.params).encode()
        return _Call(
            params, (_Argument * len(arguments))(*arguments), len(arguments), *(self.place or (0, 0))
        )


class Binding:
    """A call with its code loaded. `needs` has what each launch needs made; None names the scratch."""

    def __init__(self, address: int, argument_count: int) -> None:
        library = _library()
        self._handle = ctypes.c_void_p(address)
        self._free = library.cubek_binding_free
        self._launch = library.cubek_binding_launch
        count = ctypes.c_size_t()
        needs = library.cubek_binding_needs(self._handle, ctypes.byref(count))[: count.value]
        self.needs: dict[str | None, Layout] = {
            need.name and need.name.decode(): from_tensor(need.tensor.contents) for need in needs
        }
        self._pack_arguments = struct.Struct(f"{argument_count}P").pack
        self.pack = struct.Struct(f"{argument_count + len(needs)}P").pack

    def __del__(self) -> None:
        self._free(self._handle)

    def suits(self, addresses: Sequence[int]) -> bool:
        return bool(_library().cubek_binding_suits(self._handle, self._pack_arguments(*addresses)))

    def launch(self, addresses: Sequence[int], stream: int | None) -> None:
        handle = ctypes.c_void_p(stream) if stream else None
        if not self._launch(self._handle, self.pack(*addresses), handle, _thread.pointer):
            raise _failure()

    def bare_launch(self) -> tuple[Callable[..., bool], ctypes.c_void_p, Any]:
        """For a caller who counts nanoseconds: cubek_binding_launch, its first argument and its last.

        They serve while this object lives. It only says whether it launched; `launch` says why not.
        """
        return self._launch, self._handle, ctypes.byref(_unread_error)

    def wait(self, stream: int | None) -> None:
        if not _library().cubek_binding_wait(self._handle, ctypes.c_void_p(stream), _thread.pointer):
            raise _failure()

    @functools.cached_property
    def origin(self) -> Json:
        """The "device", "key", "cache" and "report" of its code."""
        return dict(json.loads(_library().cubek_binding_json(self._handle)))


class Launcher:
    """It is never closed, since queued work and captured graphs may use its code at any time."""

    def __init__(
        self, path: str | None, simulate: str | None, threads: int, timeout: float | None, team: int | None
    ) -> None:
        self._path = path
        self._timeout = timeout
        socket = None if path is None else os.fsencode(path)
        options = _Options(socket, simulate and simulate.encode(), threads, timeout or 0, team)
        self._handle = ctypes.c_void_p(_library().cubek_launcher_open(ctypes.byref(options), _thread.pointer))
        if not self._handle:
            raise _failure()

    def _kernel(self, kernel: str) -> ctypes.c_void_p:
        address = _library().cubek_launcher_kernel(self._handle, kernel.encode(), _thread.pointer)
        if not address:
            raise _failure(kernel)
        return ctypes.c_void_p(address)

    def _ask(self, function: Any, request: Request) -> Any:
        return function(self._kernel(request.kernel), ctypes.byref(request.to_struct()), _thread.pointer)

    def bind(self, request: Request) -> Binding:
        address = self._ask(_library().cubek_bind, request)
        if not address and type(_failure()) is ConnectionFailed:
            # This starts the user's own daemon where none is named. That one exits when it is idle.
            open_channel(self._path, self._timeout).close()
            address = self._ask(_library().cubek_bind, request)
        if not address:
            raise _failure(request.kernel)
        return Binding(address, len(request.names))

    def output_formulas(self, request: Request) -> list[Json]:
        return list(_take_json(self._ask(_library().cubek_output_formulas, request), request.kernel))

    def report(self, request: Request) -> Json:
        return dict(_take_json(self._ask(_library().cubek_generator_report, request), request.kernel))


@functools.cache
def find_launcher(
    path: str | None, simulate: str | None, threads: int, timeout: float | None, team: int | None = None
) -> Launcher:
    """`team` is the address of a function that lends threads, as in cubek_local.h."""
    return Launcher(path, simulate, threads, timeout, team)


def generator() -> str:
    return str(_library().cubek_generator().decode())


@functools.cache
def library_kernels() -> dict[str, Json]:
    launcher = find_launcher(None, None, 0, None)
    return dict(_take_json(_library().cubek_library_json(launcher._handle, _thread.pointer)))


def describe(name: str) -> Json:
    """A library kernel's description: a start for a kernel of your own."""
    if name not in library_kernels():
        raise NotFound(
            f"there is no kernel '{name}'; the library has: {', '.join(library_kernels())}", "not_found"
        )
    description: Json = plain(library_kernels()[name])
    return description
