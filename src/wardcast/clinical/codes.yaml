# A code's family comes from its first segment. The first pattern that matches wins; the rest are `other`.
families:
  demographic: ^(GENDER|SEX|RACE|LANGUAGE|INSURANCE|MARITAL_STATUS|MEDS_BIRTH|MEDS_DEATH|ICU_\w+_(WEIGHT|HEIGHT))(//|$)|^STILL_FOLLOWED$
  diagnosis: ^(ADMISSION_|ED_)?DIAGNOSIS(//|$)|^ICD-?(9|10)(CM)?/
  medication: ^(MEDICATION|INFUSION_\w+|SUBJECT_WEIGHT_AT_INFUSION)(//|$)|^ATC/
  procedure: ^(PROCEDURE|TREATMENT|IMAGING)(//|$)
  lab: ^(LAB|VITALS|GCS|URINE_OUTPUT|SUBJECT_FLUID_OUTPUT|LOINC)(/|$)
  visit: ^((HOSPITAL_|ICU_)?(ADMISSION|DISCHARGE)|TRANSFER_TO|ED_\w+)(//|$)
  billing: ^(DRG|HCPCS|BILLING_\w+)(//|$)

# What stands before an ICD or an ATC code. Such codes are rolled up by cutting letters from their end.
code_systems:
  icd: ^((DIAGNOSIS|PROCEDURE)//ICD//\d+//|(ED_)?DIAGNOSIS//(?=[A-Z]\d\d)|ICD-?(9|10)(CM)?//?)
  atc: ^(MEDICATION//((START|STOP)//)?)?ATC//?|^MEDICATION//(?=[A-Z]\d\d[A-Z])

# Searched in medication codes, in any letter case. They feed history counts and label nothing.
drug_classes:
  vasopressor: epinephrine|levophed|vasopressin|phenylephrine|neo-?synephrine|dopamine|angiotensin
  inotrope: dobutamine|milrinone
  antibiotic: "aztreonam|cef|ceph|cillin|cycline|floxacin|fluconazole|linezolid|metronidazole|micafungin|m[iy]cin|penem|\
    rifampin|sulfamethoxazole|trimethoprim"
  diuretic: acetazolamide|bumetanide|chlorothiazide|furosemide|lasix|metolazone|spironolactone|torsemide
  sedation_analgesia: "dexmedetomidine|fentanyl|hydromorphone|ketamine|lorazepam|methadone|midazolam|morphine|oxycodone|\
    precedex|propofol"
  insulin: aspart\b|glargine|humalog|insulin|lantus|lispro|novolog
  corticosteroid: dexamethasone|hydrocortisone|prednisolone|prednisone
  anticoagulant: apixaban|argatroban|bivalirudin|dabigatran|enoxaparin|fondaparinux|heparin|rivaroxaban|warfarin
  antiarrhythmic: adenosine|amiodarone|diltiazem|esmolol|lidocaine
  neuromuscular_blocker: cisatracurium|rocuronium|succinylcholine|vecuronium
  bicarbonate: bicarb
  crystalloid: lactated ringer|normal saline|\bns\b|plasma-?lyte|sodium chloride
  blood_product: cryoprecipitate|ffp|packed|plasma-?($|[^-l]|l[^y])|platelet|red blood cells
