# The first 48 hours of ICU stays, one file each. Silva et al., Computing in Cardiology 39, 2012.
name: physionet-2012
dates: pseudotime
about:
  dataset_version: 1.0.0
  description_uri: https://physionet.org/content/challenge-2012/
download:
  url: https://physionet.org/files/challenge-2012/1.0.0/
  files: ["set-?.tar.gz", "Outcomes-?.txt"]
decimal: "."
subjects: records

tables:
  records:
    file: "[0-9][0-9][0-9][0-9][0-9][0-9].txt"
    subject: file_name
    numbers: value
    columns:
      minutes: CAST(split_part("time", ':', 1) AS INT) * 60 + CAST(split_part("time", ':', 2) AS INT)
      born: 0 - value
      sex: {sql: value, map: {"0": F, "1": M}}
      unit:
        sql: value
        map: {"1": Coronary Care Unit, "2": Cardiac Surgery Recovery Unit, "3": Medical ICU, "4": Surgical ICU}
      # A unit is the one that the values are in: magnesium has a mean of 2.0, and FiO2 of 0.55.
      code:
        sql: parameter
        map: {
          HR: VITALS//HR//bpm, RespRate: VITALS//RespRate///min, Temp: VITALS//Temp//C, GCS: VITALS//GCS//score,
          SysABP: VITALS//SysABP//mmHg, DiasABP: VITALS//DiasABP//mmHg, MAP: VITALS//MAP//mmHg,
          NISysABP: VITALS//NISysABP//mmHg, NIDiasABP: VITALS//NIDiasABP//mmHg, NIMAP: VITALS//NIMAP//mmHg,
          FiO2: VITALS//FiO2//fraction, Urine: VITALS//Urine//mL, Weight: VITALS//Weight//kg,
          Height: ICU_ADMISSION_HEIGHT, MechVent: PROCEDURE//MechVent,
          Albumin: LAB//Albumin//g/dL, ALP: LAB//ALP//U/L, ALT: LAB//ALT//U/L, AST: LAB//AST//U/L,
          Bilirubin: LAB//Bilirubin//mg/dL, BUN: LAB//BUN//mg/dL, Cholesterol: LAB//Cholesterol//mg/dL,
          Creatinine: LAB//Creatinine//mg/dL, Glucose: LAB//Glucose//mg/dL, HCO3: LAB//HCO3//mmol/L, HCT: LAB//HCT//%,
          K: LAB//K//mEq/L, Lactate: LAB//Lactate//mmol/L, Mg: LAB//Mg//mg/dL, Na: LAB//Na//mEq/L,
          PaCO2: LAB//PaCO2//mmHg, PaO2: LAB//PaO2//mmHg, pH: LAB//pH//pH, Platelets: LAB//Platelets//K/uL,
          SaO2: LAB//SaO2//%, TroponinI: LAB//TroponinI//ng/mL, TroponinT: LAB//TroponinT//ng/mL, WBC: LAB//WBC//K/uL,
        }
    where: value <> -1  # unknown
    events:
      - code: MEDS_BIRTH
        where: parameter = 'Age'
        time: {column: &origin "2000-01-01 00:00:00", plus: born, unit: years}
        description: Birth, from the age in whole years
      - {code: "GENDER//{sex}", where: parameter = 'Gender', time: static, description: Sex}
      - {code: "ICU_ADMISSION//{unit}", where: parameter = 'ICUType', time: &charted {column: *origin, plus: minutes}}
      - code: "{code}"
        where: parameter NOT IN ('RecordID', 'Age', 'Gender', 'ICUType')
        time: *charted
        value: value
        description: "{parameter}"

  # These files also hold severity scores, length of stay and survival. All are judged in hindsight, and none is read.
  outcomes:
    file: Outcomes-?
    optional: true
    subject: RecordID
    missing: "-1"
    numbers: in_hospital_death
    sidecars:
      - name: labels/in_hospital_death
        where: in_hospital_death IS NOT NULL
        visit: false
        times: {prediction_time: {column: "2000-01-03 00:00:00", date_only: false}}
        columns: {boolean_value: in_hospital_death = 1}
