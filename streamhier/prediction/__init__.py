"""From documents to answers, in stages: search, candidates, second stage, calibration, records."""
