import pytest

from wardcast.records.drugs import normalise_drug


@pytest.mark.parametrize(
    ("code", "plain"),
    [
        ("MEDICATION//250 ML BAG : POTASSIUM CHLORIDE 20 MEQ IV SOLN", "MEDICATION//potassium chloride"),
        ("MEDICATION//START//Metoprolol Succinate XL PO Tabs//00186108805", "MEDICATION//START//metoprolol succinate"),
        ("MEDICATION//Heparin//Not Given//UNK", "MEDICATION//heparin//Not Given"),
        ("MEDICATION//STOP//5% Dextrose", "MEDICATION//STOP//5% dextrose"),
        ("MEDICATION//EPINEPHrine 1:1000//Administered", "MEDICATION//epinephrine//Administered"),
        ("MEDICATION//Lidocaine 1%/Epinephrine 1:100000", "MEDICATION//lidocaine"),
        ("INFUSION_DRUG//Norepinephrine (mcg/min)", "INFUSION_DRUG//norepinephrine"),
    ],
)
def test_strength_form_and_package_are_dropped_but_the_action_is_kept(code, plain):
    assert normalise_drug(code) == plain


@pytest.mark.parametrize(
    "code",
    ["MEDICATION//RxNorm//7512", "MEDICATION//START//NDC//00409337504", "MEDICATION//START//7512", "MEDICATION",
     "MEDICATION//Other:", "INFUSION_START//221906", "LAB//Vitamin B 12//UNK"],
)  # fmt: skip
def test_a_code_with_no_drug_name_to_shorten_is_unchanged(code):
    assert normalise_drug(code) == code
