"""The benchmark's matmul lab, for its results alone."""

import hosts
import lab
import pytest


@pytest.mark.parametrize("api", lab.APIS)
def test_every_form_of_storage_matches_the_cpu(api):
    results = lab.measure(hosts.BUILD / "site", api, ["49x70x13", "20x64x32"], timeout=300, rounds=1, turn_ms=0)
    for forms in results.values():
        assert len(forms) == 5
        assert {form: entry["error"] for form, entry in forms.items() if not entry["error"] <= lab.TOLERANCE} == {}
    assert "Speed-up over TF.js" in lab.tables(api, results)
