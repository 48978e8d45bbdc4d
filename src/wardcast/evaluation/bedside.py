"""The bedside scores as scorers. A store holds their totals; this says how much of each its data can give."""

from wardcast.clinical.coverage import present_in, score_gaps
from wardcast.clinical.definitions import BEDSIDE, Mapping, Registry
from wardcast.clinical.meanings import resolve
from wardcast.evaluation.results import BedsideScore
from wardcast.store import Store

TOO_FEW_PARTS = "the data has too few of the score's parts"


def bedside_scores(store: Store) -> list[BedsideScore]:
    """In the order of the store's columns."""
    registry, mapping = Registry(**store.codebook["registry"]), Mapping(**store.codebook["mapping"])
    present, found = present_in(resolve(store.code_names, registry, mapping), registry), []
    for name in BEDSIDE:
        can_be_had, missing, incomplete = score_gaps(name, registry, mapping, present)
        found.append(
            BedsideScore(scorer=name, is_scored=can_be_had, parts_missing=missing, parts_incomplete=incomplete)
        )
    return found
