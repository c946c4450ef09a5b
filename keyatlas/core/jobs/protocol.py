"""The messages of a call to another process: a worker, or the server over RPC.

The callee sends any number of callback messages, each a callback's name and its arguments, and
then one `RESULT` or `ERROR`.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from keyatlas.core.errors import REPORTABLE_ERRORS

type Message = tuple[str, Any]
type Send = Callable[[Message], None]

RESULT = "result"
ERROR = "error"


def create_remote_callback(send: Send, name: str) -> Callable[..., None]:
    """Return a function that calls the caller's callback `name`, without waiting for it."""
    return lambda *args: send((name, args))


def execute_call(call: Callable[[], object]) -> Message:
    """Run `call` and return its final message. Errors outside `REPORTABLE_ERRORS` propagate."""
    try:
        return RESULT, call()
    except REPORTABLE_ERRORS as error:
        return ERROR, error


def receive_result(messages: Iterator[Message], callbacks: Mapping[str, Callable[..., Any]]) -> Any:
    """Dispatch `messages` to `callbacks`, then return the callee's result or raise its error."""
    while True:
        kind, payload = next(messages)
        if kind == RESULT:
            return payload
        if kind == ERROR:
            raise payload
        callbacks[kind](*payload)
