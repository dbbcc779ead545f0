"""A failing check says what is missing and what to do, with no record's values."""

from datetime import datetime
from typing import get_args

import pytest

from pdpp_pipeline.checks.catalog import CHECKS
from pdpp_pipeline.checks.periods import period_text
from pdpp_pipeline.home.settings.model import CheckName
from tests.support import record, skip, stream

FILES = {"runtime_requirements": {"bindings": {"filesystem": {"required": True}}}}


def hole(since, until):
    period = {"since": since, "until": until}
    return skip("period_not_covered", message="Account private.", time_range=period)


def test_every_check_can_be_accepted():
    assert set(CHECKS) == set(get_args(CheckName))


def test_a_missing_download_is_named_by_its_days(bench):
    source = bench.add(top=FILES, options={"path": "."})
    source.send(record("a", text="x"), hole("2017-06-23", "2024-12-01"))
    told = source.finding("no_open_gaps").explanation
    assert told.startswith("No file covers 2017-06-23 to 2024-11-30. Download")
    assert "private" not in told


def test_each_kind_of_gap_has_its_own_sentence_and_step(bench):
    source = bench.add(top=FILES, options={"path": "."})
    limited = skip("rate_limited", recovery_hint="retry_by_runtime")
    source.send(skip("malformed_row", message="private"), limited, skip("odd"))
    finding = source.finding("no_open_gaps")
    assert finding.message == (
        "A part of the input could not be read, so its records are missing: 1 gap (malformed_row)."
        " The source limited the requests before all was fetched: 1 gap (rate_limited)."
        " The connector could not collect everything: 1 gap (odd)."
    )
    assert "export it again" in finding.next_step and "pdpp gaps retry c" in finding.next_step


def test_names_in_a_next_step_are_quoted(bench):
    source = bench.add(stream("My items", fields={"$(x) {name}": {"type": ["string", "null"]}}))
    source.send(record("a", "My items"))
    step = source.finding("fields_populated", "My items").next_step
    assert "--stream 'My items' --field '$(x) {name}' " in step


@pytest.mark.parametrize(
    ("since", "until", "text"),
    [
        ("2020-01-01T00:00Z", "2020-01-02T00:00Z", "2020-01-01"),
        ("2020-01-01T05:00Z", "2020-02-01T05:00Z", "2020-01-01 to 2020-01-31"),
        (None, "2020-01-01T00:00Z", "the time up to 2019-12-31"),
        ("0001-01-01T00:10Z", None, "the time from 0001-01-01 on"),
    ],
)
def test_a_period_is_told_by_its_first_and_last_day(since, until, text):
    bounds = tuple(bound and datetime.fromisoformat(bound) for bound in (since, until))
    assert period_text(bounds, "America/New_York") == text
