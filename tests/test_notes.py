import json
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.decomposition import PCA

from wardcast import notes
from wardcast.errors import WardcastError
from wardcast.notes import EMBEDDINGS, NOTES, embed_notes, read_projection

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = "no fever cough chest pain clear lungs stable sepsis renal failure fracture left right mild severe edema 38.5"
NOON = datetime(2021, 3, 4, 12)


@pytest.fixture(scope="module")
def pretrained():
    transformers = pytest.importorskip("transformers", reason="needs the `text` extra")
    try:
        return transformers.AutoTokenizer.from_pretrained(MODEL), transformers.AutoModel.from_pretrained(MODEL).eval()
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be fetched from the model hub: {error}")


def folder(root, texts):
    """Subject P0 is held out and P1 trains. They take turns, three notes to one."""
    for name, subject in {"held_out": "P0", "train": "P1"}.items():
        (root / "data" / name).mkdir(parents=True)
        events = pl.DataFrame({"subject_id": [subject], "time": NOON, "code": "NOTE"})
        events.write_parquet(root / "data" / name / "0.parquet")
    (root / "sidecars").mkdir()
    rows = pl.DataFrame({"subject_id": [f"P{min(row % 4, 1)}" for row in range(len(texts))], "text": texts})
    rows = rows.with_row_index("note_id").with_columns(hadm_id=None, note_type=pl.lit("RR"), charttime=NOON)
    rows.with_columns(storetime=NOON.replace(hour=15)).write_parquet(root / NOTES)
    return root


def plain_vector(text, tokenizer, model):
    tokens, states = tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text)), []
    for start in range(0, len(tokens), 510):
        window = [tokenizer.cls_token_id, *tokens[start : start + 510], tokenizer.sep_token_id]
        with torch.no_grad():
            states.append(model(torch.tensor([window])).last_hidden_state[0])
    return torch.cat(states).mean(dim=0).double().numpy()


def test_embeddings_equal_one_window_at_a_time_and_a_pca_of_the_training_notes(tmp_path, pretrained, monkeypatch):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS.split(), size)) for size in [*random.integers(2, 12, 99), 1000]]
    monkeypatch.setattr(notes, "NOTES_AT_ONCE", 34)
    monkeypatch.setattr(notes, "ROWS_AT_ONCE", 68)
    counts = embed_notes(folder(tmp_path, [*texts, " ", None, ""]), MODEL)
    assert counts == {"notes_read": 103, "embedded": 100, "training_notes": 75, "dropped_no_text": 3}

    vectors = np.array([plain_vector(text, *pretrained) for text in texts])
    expected = PCA(64, svd_solver="full").fit(vectors[np.arange(100) % 4 > 0]).transform(vectors)
    found = pl.read_parquet(tmp_path / EMBEDDINGS)
    np.testing.assert_allclose(found["embedding"].to_numpy(), expected, atol=1e-3)
    np.testing.assert_allclose(read_projection(tmp_path)(vectors), expected, atol=1e-3)
    assert found["note_id"].to_list() == list(range(100))
    assert found.select("charttime", "storetime").unique().rows() == [(NOON, NOON.replace(hour=15))]


def test_a_local_folder_serves_and_few_notes_leave_the_other_components_zero(tmp_path, pretrained):
    tokenizer, model = pretrained
    model.save_pretrained(tmp_path / "model")
    data = folder(tmp_path / "meds", ["sepsis", "no fever", "chest pain", "clear lungs"])
    with pytest.raises(WardcastError, match=r"encoder .*model"):
        embed_notes(data, tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    embed_notes(data, tmp_path / "model")
    embeddings = pl.read_parquet(data / EMBEDDINGS)["embedding"].to_numpy()
    assert embeddings.any(axis=0).tolist() == [True] * 2 + [False] * 62

    config = json.loads((tmp_path / "model/config.json").read_text())
    (tmp_path / "model/config.json").write_text(json.dumps(config | {"num_hidden_layers": 7}))
    with pytest.raises(WardcastError, match="lacks weights"):
        embed_notes(data, tmp_path / "model", overwrite=True)


def test_an_earlier_result_is_kept_unless_a_new_one_is_asked_for_and_complete(tmp_path, pretrained, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (folder(tmp_path, ["a", "b", "c"]) / EMBEDDINGS).write_text("earlier")
    with pytest.raises(WardcastError, match="already exists"):
        embed_notes(tmp_path, MODEL)
    monkeypatch.setattr(notes.Projection, "__call__", interrupt)
    with pytest.raises(KeyboardInterrupt):
        embed_notes(tmp_path, MODEL, overwrite=True)
    assert (tmp_path / EMBEDDINGS).read_text() == "earlier"
    assert len(list((tmp_path / "sidecars").iterdir())) == 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "cannot be read"),
        (lambda path: pl.read_parquet(path).drop("text").write_parquet(path), 'no column "text"'),
        (lambda path: pl.read_parquet(path).head(2).write_parquet(path), "1 notes of training subjects"),
    ],
)
def test_faults_in_the_notes_are_named_before_an_encoder_is_loaded(tmp_path, damage, message):
    damage(folder(tmp_path, ["a", "b", "c"]) / NOTES)
    with pytest.raises(WardcastError, match=rf"notes\.parquet.*{message}"):
        embed_notes(tmp_path, tmp_path / "absent")


def test_a_missing_folder_or_extra_is_named(tmp_path, monkeypatch):
    with pytest.raises(WardcastError, match="absent is not a folder"):
        embed_notes(folder(tmp_path, ["a", "b", "c"]), str(tmp_path / "absent"))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(WardcastError, match=r"wardcast\[text\]"):
        embed_notes(tmp_path, tmp_path)
