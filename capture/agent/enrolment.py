"""`keyatlas agent enrol`: ask for consent, then record one sitting of enrolment attempts."""

from collections.abc import Callable, Iterator
from contextlib import closing

from ..assembler import Complete
from .client import AgentClient, AgentPassword
from .connection import JsonObject
from .errors import AgentError, RequestRejectedError
from .keyboard import Keyboard
from .prompt import PasswordPrompt, PrintCallback, PromptEntry
from .storage import AgentStorage, Spool, normalise_user_name
from .terminal import suppress_terminal_input
from .uploader import SpoolUploader, build_attempt

ConfirmCallback = Callable[[str], bool]


def enrol_user(
    client: AgentClient,
    storage: AgentStorage,
    keyboard: Keyboard | None,
    user: str,
    count: int | None,
    print_message: PrintCallback,
    confirm: ConfirmCallback,
) -> None:
    """Record `count` enrolment attempts for `user`, or the rest of a sitting if it is None.

    With `keyboard=None`, only record consent and register the device.
    """
    state = _fetch_own_enrolment(user, client)
    spool = storage.open_enrolment_spool(state["user"])
    if not _ensure_consent(state, spool, client, print_message, confirm):
        print_message("You have declined, so your typing is not recorded and raises no alerts.")
        return
    if state["suspended"]:
        raise AgentError("Your enrolment is suspended. Ask your administrator.")
    _ensure_device_token(client, storage, user, print_message)
    if keyboard is None:
        print_message(
            "Wayland hides key events from the agent. Open your invitation link in a browser to "
            "type your repetitions."
        )
        return
    with SpoolUploader(
        spool, client.submit_enrolment_attempt, client.fetch_password, print_message
    ) as uploader:
        uploader.wait_for_queue()
        try:
            _record_sitting(
                client, uploader, storage.get_device_id(), keyboard, count, print_message
            )
        except RequestRejectedError as error:
            if error.status == 403 and client.fetch_enrolment()["consent"] != "given":
                spool.clear()
            raise


def _ensure_device_token(
    client: AgentClient, storage: AgentStorage, user: str, print_message: PrintCallback
) -> None:
    """Store a token bound to `user`, unless a valid one is stored. A rejection is only printed."""
    if (token := storage.load_device_token(user)) and _is_token_valid(client.address, token):
        return
    try:
        storage.save_device_token(user, client.create_device_token(storage.get_device_id()))
    except RequestRejectedError as error:
        print_message(f"This device has no login token. {error}")
    else:
        print_message("This device is registered: `login` needs no KEYATLAS_TOKEN.")


def _is_token_valid(address: str, token: str) -> bool:
    try:
        with closing(AgentClient(address, token)) as device_client:
            device_client.fetch_password()
    except RequestRejectedError:
        return False
    return True


def _record_sitting(
    client: AgentClient,
    uploader: SpoolUploader,
    device: str,
    keyboard: Keyboard,
    count: int | None,
    print_message: PrintCallback,
) -> None:
    state = client.fetch_enrolment()
    remaining_count = state["target"] - state["done"]
    if remaining_count <= 0:
        print_message("Your enrolment is already complete.")
        return
    sitting_remainder = state["sitting_size"] - state["done_this_sitting"] % state["sitting_size"]
    requested_count = min(count or sitting_remainder, remaining_count)
    print_message(
        f"{state['done']} of {state['target']} repetitions are done. "
        f"This time: {requested_count} more."
    )

    password = client.fetch_password()
    with (
        suppress_terminal_input() as terminal,
        PasswordPrompt(keyboard, terminal, password, print_message).listen() as entries,
    ):
        state = (
            _send_entries(entries, requested_count, uploader, password, device, print_message)
            or state
        )
    _print_summary(state, uploader.pending_count, print_message)


def _fetch_own_enrolment(user: str, client: AgentClient) -> JsonObject:
    try:
        state = client.fetch_enrolment()
    except RequestRejectedError as error:
        advice = "To enrol, KEYATLAS_TOKEN must hold your own invitation link."
        raise AgentError(f"{error} {advice}") from error
    if normalise_user_name(state["user"]) != normalise_user_name(user):
        raise AgentError(f"This invitation is for {state['user']}, not for {user}.")
    return state


def _ensure_consent(
    state: JsonObject,
    spool: Spool,
    client: AgentClient,
    print_message: PrintCallback,
    confirm: ConfirmCallback,
) -> bool:
    """Return whether the user consents, asking if necessary. Updates `state` in place."""
    if state["consent"] == "given":
        return True
    spool.clear()
    for paragraph in state["notice"]:
        print_message(paragraph)
        print_message("")
    is_given = confirm("Do you agree to this?")
    state.update(client.submit_consent(is_given))
    if is_given:
        print_message("You can withdraw at any time: open your invitation link in a browser.")
    return is_given


def _send_entries(
    entries: Iterator[PromptEntry],
    requested_count: int,
    uploader: SpoolUploader,
    password: AgentPassword,
    device: str,
    print_message: PrintCallback,
) -> JsonObject | None:
    """Upload entries until `requested_count` are counted. Return the latest state, if any."""
    state, done_count = None, 0
    for entry in entries:
        if not isinstance(entry.outcome, Complete):
            continue
        response = uploader.upload_attempt(build_attempt(entry, device), password)
        if response is None:
            done_count += 1
            print_message(f"{done_count} of {requested_count}, kept until the server answers.")
        else:
            state = response["state"]
            done_count += response["counted"]
            print_message(
                f"{done_count} of {requested_count}. {response.get('message') or ''}".rstrip()
            )
        if done_count >= requested_count or (state and state["done"] >= state["target"]):
            break
    return state


def _print_summary(state: JsonObject, pending_count: int, print_message: PrintCallback) -> None:
    if pending_count:
        print_message(
            f"Repetitions still on this machine: {pending_count}. Your next sitting sends them."
        )
    print_message(
        f"{state['done']} of {state['target']} repetitions are done. {state['trust']['sentence']}"
    )
    if state["done"] >= state["target"]:
        print_message("Your enrolment is complete. Thank you.")
    else:
        print_message("One sitting a day, on the keyboard you work at, gives the best profile.")
