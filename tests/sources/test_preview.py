from sources.specs import extracted

import wardcast


def test_a_dry_run_shows_the_ids_as_the_source_wrote_them(tmp_path):
    table = {"visit": "stay", "events": [{"code": "X", "time": "static"}]}
    extracted(tmp_path, {"t": table}, {"t.csv": "id,stay\n7,S1\n007,\nP-1,12\n"})
    events = wardcast.preview(tmp_path / "spec.yaml", tmp_path / "raw")[0]
    assert dict(events.select("subject_id", "visit_id").rows()) == {"7": "S1", "007": None, "P-1": "12"}
