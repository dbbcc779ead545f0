"""Each flaw is caught by its own rule, in its own category and no other."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pdpp_pipeline.authoring.conformance.subject import Target
from pdpp_pipeline.authoring.conformance.verify import verify
from pdpp_pipeline.home import Home
from tests.authoring.zoo import FLAWED, SOUND_ONES

ANIMALS = SOUND_ONES | {name: a for group in FLAWED.values() for name, a in group.items()}


@pytest.fixture(scope="module")
def report_on(tmp_path_factory, request):
    """A verification spends a second waiting for the clock, so the next two run meanwhile.

    No more are started, since other workers take some of the tests.
    """
    root = tmp_path_factory.mktemp("zoo")
    home = Home.locate(root / "home").open()
    calls = [getattr(item, "callspec", None) for item in request.session.items]
    wanted = [call.params["animal"] for call in calls if call and "animal" in call.params]
    reports = {}

    def report(animal):
        for name in wanted[wanted.index(animal) :][:3]:
            if name not in reports:
                target = Target.of_bundle(ANIMALS[name].build(root / name))
                reports[name] = pool.submit(verify, home, target)
        return reports[animal].result()

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(3) as pool:
        patch.setattr("tempfile.tempdir", str(root))
        yield report


@pytest.mark.parametrize("animal", SOUND_ONES)
def test_a_sound_connector_passes(report_on, animal):
    report = report_on(animal)
    statuses = {name: category.status for name, category in report.categories.items()}
    verifier = "passed" if SOUND_ONES[animal].login else "not_shown"
    assert statuses == dict.fromkeys(FLAWED, "passed") | {"verifier": verifier}, report
    assert {rule.status for rule in report.categories["incremental"].rules} == {"passed"}
    assert (report.tier, report.traces) == ("generated/private", None)
    assert list(report.guarantees.values()) == ["passed", "passed", "unchecked"]


def _flaws():
    """The first for each rule is in the quick tests, and the others with the slow ones."""
    rules = set()
    for category, group in FLAWED.items():
        for name, animal in group.items():
            yield pytest.param(category, name, marks=[pytest.mark.system] * (animal.rule in rules))
            rules.add(animal.rule)


@pytest.mark.parametrize(("category", "animal"), list(_flaws()))
def test_a_flaw_is_caught_where_it_belongs(report_on, category, animal):
    report = report_on(animal)
    failed = {name: c.findings for name, c in report.categories.items() if c.status == "failed"}
    assert failed.keys() == {category}, failed
    assert ANIMALS[animal].rule in {finding.rule for finding in failed[category]}, failed
    for finding in failed[category]:
        if finding.trace:
            before = Path(finding.trace).read_bytes()[: finding.byte_offset]
            assert before.count(b"\n") + 1 == finding.line
        assert finding.trace or ANIMALS[animal].edits or finding.rule == "bundle_described"
    for path in Path(report.traces).iterdir() if report.traces else ():
        assert b"planted" not in path.read_bytes()
