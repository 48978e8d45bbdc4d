import hashlib
import random

import polars as pl
import pytest
from sources.specs import extracted

import wardcast
from wardcast import WardcastError
from wardcast.records import open_dataset
from wardcast.sources import delimited, spill, tables

STAYS = "id,stay,came,left\n1,10,2021-01-01 08:00,2021-01-03 08:00\n2,20,2021-02-01 08:00,\n"
AT = "2021-01-02 10:00"


def codes(events):
    return [row[2] for row in events]


def test_a_join_brings_the_patient_and_the_time_and_unmatched_rows_are_counted(tmp_path):
    join = {"table": "stays", "by": {"contact": "stay"}, "take": ["id", "left"]}
    table = {"visit": "contact", "join": join, "events": [{"code": "DX//{icd}", "time": "left"}]}
    files = {"stays.csv": STAYS + STAYS.splitlines()[1], "dx.csv": "contact,icd\n10.0,I50\n20,N17\n30,J18\n"}
    events, report = extracted(tmp_path, {"dx": table, "stays": {}}, files)
    assert events == [(1, "2021-01-03 08:00", "DX//I50", None, None, 10)]
    assert {"dropped_no_subject": 1, "dropped_no_time": 1}.items() <= report["tables"]["dx"].items()
    report = extracted(tmp_path, {"dx": table | {"join": join | {"required": True}}, "stays": {}}, files)[1]
    assert report["tables"]["dx"]["dropped_not_in_stays"] == 1


def test_a_join_never_doubles_events(tmp_path):
    files = {"names.csv": "item,name\n5,b\n5,c\n5,c\n5,a\n", "t.csv": "id,item\n1,5\n"}

    def named(**pick):
        table = {
            "join": {"table": "names", "by": "item", "take": "name"} | pick,
            "events": [{"code": "{name}", "time": "static"}],
        }
        return codes(extracted(tmp_path, {"t": table, "names": {}}, files)[0])

    with pytest.raises(WardcastError, match="differing rows for item 5"):
        named()
    assert (named(pick="min"), named(pick="commonest")) == (["a"], ["c"])


def test_columns_of_values_codes_and_times_melt_into_events(tmp_path):
    text = f"id,at,hr,sbp,dx1,dx2,end\n1,{AT},80,,A,B,2021-01-02 12:00\n2,{AT},,NA,,,\n"
    events = [
        {"code": "V//{name}", "each": {"hr": "pulse", "sbp": "sbp"}, "time": "at", "value": "cell"},
        {"code": "DX//{cell}", "each": ["dx1", "dx2"], "time": "at"},
        {"code": "{name}", "each": {"end": "END"}, "time": "cell"},
    ]
    found, report = extracted(tmp_path, {"t": {"events": events}}, {"t.csv": text})
    assert [row[1:4] for row in found] == [
        (AT, "DX//A", None),
        (AT, "DX//B", None),
        (AT, "V//pulse", 80),
        ("2021-01-02 12:00", "END", None),
    ]
    assert report["tables"]["t"]["dropped_empty"] == 1


def test_derived_columns_recode_fill_pad_and_convert(tmp_path):
    columns = {
        "sex": {"sql": "lower(sex)", "map": {"k": "F", "m": "M", "?": None}},
        "from_text": {"sql": "note", "pattern": r"\((\w+)\)"},
        "icd": "coalesce(icd, from_text) || 'x'",
        "ward": {"sql": "ward", "tidy": "integer"},
        "kg": "grams / 1000",
    }
    events = [{"code": "{sex}//{icd}//{ward}", "time": "static", "value": "kg"}]
    table = {"numbers": "grams", "columns": columns, "where": "grams > 0", "missing": "-1", "events": events}
    text = "id,sex,icd,note,ward,grams\n1,K,A1,,007,3500\n2,?,,flu (J10),8.0,900\n3,M,A1,,1,-1\n"
    found, report = extracted(tmp_path, {"t": table}, {"t.csv": text})
    assert [row[2:4] for row in found] == [("F//A1x//7", 3.5), ("UNK//J10x//8", 0.9)]
    assert report["tables"]["t"]["dropped_filtered"] == 1


def test_text_ids_are_hashed_alike_in_every_table_and_can_be_reversed(tmp_path):
    table = {"events": [{"code": "X", "time": "static"}]}
    events, _ = extracted(tmp_path, {"a": table, "b": table}, {"a.csv": "id\n7\n007\nP-1\n", "b.csv": "id\nP-1\n"})
    hashed = {text: int(hashlib.sha256(text.encode()).hexdigest()[:16], 16) % 2**63 for text in ("007", "P-1")}
    assert sorted(row[0] for row in events) == sorted([7, hashed["007"], hashed["P-1"], hashed["P-1"]])
    assert {
        text: number for number, text in pl.read_parquet(tmp_path / "out/metadata/subject_ids.parquet").rows()
    } == hashed
    with pytest.raises(WardcastError, match="same number"):
        extracted(tmp_path, {"a": table, "b": table}, {"b.csv": f"id\n{hashed['P-1']}\n"})


