from keyatlas.features.verification.schemas import LoginSubmission


def test_submission_digests_equal_those_of_first_release():
    """A retry across an upgrade is recognised by these digests."""
    submission = LoginSubmission(
        id="a1",
        user="user-1",
        keys=[(0.0, 80.5), (150.0, 240.0)],
        device="d",
        recorder="agent",
        typed_at="2026-01-02T03:04:05Z",
        session="s",
        without_return=True,
        may_teach=False,
        source="192.0.2.1",
        application="mail",
    )
    assert str(submission.id_digest) == "1b7ed5db-09f0-36dc-e161-03f6664028ab"
    assert str(submission.request_digest) == "8127d2c8-bea7-4438-4cc2-cd016912a89d"
    assert str(submission.nameless_digest) == "804d5cf6-2320-fb91-5ac9-d9f4afb6834c"
