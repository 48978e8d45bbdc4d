# One file per ICU stay, one row per hour. Reyna et al., Critical Care Medicine 48(2), 2020.
metadata:
  dataset_name: physionet-2019
  dataset_version: 1.0.0
  description_uri: https://doi.org/10.13026/v64v-d857

files:
  suffix: .psv
  record_number: 'p?([0-9]{1,18})'
  example: p000001.psv
  missing: ["", NaN, NA]

# The stays have no dates.
origin: 2000-01-01 00:00:00
hours: ICULOS
age_years: Age

# A unit is the one that the values are in: lactate has a median of 1.8, magnesium of 2.0 and FiO2 of 0.5.
measurements:
  - {column: HR, family: VITALS, unit: bpm, loinc: 8867-4, description: Heart rate}
  - {column: O2Sat, family: VITALS, unit: "%", loinc: 59408-5, description: Oxygen saturation by pulse oximetry}
  - {column: Temp, family: VITALS, unit: C, loinc: 8310-5, description: Body temperature}
  - {column: SBP, family: VITALS, unit: mmHg, loinc: 8480-6, description: Systolic blood pressure}
  - {column: MAP, family: VITALS, unit: mmHg, loinc: 8478-0, description: Mean arterial pressure}
  - {column: DBP, family: VITALS, unit: mmHg, loinc: 8462-4, description: Diastolic blood pressure}
  - {column: Resp, family: VITALS, unit: /min, loinc: 9279-1, description: Respiratory rate}
  - {column: EtCO2, family: VITALS, unit: mmHg, loinc: 19891-1, description: End-tidal carbon dioxide}
  - {column: BaseExcess, family: LAB, unit: mEq/L, loinc: 11555-0, description: Base excess}
  - {column: HCO3, family: LAB, unit: mEq/L, loinc: 1963-8, description: Bicarbonate}
  - {column: FiO2, family: LAB, unit: fraction, loinc: 3150-0, description: Fraction of inspired oxygen}
  - {column: pH, family: LAB, unit: pH, loinc: 11558-4, description: Blood pH}
  - {column: PaCO2, family: LAB, unit: mmHg, loinc: 11557-6, description: Partial pressure of carbon dioxide}
  - {column: SaO2, family: LAB, unit: "%", loinc: 2708-6, description: Oxygen saturation by blood gas}
  - {column: AST, family: LAB, unit: U/L, loinc: 1920-8, description: Aspartate aminotransferase}
  - {column: BUN, family: LAB, unit: mg/dL, loinc: 3094-0, description: Blood urea nitrogen}
  - {column: Alkalinephos, family: LAB, unit: U/L, loinc: 6768-6, description: Alkaline phosphatase}
  - {column: Calcium, family: LAB, unit: mg/dL, loinc: 17861-6, description: Calcium}
  - {column: Chloride, family: LAB, unit: mEq/L, loinc: 2075-0, description: Chloride}
  - {column: Creatinine, family: LAB, unit: mg/dL, loinc: 2160-0, description: Creatinine}
  - {column: Bilirubin_direct, family: LAB, unit: mg/dL, loinc: 1968-7, description: Direct bilirubin}
  - {column: Glucose, family: LAB, unit: mg/dL, loinc: 2345-7, description: Glucose}
  - {column: Lactate, family: LAB, unit: mmol/L, loinc: 32693-4, description: Lactate}
  - {column: Magnesium, family: LAB, unit: mg/dL, loinc: 19123-9, description: Magnesium}
  - {column: Phosphate, family: LAB, unit: mg/dL, loinc: 2777-1, description: Phosphate}
  - {column: Potassium, family: LAB, unit: mEq/L, loinc: 2823-3, description: Potassium}
  - {column: Bilirubin_total, family: LAB, unit: mg/dL, loinc: 1975-2, description: Total bilirubin}
  - {column: TroponinI, family: LAB, unit: ng/mL, loinc: 10839-9, description: Troponin I}
  - {column: Hct, family: LAB, unit: "%", loinc: 4544-3, description: Hematocrit}
  - {column: Hgb, family: LAB, unit: g/dL, loinc: 718-7, description: Hemoglobin}
  - {column: PTT, family: LAB, unit: s, loinc: 14979-9, description: Partial thromboplastin time}
  - {column: WBC, family: LAB, unit: K/uL, loinc: 6690-2, description: White cell count}
  - {column: Fibrinogen, family: LAB, unit: mg/dL, loinc: 3255-7, description: Fibrinogen}
  - {column: Platelets, family: LAB, unit: K/uL, loinc: 777-3, description: Platelet count}

# Static facts, from a stay's first row.
categories:
  Gender: {0: GENDER//F, 1: GENDER//M}
  Unit1: {0: null, 1: ICU_UNIT//MICU}
  Unit2: {0: null, 1: ICU_UNIT//SICU}
static_values:
  HospAdmTime: HOSPITAL_ADMISSION_HOURS
  ICULOS: FIRST_ICU_HOUR

# The label turns 1 six hours before onset. In a stay that starts at 1, the time of onset is unknown.
outcome:
  column: SepsisLabel
  lead_hours: 6
  onset: SEPSIS_ONSET
  on_arrival: SEPSIS_ON_ARRIVAL

descriptions:
  MEDS_BIRTH: Birth, placed so that the age at the origin is the published age
  GENDER//F: Female
  GENDER//M: Male
  ICU_UNIT//MICU: Medical intensive care unit
  ICU_UNIT//SICU: Surgical intensive care unit
  HOSPITAL_ADMISSION_HOURS: Hours from ICU admission to hospital admission, negative if the hospital came first
  FIRST_ICU_HOUR: Hours in the ICU at the first row of the record
  SEPSIS_ONSET: Onset of sepsis, six hours after the first label of 1
  SEPSIS_ON_ARRIVAL: The label is 1 from the first row, so the time of onset is unknown
