"""One vector per note: a frozen text encoder, then principal components of the training subjects' notes."""

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
import torch

from wardcast.errors import WardcastError
from wardcast.files import require_free, whole_file
from wardcast.progress import report
from wardcast.records import Dataset, open_dataset
from wardcast.records.columns import as_ids, as_text, find_columns, refuse_nulls
from wardcast.records.layout import locate, reading

NOTES, EMBEDDINGS = "sidecars/notes.parquet", "sidecars/note_embeddings.parquet"
NEEDED, OPTIONAL = ("subject_id", "note_id", "text"), ("hadm_id", "note_type", "charttime", "storetime")
KEYS = ("subject_id", "hadm_id", "note_id", "note_type", "charttime", "storetime")
COMPONENTS = 64
LONGEST_WINDOW = 512
NOTES_AT_ONCE, TOKENS_AT_ONCE, ROWS_AT_ONCE = 128, 4096, 16_384


class Projection(NamedTuple):
    mean: np.ndarray  # (width,)
    axes: np.ndarray  # (width, COMPONENTS), by falling variance; zero where the training notes span no more

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return ((vectors - self.mean) @ self.axes).astype(np.float32)


class TextEncoder:
    def __init__(self, name: str | Path) -> None:
        try:
            from transformers import AutoModel, AutoTokenizer
        except ImportError as error:
            raise WardcastError('Note embeddings need transformers. Run: pip install "wardcast[text]"') from error
        is_local = Path(name).is_dir()
        if not is_local and (isinstance(name, Path) or name.startswith((".", "/", "~"))):
            raise WardcastError(f"{name} is not a folder. Give the folder of a saved model, or a hub name.")
        options: dict[str, Any] = {"local_files_only": is_local, "trust_remote_code": False}
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(str(name), **options)
            model, loaded = AutoModel.from_pretrained(str(name), output_loading_info=True, **options)
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise WardcastError(
                f"The encoder {name} cannot be loaded: {cause}. Without internet, give the folder of a saved model."
            ) from error
        # transformers makes up what a folder lacks: random weights, or a vocabulary of special tokens alone.
        has_vocabulary = self.tokenizer.is_fast and len(self.tokenizer) > len(self.tokenizer.all_special_ids)
        if not has_vocabulary or any("pooler" not in key for key in loaded["missing_keys"]):
            raise WardcastError(f"The encoder {name} lacks weights or a tokenizer. Save both with save_pretrained.")
        self.name = Path(name).resolve().name if is_local else str(name)
        self.width = model.config.hidden_size
        positions = getattr(model.config, "max_position_embeddings", LONGEST_WINDOW)
        self.window = min(LONGEST_WINDOW, self.tokenizer.model_max_length, positions)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = (model.get_encoder() if model.config.is_encoder_decoder else model).float().eval().to(self.device)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, width): the mean over all tokens of all windows, so that each window weighs as its length."""
        cut = self.tokenizer(list(texts), truncation=True, max_length=self.window, return_overflowing_tokens=True)
        windows, owner = cut["input_ids"], np.array(cut["overflow_to_sample_mapping"])
        lengths = np.array([len(window) for window in windows])
        sums, waiting = np.zeros((len(texts), self.width)), np.argsort(-lengths)
        while len(waiting):
            chosen, waiting = np.split(waiting, [TOKENS_AT_ONCE // lengths[waiting[0]]])
            rows = [torch.tensor(windows[row]) for row in chosen]
            tokens = torch.nn.utils.rnn.pad_sequence(rows, True, self.tokenizer.pad_token_id or 0).to(self.device)
            mask = (torch.arange(tokens.shape[1]) < torch.from_numpy(lengths[chosen])[:, None]).to(self.device)
            states = self.model(input_ids=tokens, attention_mask=mask.long()).last_hidden_state
            np.add.at(sums, owner[chosen], (states * mask[..., None]).sum(dim=1).cpu().numpy())
        return (sums / np.bincount(owner, lengths)[:, None]).astype(np.float32)


def embed_notes(data_folder: Path | str, encoder: str | Path, *, overwrite: bool = False) -> dict[str, int]:
    """Write the note embeddings of a MEDS folder. `encoder` is a hub name or a folder. Returns the notes' account."""
    root = locate(Path(data_folder))[0]
    source, out = root / NOTES, root / EMBEDDINGS
    if not source.is_file():
        raise WardcastError(f"{source} does not exist. Extract the data with its notes table, or write that file.")
    require_free(out, overwrite=overwrite)
    data = open_dataset(root)
    # A first reading meets every fault in the file before hours are spent on encoding.
    counts = Counter[str]()
    for notes, rows in _read_notes(source, data):
        counts.update(notes_read=rows, embedded=len(notes), training_notes=int(notes["train"].sum()))
    if counts["training_notes"] < 2:
        raise WardcastError(
            f"{source} has {counts['training_notes']} notes of training subjects, too few to fit principal "
            "components. Check that its subject_id is the data's, and that the data has a `train` split."
        )
    encode = TextEncoder(encoder)
    with whole_file(out, overwrite=overwrite) as draft:
        spill = draft.with_name("vectors.arrow")
        projection = _encode_all(source, data, encode, spill, counts["embedded"])
        saved = base64.b64encode(safetensors.numpy.save(projection._asdict())).decode()
        _write_projected(spill, draft, projection, {"wardcast.encoder": encode.name, "wardcast.projection": saved})
    return {**counts, "dropped_no_text": counts["notes_read"] - counts["embedded"]}


