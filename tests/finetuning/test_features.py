"""The tables of the baselines, the direct path and the leak check."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_matrix
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from tasks import CREATININE, RARE, TASK, at_hour, hospital, labels, meds, pretrain, scored_rows, tune

import wardcast
from wardcast import WardcastError
from wardcast.api.inputs import open_data, stored
from wardcast.finetuning import direct, features
from wardcast.finetuning.examples import place
from wardcast.finetuning.leaks import check_for_leaks
from wardcast.finetuning.questions import read_questions

LEAKING = pl.concat([hospital(), at_hour(11.5, "FALL_REPORT", range(0, 120, 3))])


def test_the_tables_equal_a_plain_reading_of_the_events(tuned, monkeypatch):
    monkeypatch.setattr(features, "SUBJECTS_AT_ONCE", 3)
    events, rows = hospital(8, seed=2), labels(8, hours=(0, 4.9, 5, 5.1, 99))
    with stored(open_data(events), None, tuned) as store:
        found = features.Features(place(read_questions(rows, None), store), None)
        counts, panel, presence = found.token_counts.toarray(), found.panel, found.table_for("gbm_presence").toarray()
    codes = np.array([token.partition("::")[0] for token in found.names["gbm_presence"][:-1]])
    for row, (subject, time, _) in enumerate(rows.rows()):
        birth, known = (
            events.filter(subject_id=subject, code="MEDS_BIRTH")[0, "time"],
            events.filter(pl.col("time").fill_null(time) <= time, pl.col("code") != "MEDS_BIRTH", subject_id=subject),
        )
        counted = {code: total for code in set(codes) if (total := counts[row, codes == code].sum())}
        assert counted == dict(known["code"].value_counts().rows())
        last = known.filter(code=CREATININE)["numeric_value"].last() or np.nan
        age, silence = (time - birth).total_seconds() / 3600 / 8766, (time - known["time"].max()).total_seconds() / 3600
        columns = [found.names["gbm"].index("creatinine.last"), -2, -1]
        np.testing.assert_allclose(panel[row, columns], [last, age, silence], atol=1e-4)
        np.testing.assert_allclose(presence[row], [*(counts[row] > 0), age], rtol=1e-5)


def test_the_direct_path_is_scikit_learn_s_ridge_regression_on_its_features(monkeypatch):
    random, rows = np.random.default_rng(0), 1001
    panel, counts = random.normal(size=(rows + 200, 4)).astype(np.float32), random.poisson(1, (rows + 200, 3))
    outcome = (panel[:, 0] + counts[:, 0] + random.logistic(size=len(panel)) > 1).astype(np.float32)
    weight, validates = random.uniform(1, 2, len(panel)), np.arange(len(panel)) >= rows
    monkeypatch.setattr(direct, "PENALTIES", [2.0])
    (path := direct.DirectPath(4, 3)).fit(panel, csr_matrix(counts, dtype=np.float32), outcome, weight, validates)

    # Of 1,001 distinct values, the quantile q has 1,000 q below it.
    knots, heights = np.quantile(panel[:rows], direct.SHARES, axis=0), norm.ppf((1000 * direct.SHARES + 0.5) / rows)
    ranks = np.stack([np.interp(panel[:, n], knots[:, n], heights) for n in range(4)], axis=1) * [1, 1, 4, 1]
    table = np.hstack([ranks.clip(min=0), ranks.clip(max=0), np.log1p(counts)])
    covariance = np.cov(table[:rows].T, outcome[:rows], aweights=weight[:rows], ddof=0)
    variance = covariance.diagonal()[:-1]
    correlation = np.abs(covariance[-1, :-1]) / np.sqrt(variance)
    prior = correlation / correlation.mean() + 0.2
    table *= np.sqrt(prior / (prior @ variance))
    ridge = LogisticRegression(C=1 / 2, tol=1e-10).fit(table[:rows], outcome[:rows], weight[:rows])
    found = path.logits(panel, csr_matrix(counts, dtype=np.float32))
    np.testing.assert_allclose(found, ridge.decision_function(table), atol=0.02)


def test_a_code_is_refused_from_30_percent_of_a_class_and_named_from_3():
    def check(positives, negatives, trusted=()):
        present = np.concatenate([np.arange(1000) < positives, np.arange(1000) < negatives])
        return check_for_leaks(csr_matrix(present[:, None] * 1.0), ["X"], np.arange(2000) < 1000, list(trusted))

    assert check(29, 0) == check(300, 4) == check(1000, 0, ["X"]) == []
    assert '"X" is in the input of 3% of the rows whose label is true' in check(30, 0)[0]
    assert len(check(299, 2)) == 1
    for counts, answer in (((300, 3), "true"), ((0, 300), "false")):
        with pytest.raises(WardcastError, match=f"30% of the rows whose label is {answer}"):
            check(*counts)


def test_a_planted_leak_is_refused_unless_it_is_trusted(tmp_path):
    data = meds(tmp_path / "meds", LEAKING)
    with pytest.raises(WardcastError, match="follow"):
        wardcast.cohort(data, TASK | {"input": {"until": "31h"}})
    for question, code in (({"labels": labels(hours=(31,))}, "FALL"), ({"task": TASK}, "FALL_REPORT")):
        with pytest.raises(WardcastError, match=f'seems to leak: "{code}" is in the input of 100%'):
            tune(data, tmp_path / "run", **question)
    results = tune(data, tmp_path / "run", {"finetune.trusted_codes": "FALL_REPORT"}).results
    assert results.headline().auroc > 0.99 and any("rare in real records" in each for each in results.cautions)


def test_an_excluded_code_is_hidden_from_every_scorer(data, tmp_path):
    hiding = {"sequence.exclude": f"FALL_REPORT|{RARE}", "finetune.baselines": True}
    clean = tune(data, tmp_path / "clean", hiding)
    leaking = tune(meds(tmp_path / "meds", LEAKING), tmp_path / "leaking", hiding)
    found, expected = (scored_rows(run).select("model", "gbm", "gbm_presence") for run in (leaking, clean))
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_fine_tuning_may_hide_more_than_pretraining_did_but_not_less(data, tmp_path):
    source = pretrain(data, tmp_path / "source", **{"sequence.exclude": "^FALL"})
    for pattern, message in ((RARE, "bring back"), ("TYPO", "matches no code")):
        with pytest.raises(WardcastError, match=message):
            tune(data, tmp_path / "run", {"sequence.exclude": pattern}, source)
    tune(data, tmp_path / "run", {"sequence.exclude": f"^FALL|{RARE}"}, source)


def test_shuffled_labels_give_intervals_that_cover_one_half(tmp_path):
    shuffled = labels(400).with_columns(boolean_value=np.random.default_rng(0).permutation(400) % 3 == 0)
    chosen = {"finetune.baselines": True, "max_steps": 25, "finetune.batch": 8}
    results = tune(meds(tmp_path / "meds", hospital(400)), tmp_path / "run", chosen, labels=shuffled).results
    for score in map(results.headline, ("model", "gbm", "gbm_presence")):
        assert score.part == "test" and score.auroc_ci[0] <= 0.5 <= score.auroc_ci[1]
