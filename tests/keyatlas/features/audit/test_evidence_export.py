from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from keyatlas.core.clock import get_utc_now
from keyatlas.core.permissions import CLI_ACTOR
from keyatlas.features.audit.evidence.schemas import EvidenceQuery
from keyatlas.features.audit.service import evidence


def test_export_evidence_holds_maintenance_lock_against_erasure(context, monkeypatch):
    def run_in_process(job, bundle, *, progress, **_):
        with ThreadPoolExecutor(1) as eraser:
            assert not eraser.submit(context.maintenance_lock.acquire, blocking=False).result()
        return job(bundle, progress=progress)

    monkeypatch.setattr(evidence, "run_in_subprocess", run_in_process)
    query = EvidenceQuery(get_utc_now() - timedelta(days=1), get_utc_now())
    assert evidence.export_evidence(context, CLI_ACTOR, query, "http://localhost").files
