from dataclasses import replace

import pytest
from click.testing import CliRunner

from tools.benchmark import scale
from tools.benchmark.measure import MEGABYTE


@pytest.mark.slow
def test_it_measures_both_jobs_and_fails_over_the_budget(monkeypatch):
    arguments, measure = ["--documents", "300", "--workers", "2", "--memory", "1GB"], scale.measure
    monkeypatch.setattr(scale, "_BATCH", 20)
    monkeypatch.setattr(scale, "measure", lambda *given: replace(measure(*given), peak_bytes=1025 * MEGABYTE))
    result = CliRunner().invoke(scale.main, arguments)
    assert "| Update, choosing again | 300 | 2 |" in result.output
    assert result.exit_code == 1 and "2 of the jobs took more than 1GB" in result.output
