"""What every built-in connector must have. A new one is picked up by its folder."""

import pytest

from pdpp_pipeline.authoring.conformance.bundle import find_bundle
from pdpp_pipeline.authoring.conformance.smoke import smoke_case
from pdpp_pipeline.home.settings.connection import built_in_keys

pytestmark = pytest.mark.parametrize("key", built_in_keys())


def test_the_bundle_describes_itself(key):
    bundle = find_bundle(key)
    manifest = bundle.manifest
    assert manifest["connector_key"] == key
    assert manifest["command"] == ["{python}", "-m", f"pdpp_pipeline.connectors.{key}"]
    assert manifest["options_schema"]["additionalProperties"] is False
    assert manifest["capabilities"]["refresh_policy"]["rationale"]
    assert (bundle.folder / "AGENTS.md").is_file()
    for stream in manifest["streams"]:
        assert stream["coverage_statement"].keys() == {"kind", "included", "omitted", "rationale"}
        searched = stream.get("query", {}).get("search", {}).get("lexical_fields", ())
        named = {*stream["primary_key"], *searched, stream.get("consent_time_field")} - {None}
        assert named <= stream["schema"]["properties"].keys()


def test_its_smoke_cases_give_their_golden_output(key):
    bundle = find_bundle(key)
    results = [smoke_case(bundle, case) for case in bundle.cases()]
    assert [line for result in results for line in result.faults + result.diff] == []
    assert {result.golden for result in results} == set((bundle.folder / "golden").iterdir())
