"""From an embedding to evidence: targets, cases, search, the vote, MMD-critic and calibration."""
