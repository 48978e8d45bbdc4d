"""One code per drug and action, whatever the strength, form or package."""

import re

ACTIONS = {"START", "STOP", "STARTED", "STOPPED"}
CODE_SYSTEMS = {"atc", "din", "dmd", "gsn", "hicl", "id", "ndc", "omop", "rxcui", "rxnorm", "snomed"}
FORM_OR_ROUTE = (
    "bag|cap|caps|capsule|chew|cr|dr|ec|er|im|inj|injection|iv|ivpb|liquid|neb|odt|oral|po|powder|premix|sc|sl|sol|"
    "soln|solr|solution|sq|sr|supp|susp|suspension|syringe|tab|tablet|tabs|tbec|vial|xl|xr"
)


def drug_name(text: str) -> str:
    """`1000 ML FLEX CONT : SODIUM CHLORIDE 0.9 % IV SOLN` is `sodium chloride`."""
    contents = re.split(r"(?<!\d):|:(?!\d)", text)[-1]  # the colon of 1:1000 belongs to a strength
    name = re.split(r"\s\d", contents.strip())[0].lower()
    return re.sub(rf"(\s+({FORM_OR_ROUTE}))+\s*$", "", name).strip() or text


def normalise_drug(code: str) -> str:
    """The code with its drug's plain name and no trailing product number. Other codes come back unchanged."""
    kind, *parts = code.split("//")
    if kind == "INFUSION_DRUG" and parts:
        parts[0] = re.sub(r"\s*\([^()]*\)\s*$", "", parts[0])
    elif kind != "MEDICATION" or not parts:
        return code
    name = 1 if parts[0] in ACTIONS and len(parts) > 1 else 0
    if parts[name].lower() in CODE_SYSTEMS:  # the number is then the drug itself
        return code
    if len(parts) > name + 1 and (parts[-1].isdigit() or parts[-1] == "UNK"):
        parts.pop()
    parts[name] = drug_name(parts[name])
    return "//".join([kind, *parts])
