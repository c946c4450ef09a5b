"""Stores hand-made decisions, so that the rules are tested apart from any model."""

from datetime import timedelta
from uuid import uuid4

from keyatlas.core.clock import get_utc_now
from keyatlas.core.permissions import CLI_ACTOR, SERVER_ACTOR, Actor, Role
from keyatlas.features.audit.service.verification import verify_trail
from keyatlas.features.auth.service.accounts import create_account
from keyatlas.features.review.service.cases import read_case_changes, read_queue, read_session
from store import profile_log
from store.arrays import pack_timings
from store.attempts import Attempt, Decision, Purpose
from store.audit.chain import AuditKind
from store.profile_log import ProfileAction
from tests.support.typists import ENROLLED, REPETITIONS

MARKUP_NAME = "=1+1 **b** ![i](/x) <img src=/y onerror=alert(1)>'); DROP TABLE users;--"
NAMES = ["ann", "ben", "cleo", "dev", "eli", MARKUP_NAME]
RISKS = {"accepted": 20.0, "uncertain": 60.0, "flagged": 80.0, "unscored": None}


class ReviewHarness:
    def __init__(self, context):
        self.context = context

    def run(self, operation, *arguments, by=CLI_ACTOR, **options):
        return operation(self.context, by, *arguments, **options)

    def create_account(self, name, role=Role.ANALYST):
        self.run(create_account, name, role)
        return Actor(self.context.config.get_account(name).id, role)

    def add_login(self, name, verdict, *reasons, ago_s=0, risk=None, learned=False, **labels):
        """Store a decision as the server would, and return its seq."""
        user = self.context.config.find_user(name)
        user_id, risk = user.id if user else None, float(risk) if risk else RISKS[verdict]
        with self.context.begin_unit_of_work(SERVER_ACTOR, alters_config=False) as unit_of_work:
            unit_of_work.now = at = get_utc_now() - timedelta(seconds=ago_s)
            seq = unit_of_work.allocate_seq(Attempt)
            keys = (
                pack_timings(ENROLLED[0].generate_attempts(REPETITIONS + seq, 1)) if risk else None
            )
            attempt = Attempt(
                seq, uuid4(), None, None, user_id, Purpose.LOGIN, 1, keys, None, at, **labels
            )
            decision = Decision(seq, user_id, at, verdict, list(reasons), risk, risk)
            log_entries = (
                unit_of_work.create_log_entries(user_id, ProfileAction.LEARN, [seq])
                if learned
                else []
            )
            unit_of_work.add_audit_event(
                AuditKind.DECISION, user_id, rows=[attempt, decision, *log_entries]
            )
        self.context.last_login_seq = seq
        return seq

    def read_queue(self, *states, **options):
        return self.run(read_queue, states or ["open"], **options).items

    def get_case(self, seq):
        return self.run(read_session, seq).case

    def list_changes(self, after=0):
        return [(each.kind, each.case.seq) for each in self.run(read_case_changes, after)]

    def list_learned(self):
        with self.context.database.read() as cursor:
            return [seq for _, seq in profile_log.list_learned_between(cursor, 1, None, None, None)]

    def list_audit_problems(self):
        return self.run(verify_trail).problems
