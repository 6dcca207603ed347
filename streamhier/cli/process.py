"""How the command starts and ends: logging, errors, signals, closed pipes and exit status."""

import contextlib
import copy
import errno
import gc
import importlib
import io
import logging
import os
import signal
import sys
import threading
from functools import partial
from types import FrameType
from typing import Any, NoReturn

import click

import streamhier
from streamhier.cli import console
from streamhier.core.errors import OptionError, RequirementError, StreamhierError
from streamhier.core.options.naming import spell, spelt_as_flags
from streamhier_store import scratch

FAILURE, USER_ERROR, NOT_MET = 1, 2, 3
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_GRACE_SECONDS = 1.0
_USERS_TO_MEND = (
    errno.ENOENT,
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.ENAMETOOLONG,
)
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


class Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        console.start_logging(quiet="--quiet" in args)
        ctx.meta["json"] = "--json" in args
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            _refuse_repeats(command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        ctx.call_on_close(partial(spell, flags=spelt_as_flags()))
        spell(flags=True)
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except RequirementError as error:  # The verb has printed its result.
            console.complain(str(error))
            ctx.exit(NOT_MET)
        except StreamhierError as error:
            kind = next(one for one in type(error).__mro__ if one.__name__ in streamhier.__all__)
            _fail(ctx, kind.__name__, USER_ERROR, *error.args)
        except click.UsageError as error:
            if not ctx.meta.get("json"):
                raise
            _fail(ctx, OptionError.__name__, USER_ERROR, error.format_message())
        except BrokenPipeError:  # Whoever was reading has all that they wanted.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except OSError as error:
            remedy = "free some disk space" if error.errno in _NO_ROOM else "check the path and its permissions"
            where = f"{error.filename}: " if error.filename else ""
            message = f"{where}{error.strerror or error}; {remedy}, and run the command again. Nothing was lost"
            _fail(ctx, "OSError", USER_ERROR if error.errno in _USERS_TO_MEND else FAILURE, message)
        except MemoryError:
            message = "the system refused more memory; give a --memory that it allows. Nothing was lost"
            _fail(ctx, "MemoryError", FAILURE, message)
        except KeyboardInterrupt as stop:
            _leave_interrupted(stop.args[0] if stop.args else signal.SIGINT)
        return result


def _fail(ctx: click.Context, kind: str, status: int, *lines: str) -> NoReturn:
    console.complain(*lines)
    if ctx.meta.get("json"):
        console.say_json({"error": "\n".join(lines), "kind": kind, "status": status})
    ctx.exit(status)


def _refuse_repeats(command: click.Command, args: list[str]) -> None:
    """click would keep only the last value of a flag that takes one, so all are first read as if they took many."""
    single = [one for one in command.params if isinstance(one, click.Option) and not one.multiple]
    lenient = click.Command(command.name, params=list(map(copy.copy, command.params)))
    for one in lenient.params:
        one.multiple = isinstance(one, click.Option)
    values = lenient.make_parser(click.Context(lenient, resilient_parsing=True)).parse_args(list(args))[0]
    for one in single:
        if len(set(values.get(one.name or "", ()))) > 1:
            flag = "/".join(one.opts + one.secondary_opts)
            raise OptionError(f"{flag} is given more than once, but takes one value; give just one")


class _WindowsPipe(io.FileIO):
    """Windows reports a write to a closed pipe as an invalid argument, which from any other file is a real error."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError from None
            raise


def run_process(main: click.Group) -> None:
    # Threads come from the workers. Those of a BLAS would only cost memory and time to start.
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    # Each failure of a cluster ends in one message of our own, which Dask's log would bury in tracebacks.
    for logger in ("distributed.client", "distributed.core", "distributed.batched", "tornado.application"):
        logging.getLogger(logger).disabled = True
    gc.set_threshold(100_000)  # Importing and labelling make many objects, and hardly any cycles.
    sys.setswitchinterval(0.0005)  # A worker that returns from a kernel should not wait long for the GIL.
    if sys.platform == "win32" and not sys.stdout.isatty():
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(_WindowsPipe(1, "w", closefd=False)), sys.stdout.encoding)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        # The readers expand globs. click would do so on Windows even in quotes, and make an option's files arguments.
        main(prog_name="streamhier", windows_expand_args=False)
    except SystemExit as stop:
        _leave(stop.code if isinstance(stop.code, int) else FAILURE)
    except SystemError as error:  # The interrupt may land in a callback from HDF5, which wraps it.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if not isinstance(cause, KeyboardInterrupt):
            raise
        _leave_interrupted(cause.args[0])


def import_quickly() -> None:
    """Imports make many objects and no garbage, so the collector need not look at them, now or later."""
    if "streamhier.api.model" not in sys.modules:
        gc.disable()
        try:
            importlib.import_module("streamhier.api.model")
        finally:
            gc.freeze()
            gc.enable()


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Unwind if that is quick. The store is safe against a kill at any moment, so nothing is worth waiting for."""
    sys.unraisablehook = lambda _: None  # The interrupt may land in a callback from the compiler, which swallows it.
    timer = threading.Timer(_GRACE_SECONDS, _leave_interrupted, [number])
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt(number)


def _leave_interrupted(number: int) -> NoReturn:
    try:
        scratch.delete_all_in_use()
        os.write(2, b"\nInterrupted. Nothing was damaged; the same command goes on from where it stopped.\n")
    finally:  # After SIGHUP there may be no terminal to write to.
        os._exit(128 + number)


def _leave(status: int) -> NoReturn:
    """Without the interpreter's own shutdown, which takes longer than labelling a small file."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    if "distributed" in sys.modules and not status:  # Its own shutdown would wait for a scheduler that has gone.
        sys.exit(status)
    os._exit(status)
