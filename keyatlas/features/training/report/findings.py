"""The findings of an evaluation: the results that need action."""

from collections.abc import Iterator

from keyatlas.core.formatting import format_count, format_number, format_target_rate
from model.evaluation.results import Evaluation, MethodResult

MAX_FMR_RATIO = 2  # to the target FMR
MAX_FLAG_RATE = 0.025
MIN_GENUINE_ACCEPT_RATE = 0.9
MAX_FORGERY_RATE = 0.1
MAX_POISONING_GAIN = 0.01
MAX_USER_EER = 0.1
MIN_RELIABLE_USER_COUNT = 20


def iter_findings(result: Evaluation) -> Iterator[str]:
    """Yield a message for each result that is past its limit, the most severe first."""
    values = {name: estimate.value for name, estimate in result.figures.items()}
    target_fmr = result.options.false_match_rate
    if (fmr := values["strangers_accepted"]) > MAX_FMR_RATIO * target_fmr:
        yield (
            f"Strangers were accepted in {format_number(fmr)} of attempts, though "
            f"{format_target_rate(target_fmr)} was asked for. Ask for a lower rate to make up "
            f"for it."
        )
    if (rate := values["forgery_in_sessions"]) > MAX_FORGERY_RATE:
        yield f"{format_number(rate)} of users fell to 10 forged tries."
    elif (rate := values["forgery_alone"]) > MAX_FORGERY_RATE:
        yield (
            f"{format_number(rate)} of users fell to 10 forged tries judged alone. "
            f"An attacker who waits 15 minutes between tries is judged that way."
        )
    gain = max(values["poisoning_gain_owner_active"], values["poisoning_gain_owner_away"])
    if gain > MAX_POISONING_GAIN:
        yield (
            f"A persistent attacker was accepted {100 * gain:.1f} points more often by a learning "
            f"profile than by a frozen one. Consider freezing the profiles of sensitive accounts."
        )
    if (rate := values["genuine_flagged"]) > MAX_FLAG_RATE:
        yield f"{format_number(rate)} of owners' attempts raised a false flag."
    if (rate := values["genuine_accepted"]) < MIN_GENUINE_ACCEPT_RATE:
        yield f"{format_number(1 - rate)} of owners' attempts were not accepted."
    if poor_user_count := sum(
        user.figures["eer_practised"] > MAX_USER_EER for user in result.users
    ):
        yield (
            f"The equal error rate is above {MAX_USER_EER:.0%} for {poor_user_count} of "
            f"{format_count(len(result.users), 'user')}. Rhythm protects them poorly."
        )
    for method in result.baselines[1:]:
        if compare_with_keyatlas(method) == "better":
            yield f"The baseline “{method.name}” made fewer errors than keyatlas on this data."
    if result.data.people < MIN_RELIABLE_USER_COUNT:
        yield f"With only {result.data.people} people, every figure here is rough."
    if result.options.effort < 1:
        yield f"Training ran at {result.options.effort:.0%} of its usual length, which adds errors."


def compare_with_keyatlas(method: MethodResult) -> str:
    """Return "worse" or "better" only if the interval of the EER difference excludes 0."""
    low, high = method.excess.low, method.excess.high
    if low is not None and low > 0:
        return "worse"
    if high is not None and high < 0:
        return "better"
    return "no clear difference"