def test_rows_without_a_visit_join_the_one_that_holds_their_time(tmp_path):
    text = f"id,at\n1,2021-01-01 07:59\n1,{AT}\n1,2021-01-03 08:01\n2,2021-09-01 08:00\n3,{AT}\n"
    spec = {"visits": {"table": "stays", "start": "came", "end": "left"}, "subjects": "stays"}
    both = {"stays": {"visit": "stay"}, "t": {"events": [{"code": "X", "time": "at"}]}}
    events, report = extracted(tmp_path, both, {"stays.csv": STAYS, "t.csv": text}, **spec)
    assert [row[-1] for row in events] == [None, 10, None, 20]
    assert report["tables"]["t"]["dropped_unknown_subject"] == 1


def test_splits_are_supplied_or_seeded_and_keep_a_person_together(tmp_path):
    table = {"t": {"events": [{"code": "X", "time": "static"}]}}
    files = {
        "t.csv": "id,person,part\n" + "".join(f"{n},p{n // 4},{'Train' if n % 2 else 'test'}\n" for n in range(400))
    }

    def splits(**subjects):
        extracted(tmp_path, table, files, subjects={"table": "t"} | subjects)
        return open_dataset(tmp_path / "out").splits

    def per_person(listed):
        return listed.group_by(pl.col("subject_id") // 4).agg(pl.n_unique("split"))["split"].max()

    assert splits(split="part")["split"].to_list() == ["held_out", "train"] * 200
    assert per_person(splits()) > 1 == per_person(splits(group="person"))
    wardcast.extract(tmp_path / "spec.yaml", tmp_path / "raw", tmp_path / "stays", by_stay=True)
    assert per_person(open_dataset(tmp_path / "stays").splits) > 1
    with pytest.raises(WardcastError, match="would leak"):
        splits(split="part", group="person")


@pytest.mark.parametrize("seed", range(3))
def test_chunks_runs_shards_and_row_order_change_nothing(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    rows = [
        f"{draw.choice([draw.randrange(60), f'P{draw.randrange(9)}', ''])},{draw.choice([AT, '2021-01-05', ''])},"
        f"{draw.choice(['a', 'b', ''])},{draw.choice(['1', '2.5', '<3', 'high', ''])}\n"
        for _ in range(2000)
    ]
    events = [{"code": "{test}", "time": "at", "value": "result"}, {"code": "SEEN", "time": "at", "distinct": True}]
    expected, report = extracted(tmp_path, {"t": {"events": events}}, {"t.csv": "id,at,test,result\n" + "".join(rows)})
    timed = [cells for row in rows if all((cells := row.split(","))[:2])]
    assert len(expected) == sum(bool(cells[2]) for cells in timed) + len({tuple(cells[:2]) for cells in timed})

    monkeypatch.setattr(tables, "CHUNK_ROWS", 100)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 512)
    monkeypatch.setattr(spill, "RUN_BYTES", 10_000)
    monkeypatch.setattr(spill, "SHARD_BYTES", 5000)
    monkeypatch.setattr(spill, "BUCKET_BITS", 2)
    draw.shuffle(rows)
    assert extracted(tmp_path, {"t": {"events": events}}, {"t.csv": "id,at,test,result\n" + "".join(rows)}) == (
        expected,
        report,
    )
    assert len(list(tmp_path.glob("out/data/train/*"))) > 5


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"evnts": []}, 'tables.t.evnts: unknown key. Did you mean "events"'),
        ({"events": [{"code": "X"}]}, "tables.t.events.0.time: Field required"),
        ({"events": [{"code": {"id": None}, "time": "static"}]}, "put it in quotes"),
        ({"where": "id = = 1"}, "not an SQL expression"),
        (
            {"where": "id > 1", "events": [{"code": "X", "time": "static"}]},
            "Columns are text unless listed under `numbers`",
        ),
        ({"columns": {"top": "MAX(id)"}}, "looks across rows"),
        ({"columns": {"part": {"sql": "id", "pattern": "("}}}, "not a regular expression"),
        ({"join": {"table": "t", "by": "id"}}, "joined in a circle"),
        ({"join": {"table": "u", "by": "id"}}, '"u" is not listed'),
        ({"events": [{"code": "X", "time": "static", "available": "at"}]}, "cannot wait"),
        ({"columns": {"part": {"sql": "id", "pattern": "a+"}}}, "needs a group"),
        ({"time_zone": "Mars/Olympus"}, "not a time zone"),
    ],
)
def test_a_mistake_in_the_spec_is_named(tmp_path, table, message):
    with pytest.raises(WardcastError, match=message):
        extracted(tmp_path, {"t": table}, {"t.csv": "id\n1\n"})


