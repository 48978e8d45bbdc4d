# What holds for any MEDS data. Every other mapping starts from this one.
# `measurement` picks the item and its unit out of a code. An item is looked up in `items`, then as a LOINC code.
measurement: ^LOINC/(?P<item>[\d-]+)(//(?P<unit>.+))?$
no_unit: UNK
vitals: ^(VITALS|GCS|URINE_OUTPUT|SUBJECT_FLUID_OUTPUT)(/|$)
roles:
  birth: ^MEDS_BIRTH(//|$)
  death: ^(MEDS_DEATH|(HOSPITAL_)?DISCHARGE//(?i:died|dead|death|deceased|expired))(//|$)
  emigration: ^EMIGRATION(//|$)
  admission: ^(HOSPITAL_)?ADMISSION(//|$)
  discharge: ^(HOSPITAL_)?DISCHARGE(//|$)
  icu_admission: ^ICU_ADMISSION(//|$)
  icu_discharge: ^ICU_DISCHARGE(//|$)
  female: ^(GENDER|SEX)//(?i:f|female)$
  male: ^(GENDER|SEX)//(?i:m|male)$
  medication: ^(MEDICATION|INFUSION_\w+)(//|$)
  procedure: ^PROCEDURE(//|$)
  # End-stage renal disease, and dependence on dialysis.
  chronic_dialysis: ^(ED_)?DIAGNOSIS//(.*[/ ,])?(N18\.?6|Z99\.?2|585\.?6|V45\.?11?)([/ ,]|$)
  sepsis: ^SEPSIS_(ONSET|ON_ARRIVAL)$
# These are judged in hindsight: they set onsets and never reach a model.
label_only: [sepsis]
