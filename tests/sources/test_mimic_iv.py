"""The MIMIC-IV spec on the open demo, against its public MEDS release and the published tables."""

import gzip
import re
import tarfile
import zipfile
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from charts import store_of
from polars.testing import assert_frame_equal
from published import assert_valid_meds, bag, coded, described, events_of, rows_of, save

import wardcast
from wardcast.store import HOUR, NEVER, EndReason

# Each table's codes, in either release.
TABLES = {
    "patients": "^(GENDER|MEDS_)",
    "admissions": "^(HOSPITAL_|ED_|INSURANCE|LANGUAGE|MARITAL_STATUS|RACE)",
    "transfers": "^TRANSFER_TO",
    "diagnoses_icd": "^DIAGNOSIS",
    "procedures_icd": "^PROCEDURE//ICD",
    "drgcodes": "^DRG",
    "hcpcsevents": "^HCPCS",
    "labevents": "^LAB//(5|RESULT|SPECIMEN)",
    "emar": "^MEDICATION//([^S]|S[^T]|ST[^AO])",
    "pharmacy": "^MEDICATION//(START|STOP)//",
    "omr": "^(Blood Pressure|BMI|Weight|Height|eGFR)",
    "icustays": "^ICU_",
    "chartevents": "^LAB//2",
    "inputevents": "^(INFUSION_|SUBJECT_WEIGHT)",
    "outputevents": "^SUBJECT_FLUID",
    "procedureevents": "^PROCEDURE//(START|END)",
}
EVENT = ["subject_id", "time", "code", "numeric_value"]
END_OF_DAY = timedelta(days=1, microseconds=-1)
code, time = pl.col("code"), pl.col("time")
REQUIRED = ("patients", "admissions", "transfers", "diagnoses_icd", "procedures_icd", "drgcodes", "labevents")


@pytest.fixture(scope="module")
def demo(shared_data):
    return shared_data / "mimic-iv-demo"


