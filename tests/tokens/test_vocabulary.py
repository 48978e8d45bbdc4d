import numpy as np
import polars as pl
import pytest
from charts import chart, store_of

from wardcast.tokens import vocabulary

USES = [
    *[("heart_rate", 80)] * 9, *[("heart_rate", 120)] * 8, *[("heart_rate", None)] * 7,
    *[("LAB//temperature//C", 39)] * 6, *[("DIAGNOSIS//ICD//10//N179", None)] * 5, *[("RARE", None)] * 4,
    *[("DIAGNOSIS//ICD//10//I501", None)] * 3, *[("DIAGNOSIS//ICD//10//I509", None)] * 2,
    *[("MEDICATION//Aspirin 81 mg Tab", None)] * 3, *[("MEDICATION//ASPIRIN EC//123", None)] * 2,
]  # fmt: skip
TOKENS = [
    "[PAD]", "[UNK]", "LAB//heart_rate///min::NORMAL", "LAB//heart_rate///min::HIGH>100", "LAB//heart_rate///min",
    "LAB//temperature//C::HIGH>38", "DIAGNOSIS//ICD//10//I50", "DIAGNOSIS//ICD//10//N179", "MEDICATION//aspirin",
]  # fmt: skip


def fit(folder):
    held_out = chart(*[(0, "RARE")] * 50, subject_id=17)
    return store_of(pl.concat([chart(*((hour, *use) for hour, use in enumerate(USES))), held_out]), folder).codebook


@pytest.fixture(scope="module")
def codebook(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("store"))


def test_tokens_used_five_times_in_training_are_ranked_by_use_and_then_by_name(codebook):
    assert codebook["vocabulary"]["tokens"] == TOKENS


def test_the_size_limit_keeps_the_commonest(tmp_path, monkeypatch):
    monkeypatch.setattr(vocabulary, "MOST_TOKENS", 3)
    assert fit(tmp_path)["vocabulary"]["tokens"] == TOKENS[:5]


@pytest.mark.parametrize(
    ("code", "value", "token"),
    [
        ("heart_rate", 90, "LAB//heart_rate///min::NORMAL"),
        ("heart_rate", 999999, "LAB//heart_rate///min"),
        ("LAB//220045//bpm", 101, "LAB//heart_rate///min::HIGH>100"),
        ("LAB//223761//°F", 102, "LAB//temperature//C::HIGH>38"),
        ("DIAGNOSIS//ICD//10//I5023", None, "DIAGNOSIS//ICD//10//I50"),
        ("MEDICATION//aspirin 325 MG", 325, "MEDICATION//aspirin"),
        ("RARE", None, "[UNK]"),
    ],
)
def test_new_data_takes_the_nearest_learned_token_even_from_another_source(tmp_path, codebook, code, value, token):
    store = store_of(chart((0, code, value)), tmp_path, codebook)
    value = store.events.value[0]
    place = 0 if np.isnan(value) or store.codes.channel[0] < 0 else 1 + (value >= store.codes.edges[0]).sum()
    assert TOKENS[store.codes.tokens[0, place]] == token