def test_min_and_max_compare_dates_and_numbers_not_their_text(tmp_path):
    files = {
        "stays.csv": "id,left,days\n1,28.01.2021 10:00,9\n1,03.03.2021 10:00,10\n1,,\n2,,\n",
        "t.csv": "id\n1\n2\n",
    }
    join = {"table": "stays", "by": "id", "take": ["left", "days"], "pick": "max"}
    both = {"t": {"join": join, "events": [{"code": "X", "time": "left", "value": "days"}]}, "stays": {}}
    assert extracted(tmp_path, both, files)[0] == [(1, "2021-03-03 10:00", "X", 10, None, None)]
    with pytest.raises(WardcastError, match="`time_zone` differs"):
        extracted(tmp_path, both | {"stays": {"time_zone": "America/Toronto"}}, files)


def test_codes_in_a_spec_stay_as_they_were_typed(tmp_path):
    (tmp_path / "t.csv").write_text("id,icd\n1,010\n2,8\n3,250.10\n4,250.1\n")
    (tmp_path / "spec.yaml").write_text(
        "{name: x, dates: real, subject: id, tables: {t: {columns: {dx: {sql: icd, map: {010: TB, 250.10: DKA}}},"
        " events: [{code: '{dx}', time: static}]}}}"
    )
    assert wardcast.preview(tmp_path / "spec.yaml", tmp_path)[0]["code"].to_list() == ["TB", "8", "DKA", "250.1"]


def test_a_subject_larger_than_a_shard_stays_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "RUN_BYTES", 1000)
    monkeypatch.setattr(spill, "SHARD_BYTES", 1000)
    rows = "".join(f"{subject},2021-01-02 10:{minute:02}\n" for minute in range(60) for subject in (7, 7, 7, minute))
    events, _ = extracted(tmp_path, {"t": {"events": [{"code": "X", "time": "at"}]}}, {"t.csv": "id,at\n" + rows})
    assert len(events) == 240
    shards = [pl.read_parquet(path).filter(subject_id=7) for path in tmp_path.glob("out/data/*/*")]
    assert [len(shard) for shard in shards if len(shard)] == [181]


def test_a_table_of_visits_on_another_clock_than_the_events_is_refused(tmp_path):
    spec = {"stays": {"visit": "stay"}, "t": {"events": [{"code": "X", "time": "at"}]}}
    files = {"stays.csv": STAYS, "t.csv": f"id,at\n1,{AT}+02:00\n"}
    with pytest.raises(WardcastError, match='table stays, column "came" has times without'):
        extracted(tmp_path, spec, files, visits={"table": "stays", "start": "came", "end": "left"})


def test_a_lookup_larger_than_a_chunk_gives_each_row_its_match(tmp_path):
    names = "kind,item,name\n" + "".join(f"{kind},{item},{kind}{item}\n" for kind in "ab" for item in range(500))
    join = {"table": "names", "by": ["kind", "item"], "take": "name"}
    spec = {"names": {}, "t": {"join": join, "events": [{"code": "N//{name}", "time": "static"}]}}
    files = {"names.csv": names, "t.csv": "id,kind,item\n1,a,7\n2,b,499\n3,c,7\n4,,7\n5,a,7\n"}
    assert codes(extracted(tmp_path, spec, files)[0]) == ["N//a7", "N//b499", "N//UNK", "N//UNK", "N//a7"]


@pytest.mark.parametrize("shard_bytes", [1, 2**25])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("dose", "CAST(dose AS DOUBLE)", ["5", "5.0"]),
        ("dose = '5'", "dose", ["true", "5"]),
        ("CAST(dose AS BIGINT)", "1.5", [5, 1.5]),
        ("NULL", "dose", [None, "5"]),
    ],
)
def test_tables_that_share_a_sidecar_may_differ_in_column_types_and_order(
    tmp_path, monkeypatch, shard_bytes, first, second, expected
):
    monkeypatch.setattr(spill, "SHARD_BYTES", shard_bytes)
    both = {
        "a": {
            "events": [{"code": "X", "time": "static"}],
            "sidecars": [{"name": "orders", "columns": {"dose": first, "drug": "drug"}}],
        },
        "b": {"sidecars": [{"name": "orders", "columns": {"drug": "drug", "dose": second}}]},
    }
    extracted(tmp_path, both, {"a.csv": "id,drug,dose\n1,x,5\n", "b.csv": "id,drug,dose\n1,y,5\n"})
    orders = pl.read_parquet(tmp_path / "out/sidecars/orders.parquet")
    assert orders.select("drug", "dose").sort("drug").rows() == list(zip("xy", expected, strict=True))


@pytest.mark.parametrize("change", [{"one_per": "drug"}, {"columns": "dose"}, {"times": {"time": "at"}}])
def test_tables_that_disagree_about_a_sidecar_are_refused(tmp_path, change):
    orders = {"name": "orders", "columns": ["drug", "dose"]}
    with pytest.raises(WardcastError, match=f"orders has other `{next(iter(change))}` in table b than in table a"):
        extracted(tmp_path, {"a": {"sidecars": [orders]}, "b": {"sidecars": [orders | change]}}, {})