@pytest.fixture(scope="module")
def extracted(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mimic") / "meds"
    wardcast.extract("mimic-iv", demo, folder)
    return folder


@pytest.fixture(scope="module")
def releases(extracted, shared_data):
    """The public events and ours."""
    return events_of(shared_data / "mimic-iv-demo-meds").select(EVENT), events_of(extracted)


def raw(demo, name):
    table = pl.read_csv(next(demo.glob(f"*/{name}.csv.gz")), infer_schema=False)
    table = table.with_columns(pl.all().str.strip_chars().replace("", None))
    times = [column for column in table.columns if column.endswith(("time", "date")) or column == "dod"]
    return table.with_columns(pl.col("^subject_id$").cast(pl.Int64), pl.col(times).str.to_datetime(time_unit="us"))


def events(rows, at, template, *columns, value=None):
    named = pl.format(template, *(pl.col(column).fill_null("UNK") for column in columns))
    number = pl.col(value) if value else pl.lit(None)
    return rows.select("subject_id", time=at, code=named, numeric_value=number.cast(pl.Float32))


def without(rows, gone):
    """The difference of two multisets; every row of `gone` must be there."""
    rows, gone = (frame.select(EVENT).with_columns(copy=pl.row_index().over(EVENT)) for frame in (rows, gone))
    left = rows.join(gone, on=rows.columns, how="anti", nulls_equal=True).drop("copy")
    assert len(left) == len(rows) - len(gone)
    return left


def moved(public, rows, old, new, *template, value=None):
    """The public events, with those of these published rows at a new time. Without one, they are dropped."""
    kept = without(public, events(rows, old, *template, value=value))
    return pl.concat([kept, events(rows, new, *template, value=value).drop_nulls("time")])


def reconciled(table, public, ours, demo):
    """Both releases' events of a table, after the differences that docs/sources.md states."""

    def with_discharge():
        return raw(demo, table).join(raw(demo, "admissions").select("hadm_id", "dischtime"), on="hadm_id")

    def with_repeats(rows, alike, *event, value=None):
        """The public release merged rows that are alike in the columns that it kept."""
        repeats = rows.filter(~pl.struct("subject_id", *alike.split()).is_first_distinct())
        return pl.concat([public, events(repeats, *event, value=value).drop_nulls("time")])

    public = public.with_columns(code.str.replace_all(" *// *", "//").str.strip_chars().str.replace("//$", "//UNK"))
    if table == "patients":
        timed = raw(demo, "admissions").drop_nulls("deathtime")["subject_id"].implode()
        date_only = (code == "MEDS_DEATH") & ~pl.col("subject_id").is_in(timed)
        public = public.with_columns(pl.when(date_only).then(time + END_OF_DAY).otherwise(time))
    elif table == "admissions":
        for column in ("insurance", "language", "marital_status", "race"):
            given = raw(demo, table).drop_nulls(column)
            public = pl.concat([public, events(given, "admittime", column.upper() + "//{}", column)])
    elif table == "procedures_icd":
        template = ("PROCEDURE//ICD//{}//{}", "icd_version", "icd_code")
        public = moved(public, with_discharge(), "chartdate", "dischtime", *template)
    elif table == "drgcodes":
        public = public.with_columns(code.str.extract(r"^(DRG//\w+//\d+)//"))
    elif table == "hcpcsevents":
        template = ("HCPCS//{}", "short_description")
        public = with_repeats(raw(demo, table), "hadm_id chartdate short_description", "chartdate", *template)
        billed = pl.max_horizontal(pl.col("chartdate") + END_OF_DAY, "dischtime")
        public = moved(public, with_discharge(), "chartdate", billed, *template)
    elif table == "labevents":
        rows, drawn = raw(demo, table), ("charttime", "LAB//{}//{}", "itemid", "valueuom")
        public = with_repeats(
            rows, "hadm_id charttime itemid value valuenum valueuom priority", *drawn, value="valuenum"
        )
        number = pl.col("value").str.extract(r"^(?:[<>]=?\s*)?(-?\d*\.?\d+)\.?$")
        resulted = rows.drop_nulls("storetime").with_columns(number=pl.coalesce("valuenum", number))
        known = pl.max_horizontal("charttime", "storetime")
        public = pl.concat([
            without(public, events(rows, *drawn, value="valuenum")),
            events(rows, "charttime", "LAB//SPECIMEN_COLLECTED//{}//{}", "itemid", "priority"),
            events(resulted, known, "LAB//RESULT//{}//{}", "itemid", "valueuom", value="number"),
        ])  # fmt: skip
    elif table in ("emar", "pharmacy"):
        ours = ours.with_columns(code.str.replace(r"//(\d+|UNK)$", ""))
        for action in ("START", "STOP") if table == "pharmacy" else ():
            due, template = f"{action.lower()}time", (f"MEDICATION//{action}//{{}}", "medication")
            alike = f"{due} medication poe_id" + " route frequency doses_per_24_hrs" * (action == "START")
            public = with_repeats(raw(demo, table), alike, due, *template)
            backdated = raw(demo, table).filter(pl.col("entertime") > pl.col(due))
            public = moved(public, backdated, due, "entertime", *template)
    elif table == "omr":
        rows = raw(demo, table).with_columns(number=pl.col("result_value").cast(pl.Float32, strict=False))
        public = with_repeats(rows, "chartdate result_name result_value", "chartdate", "{}", "result_name")
        dated = events(rows, pl.col("chartdate") + END_OF_DAY, "{}", "result_name", value="number")
        public = pl.concat([without(public, events(rows, "chartdate", "{}", "result_name")), dated])
    elif table == "chartevents":
        copies = raw(demo, "d_items").filter(pl.col("itemid") != "225664", category="Labs")["itemid"]
        public = public.filter(~code.str.extract(r"(\d+)").is_in(copies.implode()))
    elif table == "procedureevents":
        for action in ("START", "END"):
            at = f"{action.lower()}time"
            public = with_repeats(raw(demo, table), f"stay_id itemid {at}", at, f"PROCEDURE//{action}//{{}}", "itemid")
    return public, ours


@pytest.mark.parametrize("table", TABLES)
def test_each_table_equals_the_public_release_but_for_the_documented_differences(table, releases, demo):
    public, ours = (coded(release, TABLES[table]).select(EVENT) for release in releases)
    page = (Path(__file__).parents[2] / "docs/sources.md").read_text(encoding="utf-8")
    public_count, our_count = len(public), len(ours)
    public, ours = reconciled(table, public, ours, demo)
    assert_frame_equal(ours, public, check_row_order=False, check_exact=True)
    assert f"| `{table}` | {public_count:,} | {our_count:,} |" in page


def test_the_tables_account_for_every_event_of_both_releases(releases):
    for release in releases:
        codes = release["code"].unique()
        assert {sum(bool(re.search(pattern, name)) for pattern in TABLES.values()) for name in codes} == {1}


def test_the_output_is_valid_meds_with_descriptions_and_loinc_parents(extracted):
    assert_valid_meds(extracted)
    assert described(extracted, "LAB//RESULT//50912//mg/dL") == ("Creatinine", ["LOINC/2160-0"])
    assert described(extracted, "LAB//220045//bpm") == ("Heart Rate", ["LOINC/8867-4"])
    assert described(extracted, "INFUSION_START//221906") == ("Norepinephrine", None)


def test_an_order_keeps_its_admission_and_takes_the_ndc_of_its_main_drug(releases, demo):
    products = defaultdict(list)
    for row in rows_of(demo / "hosp/prescriptions.csv.gz"):
        if row["drug_type"] == "MAIN" and row["ndc"] not in ("", "0"):
            products[row["pharmacy_id"]].append(row["ndc"])
    admitted = {row["hadm_id"]: row["admittime"] for row in rows_of(demo / "hosp/admissions.csv.gz")}
    expected, with_own_id = Counter(), Counter()
    for row in rows_of(demo / "hosp/pharmacy.csv.gz"):
        ndc = min(products[row["pharmacy_id"]], default="UNK")
        if row["starttime"]:
            name = f"MEDICATION//START//{row['medication'].strip() or 'UNK'}//{ndc}"
            expected[name,] += 1
            with_own_id[name, int(row["hadm_id"])] += row["entertime"] >= admitted[row["hadm_id"]]
    starts = coded(releases[1], "^MEDICATION//START//")
    assert bag(starts, "code") == expected
    assert with_own_id.total() > 14_000 and bag(starts, "code", "visit_id") >= with_own_id


def test_a_specimen_without_an_admission_joins_the_one_that_holds_its_time(releases, demo):
    stays = defaultdict(list)
    for row in sorted(rows_of(demo / "hosp/admissions.csv.gz"), key=lambda row: row["admittime"], reverse=True):
        stays[row["subject_id"]].append(row)
    expected, found_by_time = Counter(), 0
    for row in rows_of(demo / "hosp/labevents.csv.gz"):
        held = (stay for stay in stays[row["subject_id"]] if stay["admittime"] <= row["charttime"] <= stay["dischtime"])
        visit = row["hadm_id"] or next(held, {}).get("hadm_id")
        expected[visit and int(visit),] += 1
        found_by_time += bool(visit and not row["hadm_id"])
    assert found_by_time > 100
    assert bag(coded(releases[1], "^LAB//SPECIMEN"), "visit_id") == expected


def test_no_model_reads_a_lab_copy_of_the_icu_chart(demo, tmp_path):
    items = raw(demo, "d_items").filter(pl.col("category").is_in(["Labs", "Routine Vital Signs"]))
    rows = items.select(subject_id=1, time=datetime(2150, 1, 1), code=pl.format("LAB//{}//UNK", "itemid"))
    inputs = len(items.filter((pl.col("category") != "Labs") | (pl.col("itemid") == "225664")))
    assert store_of(rows, tmp_path, split="train").counts["events"] == inputs < len(items) - 100


def test_microbiology_has_one_row_per_specimen_which_is_positive_if_anything_grew(extracted, demo):
    expected = {}
    for row in rows_of(demo / "hosp/microbiologyevents.csv.gz"):
        taken = datetime.fromisoformat(row["charttime"] or row["chartdate"])
        specimen = (int(row["micro_specimen_id"]), int(row["subject_id"]), row["spec_type_desc"])
        key = (*specimen, taken if row["charttime"] else taken + END_OF_DAY)
        expected[key] = expected.get(key, False) or row["org_name"] not in ("", "CANCELLED")
    found = pl.read_parquet(extracted / "sidecars/microbiology.parquet")
    columns = ("micro_specimen_id", "subject_id", "spec_type_desc", "time", "positive_culture")
    assert bag(found, *columns) == Counter((*key, positive) for key, positive in expected.items())
    assert 0.1 < found["positive_culture"].mean() < 0.3


def test_antibiotic_orders_are_the_systemic_ones(extracted, demo):
    found = pl.read_parquet(extracted / "sidecars/antibiotic_orders.parquet")
    assert set(found["route"]) == {"IV", "PO", "PO/NG", "NG", "ORAL"}
    published = raw(demo, "prescriptions").cast({"hadm_id": pl.Int64}).rename({"starttime": "time"})
    chosen = pl.col("drug").is_in(["Vancomycin", "CefePIME", "Meropenem"]) & (pl.col("route") == "IV")
    assert bag(found.filter(chosen), *found.columns) == bag(published.filter(chosen), *found.columns)
    assert {"Mupirocin Ointment 2%", "Fluconazole"} <= set(published["drug"]) - set(found["drug"])


def test_our_own_extraction_gives_one_visit_per_admission_and_the_published_icu_onsets(extracted, demo, tmp_path):
    store = store_of(extracted, tmp_path)
    assert store.codebook["mapping"]["name"] == "mimic-iv" and len(store.visits.start) == 275
    admissions = raw(demo, "admissions").sort("subject_id", "admittime")
    arrived = admissions.select(pl.min_horizontal("admittime", "edregtime")).to_series().to_physical().to_numpy()
    assert (store.visits.start > arrived - 14 * HOUR).all()  # no stray id opens a visit days ahead
    assert (store.outcomes.reason[:, 0] <= EndReason.DEATH).all()  # nor cuts the one before it short
    onset = store.outcomes.onset[:, list(store.codebook["outcomes"]).index("icu_admission")]
    first = raw(demo, "icustays").group_by("hadm_id").agg(pl.min("intime"))["intime"]
    assert sorted(onset[onset < NEVER]) == sorted(first.to_physical())


@pytest.fixture(scope="module")
def heads(demo):
    """The required tables as bytes, the longest cut to its first rows."""
    lines = {name: gzip.decompress((demo / f"hosp/{name}.csv.gz").read_bytes()).splitlines(True) for name in REQUIRED}
    return {name: b"".join(table[:5000]) for name, table in lines.items()}


@pytest.fixture
def plain(heads, tmp_path):
    (tmp_path / "plain").mkdir()
    for name, content in heads.items():
        (tmp_path / f"plain/{name}.csv").write_bytes(content)
    return tmp_path / "plain"


def test_zip_tar_plain_csv_and_any_letter_case_give_the_same_events(heads, plain, tmp_path):
    with zipfile.ZipFile(tmp_path / "mimic.zip", "w") as zipped, tarfile.open(tmp_path / "mimic.tar.gz", "w:gz") as tar:
        (tmp_path / "upper/HOSP").mkdir(parents=True)
        for name, content in heads.items():
            zipped.writestr(f"mimic-iv-3.1/hosp/{name}.csv.gz", gzip.compress(content))
            tar.add(plain / f"{name}.csv", f"./hosp/{name}.csv")
            header, _, body = content.partition(b"\n")
            (tmp_path / f"upper/HOSP/{name.upper()}.CSV.GZ").write_bytes(gzip.compress(header.upper() + b"\n" + body))
    found = []
    for number, given in enumerate(["plain", "mimic.zip", "mimic.tar.gz", "upper"]):
        wardcast.extract("mimic-iv", tmp_path / given, tmp_path / f"meds{number}")
        found.append(events_of(tmp_path / f"meds{number}"))
    assert len(found[0]) > 15_000 and all(other.equals(found[0]) for other in found[1:])


def test_notes_lab_copies_and_local_antibiotics_on_invented_rows(plain, demo, tmp_path):
    stay = rows_of(demo / "hosp/admissions.csv.gz")[0]
    who, start = (
        {"subject_id": stay["subject_id"], "hadm_id": stay["hadm_id"]},
        datetime.fromisoformat(stay["admittime"]),
    )
    drawn, stored = start + timedelta(hours=1), start + timedelta(hours=3)
    times, text = {"charttime": drawn, "storetime": stored}, 'IMPRESSION:\n\nNo "acute" process, see ___.'
    note = {"note_id": "1-DS-1", **who, "note_type": "DS", "note_seq": 1, **times, "text": text}
    save(tmp_path / "note/discharge.csv", [note])
    save(tmp_path / "note/radiology.csv", [note | {"note_id": "1-RR-1", "note_type": "RR", "hadm_id": ""}])
    save(tmp_path / "note/radiology_detail.csv", [{"note_id": "1-RR-1", "field_name": "exam_code"}])
    items = {220615: "Labs", 225664: "Labs", 220045: "Routine Vital Signs"}
    save(plain / "d_items.csv", [{"itemid": item, "label": "x", "category": kind} for item, kind in items.items()])
    reading = {**who, **times, "value": 70, "valuenum": 70, "valueuom": "u"}
    tube = reading | {"itemid": 223900, "value": "No Response-ETT", "valuenum": 1, "valueuom": ""}
    save(plain / "chartevents.csv", [*(reading | {"itemid": item} for item in items), tube])
    orders = [
        ("Cephalexin", "PO", "MAIN"), ("Tetracaine", "IV", "MAIN"), ("Doxylamine", "PO", "MAIN"),
        ("Cephulac", "PO", "MAIN"), ("Tobramycin", "IH", "MAIN"), ("Gentamicin 0.1% Cream", "", "MAIN"),
        ("Ciprofloxacin", "BOTH EYES", "MAIN"), ("Vancomycin diluent", "IV", "BASE"), ("Zosyn", "", "MAIN"),
    ]  # fmt: skip
    order = {**who, "pharmacy_id": 1, "ndc": 0, "starttime": drawn, "stoptime": ""}
    save(plain / "prescriptions.csv", [order | {"drug": d, "route": r, "drug_type": t} for d, r, t in orders])

    wardcast.extract("mimic-iv", [plain, tmp_path / "note"], tmp_path / "meds")
    ids = {key: int(value) for key, value in who.items()}
    assert pl.read_parquet(tmp_path / "meds/sidecars/notes.parquet").to_dicts() == [
        {**ids, **times, "note_id": f"1-{kind}-1", "note_type": kind, "text": text} for kind in ("DS", "RR")
    ]
    charted = coded(events_of(tmp_path / "meds"), "^LAB//2.*u$").select("code", "time").rows()
    verbal = coded(events_of(tmp_path / "meds"), "^LAB//223900")
    assert verbal.select("numeric_value", "text_value").rows() == [(None, "No Response-ETT")]
    assert dict(charted) == {"LAB//220045//u": drawn, "LAB//225664//u": drawn, "LAB//220615//u": stored}
    assert set(pl.read_parquet(tmp_path / "meds/sidecars/antibiotic_orders.parquet")["drug"]) == {"Cephalexin", "Zosyn"}
