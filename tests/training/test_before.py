"""A run with a cut-off owes nothing to what came later."""

from datetime import datetime, timedelta

import polars as pl
import pytest
from registries import as_meds, simulated

import wardcast
from wardcast.errors import WardcastError
from wardcast.preparation import write_store
from wardcast.records import open_dataset
from wardcast.runs import tensors_digest
from wardcast.store import open_store
from wardcast.synthetic import ward_events

CUT_OFFS = {"ward": datetime(2021, 7, 1), "registry": datetime(2010, 1, 1)}
QUICK = {"max_steps": 2, "train.lanes": 2, "train.checks": 1, "model.layers": 1}


@pytest.fixture(scope="module")
def records():
    return {"ward": ward_events(60), "registry": simulated(80)}


def divided(events, cut_off):
    is_late = (pl.col("time") >= cut_off).fill_null(False)
    return events.filter(~is_late), events.filter(is_late)


@pytest.mark.parametrize("objective", ["forecast", "masked"])
@pytest.mark.parametrize(("kind", "declares_end"), [("ward", False), ("registry", False), ("registry", True)])
def test_a_cut_off_gives_the_run_of_data_that_ends_there(tmp_path, records, kind, declares_end, objective):
    cut_off, settings = CUT_OFFS[kind], QUICK | {"objective": objective}
    early, late = divided(records[kind], cut_off)
    other_codes = late.with_columns(pl.col("code") + "X", pl.col("numeric_value") * 3)
    newcomers = late.with_columns(pl.col("subject_id") + 1000, time=pl.lit(cut_off))  # their shard becomes empty
    ends = ("2024-12-31", str(cut_off.date() - timedelta(days=1))) if declares_end else (None, None)
    whole = as_meds(tmp_path / "whole", pl.concat([early, late, other_codes]), newcomers, data_end=ends[0])
    cut = as_meds(tmp_path / "cut", early, data_end=ends[1])
    ours = wardcast.train(whole, tmp_path / "ours", settings | {"before": cut_off.date()})
    theirs = wardcast.train(cut, tmp_path / "theirs", settings)
    assert ours.manifest.codebook == theirs.manifest.codebook
    assert ours.manifest.data["fingerprint"] == theirs.manifest.data["fingerprint"]
    assert tensors_digest(ours.network.state_dict()) == tensors_digest(theirs.network.state_dict())
    assert ours.manifest.data["counts"]["dropped_after_cut_off"] == 3 * len(late)


@pytest.mark.parametrize("has_early_rows", [True, False])
def test_later_rows_of_sidecars_change_nothing(tmp_path, records, has_early_rows):
    events = records["ward"].filter(~pl.col("code").str.contains("CULTURE"))
    orders = events.filter(pl.col("code").str.contains("ADMISSION")).select("subject_id", "time")
    cut_off = orders["time"].sort()[len(orders) // 2].replace(hour=0, minute=0, second=0) + timedelta(days=1)
    early, late = divided(orders, cut_off)
    early, stores = early if has_early_rows else early.clear(), []
    for name, rows in (("cut", early), ("whole", pl.concat([early, late, orders.with_columns(time=cut_off)]))):
        data = as_meds(tmp_path / name, events, data_end=None)
        for sidecar in ("microbiology", "antibiotic_orders"):
            rows.write_parquet(data / f"sidecars/{sidecar}.parquet", mkdir=True)
        wardcast.prepare(data, data / "store", {"before": cut_off.date()})
        stores.append(open_store(data / "store"))
    assert stores[0].fingerprint == stores[1].fingerprint
    assert ("sepsis3" in stores[1].codebook["concepts"]) == has_early_rows


def test_batches_that_become_empty_are_counted(tmp_path, records):
    events = records["ward"].drop_nulls("time").filter(pl.col("code") != "MEDS_BIRTH")
    write_store(open_dataset(events, batch_rows=500).before(CUT_OFFS["ward"]), tmp_path)
    counts = open_store(tmp_path).counts
    assert counts["dropped_after_cut_off"] == len(divided(events, CUT_OFFS["ward"])[1])
    assert counts["events"] + counts["births_and_labels"] + counts["dropped_after_cut_off"] == len(events)


@pytest.mark.parametrize(
    ("before", "about", "message"),
    [
        ("1990-01-01", {}, "no events before 1990-01-01"),
        ("1800-01-01", {}, "no events before 1800-01-01"),
        ("2010-01-01", {"dates": "shifted"}, "dates are shifted"),
        ("1990-01-01", {"dates": "pseudotime"}, "dates are pseudotime"),
        ("20100101", {}, "Give a date such as"),
        ("2010-02-30", {}, "Give a date such as"),
    ],
)
def test_a_cut_off_that_cannot_divide_the_data_is_refused(tmp_path, records, before, about, message):
    data = as_meds(tmp_path / "meds", records["registry"].drop_nulls("time"), **about)
    for command in (wardcast.prepare, wardcast.train):
        with pytest.raises(WardcastError, match=message):
            command(data, tmp_path / "out", {"before": before})
        assert not (tmp_path / "out").exists()


def test_a_store_must_have_been_cut_when_it_was_prepared(tmp_path, records):
    data, settings = as_meds(tmp_path / "meds", records["registry"]), QUICK | {"before": "2010-01-01"}
    wardcast.prepare(data, tmp_path / "whole")
    with pytest.raises(WardcastError, match="has events from 2010-01-01 on"):
        wardcast.train(tmp_path / "whole", tmp_path / "run", settings)
    wardcast.prepare(data, tmp_path / "cut", settings)
    assert wardcast.train(tmp_path / "cut", tmp_path / "run", settings).manifest.data["sources"][0]["last"] < "2010"