def read_projection(data_folder: Path | str) -> Projection:
    """The projection that made a folder's embeddings. It is kept in their file, so the two cannot part."""
    path = locate(Path(data_folder))[0] / EMBEDDINGS
    with reading(path):
        saved = pl.read_parquet_metadata(path).get("wardcast.projection")
    if saved is None:
        raise WardcastError(f"{path} holds no projection. Embed the notes again.")
    return Projection(**safetensors.numpy.load(base64.b64decode(saved)))


def fit_projection(count: int, total: np.ndarray, products: np.ndarray) -> Projection:
    """From the number of vectors, their sum and the sum of their outer products."""
    mean = total / count
    variances, directions = np.linalg.eigh(products / count - np.outer(mean, mean))
    spanned = np.flatnonzero(variances > 1e-12 * np.trace(products) / count)[::-1][:COMPONENTS]
    axes = np.zeros((len(mean), COMPONENTS))
    for place, axis in enumerate(directions.T[spanned]):
        axes[:, place] = axis * np.sign(axis[np.abs(axis).argmax()])  # an eigenvector's sign is arbitrary
    return Projection(mean, axes)


def _read_notes(path: Path, data: Dataset) -> Iterator[tuple[pl.DataFrame, int]]:
    """A few notes that have text, marked `train` or not, and how many rows were read to find them."""
    where, train = str(path), data.splits.filter(split="train")["subject_id"]
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            columns = find_columns(file.schema_arrow.names, where, NEEDED, OPTIONAL)
            for batch in file.iter_batches(NOTES_AT_ONCE):
                rows = pl.DataFrame(batch).with_columns(columns)
                subjects = refuse_nulls(as_ids(rows["subject_id"], where, data.id_map), where)
                notes = rows.select(*KEYS, as_text(rows["text"], where)).with_columns(
                    subjects, as_ids(rows["hadm_id"], where), train=subjects.is_in(train.implode())
                )
                yield notes.filter(pl.col("text").str.strip_chars() != ""), len(rows)
    except (OSError, pa.ArrowException) as error:
        raise WardcastError(f"{path} cannot be read: {error} Copy or export it again.") from error


def _encode_all(source: Path, data: Dataset, encode: TextEncoder, spill: Path, notes_in_all: int) -> Projection:
    """Write each note's keys and full vector to `spill`, and fit the projection on the way."""
    done, count, total, products = 0, 0, np.zeros(encode.width), np.zeros((encode.width, encode.width))
    with spill.open("wb") as file:
        writer = None
        for notes, _ in _read_notes(source, data):
            if notes.is_empty():
                continue
            vectors = encode(notes["text"].to_list())
            fitting = vectors[notes["train"].to_numpy()].astype(np.float64)
            count, total, products = count + len(fitting), total + fitting.sum(axis=0), products + fitting.T @ fitting
            table = notes.select(*KEYS, embedding=vectors).to_arrow()
            writer = writer or pa.ipc.new_stream(file, table.schema)
            writer.write_table(table)
            report("Encoding notes", done := done + len(notes), notes_in_all)
    return fit_projection(count, total, products)


def _write_projected(spill: Path, out: Path, projection: Projection, metadata: dict[str, str]) -> None:
    def project(rows: pa.Table) -> pa.Table:
        frame = pl.DataFrame(rows)
        return frame.with_columns(embedding=projection(frame["embedding"].to_numpy())).to_arrow()

    with spill.open("rb") as file:
        batches = pa.ipc.open_stream(file)
        with pq.ParquetWriter(out, project(batches.schema.empty_table()).schema, compression="zstd") as writer:
            while some := list(islice(batches, ROWS_AT_ONCE // NOTES_AT_ONCE)):
                writer.write_table(project(pa.Table.from_batches(some)))
            writer.add_key_value_metadata(metadata)
