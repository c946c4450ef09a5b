from model.maturity import MIN_FAIR_ATTEMPTS, MIN_STRONG_ATTEMPTS, compute_maturity


def test_trained_profile_matures_fully():
    assert compute_maturity(MIN_STRONG_ATTEMPTS) == 1


def test_pretrained_profile_stops_maturing_at_fair_attempt_count():
    limit = compute_maturity(MIN_FAIR_ATTEMPTS, is_pretrained=True)
    assert compute_maturity(5, is_pretrained=True) < limit < 1
    assert compute_maturity(1000, is_pretrained=True) == limit
