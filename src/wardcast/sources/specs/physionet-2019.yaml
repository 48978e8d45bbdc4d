# One file per ICU stay, one row per hour. Reyna et al., Critical Care Medicine 48(2), 2020.
name: physionet-2019
dates: pseudotime
about:
  dataset_version: 1.0.0
  description_uri: https://doi.org/10.13026/v64v-d857
download:
  url: https://physionet.org/files/challenge-2019/1.0.0/
  files: ["training/training_set?/*.psv"]
decimal: "."
subject: record
visit: record

tables:
  stays:
    file: "*.psv"
    whole_files: true
    numbers: [
      HR, O2Sat, Temp, SBP, MAP, DBP, Resp, EtCO2, BaseExcess, HCO3, FiO2, pH, PaCO2, SaO2, AST, BUN, Alkalinephos,
      Calcium, Chloride, Creatinine, Bilirubin_direct, Glucose, Lactate, Magnesium, Phosphate, Potassium,
      Bilirubin_total, TroponinI, Hct, Hgb, PTT, WBC, Fibrinogen, Platelets, Age, Gender, Unit1, Unit2, HospAdmTime,
      ICULOS, SepsisLabel,
    ]
    columns:
      record: {sql: file_name, pattern: '^[pP]?(\d{1,18})$', tidy: integer}
      is_first: ICULOS = MIN(ICULOS) OVER (PARTITION BY file_name)
      label_before: LAG(SepsisLabel) OVER (PARTITION BY file_name ORDER BY ICULOS)
      hour_of_onset: ICULOS + 6
      years_before: -Age
    refuse:
      the file is not named after a record number, as p000001.psv is: record IS NULL
      ICULOS is not an hour of the stay: ICULOS IS NULL OR ICULOS NOT BETWEEN 0 AND 1000000
      ICULOS is as on another row: COUNT(ICULOS) OVER (PARTITION BY file_name, ICULOS) > 1
      SepsisLabel is not 0 or 1: SepsisLabel IS NULL OR SepsisLabel NOT IN (0, 1)
      SepsisLabel is 0, though it was 1 at an earlier hour: SepsisLabel < label_before
      Age is not an age in years: Age NOT BETWEEN 0 AND 150
      Gender, Unit1 or Unit2 is not 0 or 1: Gender NOT IN (0, 1) OR Unit1 NOT IN (0, 1) OR Unit2 NOT IN (0, 1)
      Age, Gender, Unit1, Unit2 or HospAdmTime changes within the stay: >
        Age IS DISTINCT FROM MAX(Age) OVER (PARTITION BY file_name)
        OR Gender IS DISTINCT FROM MAX(Gender) OVER (PARTITION BY file_name)
        OR Unit1 IS DISTINCT FROM MAX(Unit1) OVER (PARTITION BY file_name)
        OR Unit2 IS DISTINCT FROM MAX(Unit2) OVER (PARTITION BY file_name)
        OR HospAdmTime IS DISTINCT FROM MAX(HospAdmTime) OVER (PARTITION BY file_name)
    events:
      - code: MEDS_BIRTH
        where: is_first AND Age IS NOT NULL
        time: {column: "2000-01-01", plus: years_before, unit: years}
        visit: false
        description: Birth, placed so that the age at the origin is the published age
      - {<<: &fact {time: static, visit: false}, code: GENDER//F, where: is_first AND Gender = 0, description: Female}
      - {<<: *fact, code: GENDER//M, where: is_first AND Gender = 1, description: Male}
      - {<<: *fact, code: ICU_UNIT//MICU, where: is_first AND Unit1 = 1, description: Medical intensive care unit}
      - {<<: *fact, code: ICU_UNIT//SICU, where: is_first AND Unit2 = 1, description: Surgical intensive care unit}
      - <<: *fact
        code: HOSPITAL_ADMISSION_HOURS
        where: is_first AND HospAdmTime IS NOT NULL
        value: HospAdmTime
        description: Hours from ICU admission to hospital admission, negative if the hospital came first
      - {<<: *fact, code: FIRST_ICU_HOUR, where: is_first, value: ICULOS, description: Hours in the ICU at the first row}

      # The label turns 1 six hours before onset. In a stay that starts at 1, the time of onset is unknown.
      - code: SEPSIS_ONSET
        where: SepsisLabel > label_before
        time: {column: "2000-01-01", plus: hour_of_onset, unit: hours}
        description: Onset of sepsis, six hours after the first label of 1
      - code: SEPSIS_ON_ARRIVAL
        where: is_first AND SepsisLabel = 1
        time: &hour {column: "2000-01-01", plus: ICULOS, unit: hours}
        description: The label is 1 from the first row

      # A unit is the one that the values are in: lactate has a median of 1.8, magnesium of 2.0 and FiO2 of 0.5.
      # The challenge does not say whether a lab's hour is that of its draw or of its result.
      - code: "VITALS//{name}"
        time: *hour
        value: cell
        each:
          HR: HR//bpm
          O2Sat: O2Sat//%
          Temp: Temp//C
          SBP: SBP//mmHg
          MAP: MAP//mmHg
          DBP: DBP//mmHg
          Resp: Resp///min
          EtCO2: EtCO2//mmHg
      - code: "LAB//{name}"
        time: *hour
        value: cell
        each:
          BaseExcess: BaseExcess//mEq/L
          HCO3: HCO3//mEq/L
          FiO2: FiO2//fraction
          pH: pH//pH
          PaCO2: PaCO2//mmHg
          SaO2: SaO2//%
          AST: AST//U/L
          BUN: BUN//mg/dL
          Alkalinephos: Alkalinephos//U/L
          Calcium: Calcium//mg/dL
          Chloride: Chloride//mEq/L
          Creatinine: Creatinine//mg/dL
          Bilirubin_direct: Bilirubin_direct//mg/dL
          Glucose: Glucose//mg/dL
          Lactate: Lactate//mmol/L
          Magnesium: Magnesium//mg/dL
          Phosphate: Phosphate//mg/dL
          Potassium: Potassium//mEq/L
          Bilirubin_total: Bilirubin_total//mg/dL
          TroponinI: TroponinI//ng/mL
          Hct: Hct//%
          Hgb: Hgb//g/dL
          PTT: PTT//s
          WBC: WBC//K/uL
          Fibrinogen: Fibrinogen//mg/dL
          Platelets: Platelets//K/uL
