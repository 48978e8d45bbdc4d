# MIMIC-IV, modules hosp and icu, with MIMIC-IV-Note if it is given. Johnson et al., Scientific Data 10, 2023.
name: mimic-iv
dates: shifted
about:
  description_uri: https://physionet.org/content/mimiciv/
download:
  url: https://physionet.org/files/mimic-iv-demo/2.2/
  files: [hosp/*, icu/*, LICENSE.txt]
decimal: "."
subject: subject_id
visit: hadm_id
subjects: patients
visits: {table: admissions, start: admittime, end: dischtime}

tables:
  patients:
    join: {table: admissions, by: subject_id, take: deathtime, pick: min}
    numbers: [anchor_year, anchor_age]
    columns: {birth_year: anchor_year - anchor_age}
    events:
      - {code: "GENDER//{gender}", time: static, visit: false, description: Sex}
      - {code: MEDS_BIRTH, time: "{birth_year}-01-01", visit: false, description: "Birth, known to the year"}
      - code: MEDS_DEATH
        where: deathtime IS NOT NULL OR dod IS NOT NULL
        time: {column: deathtime, date_only: false, otherwise: {column: dod, date_only: true}}
        visit: false
        description: Death

  admissions:
    events:
      - {code: "HOSPITAL_ADMISSION//{admission_type}//{admission_location}", time: admittime}
      - {code: "HOSPITAL_DISCHARGE//{discharge_location}", time: dischtime}
      - code: "{name}//{cell}"
        each: {insurance: INSURANCE, language: LANGUAGE, marital_status: MARITAL_STATUS, race: RACE}
        time: admittime
      # Two admissions may share one stay in the emergency department.
      - {code: "{name}", each: {edregtime: ED_REGISTRATION, edouttime: ED_OUT}, time: cell, visit: false, distinct: true}

  transfers:
    events:
      - {code: "TRANSFER_TO//{eventtype}//{careunit}", time: intime}

  # Diagnoses, procedures, DRGs and services are coded for billing, once the stay is over.
  diagnoses_icd:
    join:
      - &discharge {table: admissions, by: hadm_id, take: dischtime}
      - {table: d_icd_diagnoses, by: [icd_code, icd_version], take: long_title}
    events:
      - {code: "DIAGNOSIS//ICD//{icd_version}//{icd_code}", time: dischtime, description: "{long_title}"}

  procedures_icd:
    join: [*discharge, {table: d_icd_procedures, by: [icd_code, icd_version], take: long_title}]
    events:
      - {code: "PROCEDURE//ICD//{icd_version}//{icd_code}", time: dischtime, description: "{long_title}"}

  drgcodes:
    join: *discharge
    columns: {drg_code: {sql: drg_code, tidy: integer}}
    events:
      - {code: "DRG//{drg_type}//{drg_code}", time: dischtime, description: "{description}"}

  hcpcsevents:
    optional: true
    join: *discharge
    events:
      - {code: "HCPCS//{short_description}", time: {column: chartdate, date_only: true}, available: dischtime}

  labevents:
    join: {table: d_labitems, by: itemid, take: label}
    columns: {result: "coalesce(valuenum, value)"}
    events:
      - code: LAB//SPECIMEN_COLLECTED//{itemid}//{priority}
        time: {column: charttime, date_only: false}
        lag_hours: 0
        description: "Specimen for {label}"
      - code: LAB//RESULT//{itemid}//{valueuom}
        time: {column: charttime, date_only: false}
        available: storetime
        value: result
        description: "{label}"

  # Some doses, orders and chart rows carry the id of an admission that is days away, which would announce it and
  # cut the current one short. With `visit: false`, a row gets the admission that holds its time.
  emar:
    optional: true
    # An order's other rows are its base fluid and additives, and would repeat the dose.
    join: &product {table: prescriptions, by: pharmacy_id, take: {ndc: main_ndc}, pick: min}
    events:
      - {code: "MEDICATION//{medication}//{event_txt}//{ndc}", time: charttime, visit: false}

  pharmacy:
    optional: true
    join: [*product, {table: admissions, by: hadm_id, take: [admittime, edregtime]}]
    columns: {admission: CASE WHEN entertime >= admittime OR entertime >= edregtime THEN hadm_id END}
    visit: admission
    events:
      - code: MEDICATION//{name}//{medication}//{ndc}
        each: {starttime: START, stoptime: STOP}
        time: {column: cell, date_only: false}
        available: entertime  # an order may be backdated
        lag_hours: 0

  prescriptions:
    optional: true
    columns:
      main_ndc: CASE WHEN drug_type = 'MAIN' AND ndc <> '0' THEN ndc END
      antibiotic: {sql: drug, matches: antibiotic}
      local_form: {sql: drug, matches: not_systemic}
      local_route: {sql: route, matches: not_systemic}
    sidecars:
      - name: antibiotic_orders
        where: drug_type <> 'BASE' AND antibiotic AND NOT local_form AND NOT local_route
        times: {time: starttime, stoptime: stoptime}
        columns: [drug, route]

  omr:
    optional: true
    events:
      - {code: "{result_name}", time: {column: chartdate, date_only: true}, value: result_value, visit: false}

  microbiologyevents:
    optional: true
    sidecars:
      - name: microbiology
        times: {time: {column: charttime, otherwise: {column: chartdate, date_only: true}}}
        columns:
          spec_type_desc: spec_type_desc
          positive_culture: org_name IS NOT NULL AND org_name !~* '^(no growth|cancelled|negative)'
          micro_specimen_id: CAST(micro_specimen_id AS BIGINT)
        one_per: micro_specimen_id

  icustays:
    optional: true
    events:
      - {code: "ICU_ADMISSION//{first_careunit}", time: intime}
      - {code: "ICU_DISCHARGE//{last_careunit}", time: outtime}

  chartevents:
    optional: true
    join: {table: d_items, by: itemid, take: [label, category]}
    columns:
      # A patient who cannot speak for a tube is charted with a verbal score of 1, which is no finding.
      result: CASE WHEN valuenum IS NULL OR value = 'No Response-ETT' THEN value ELSE valuenum END
      # The ICU chart repeats lab results under their draw time, about an hour before anyone knew them.
      # Item 225664 is the fingerstick glucose, which is read at the bedside.
      known: CASE WHEN category = 'Labs' AND itemid <> '225664' THEN storetime ELSE charttime END
    events:
      - code: LAB//{itemid}//{valueuom}
        time: charttime
        available: known
        value: result
        visit: false
        description: "{label}"

  inputevents:
    optional: true
    join: &item {table: d_items, by: itemid, take: label}
    events:
      - {code: "INFUSION_START//{itemid}", time: starttime, value: rate, description: "{label}"}
      - {code: "INFUSION_END//{itemid}", time: endtime, value: amount, description: "{label}"}
      - {code: SUBJECT_WEIGHT_AT_INFUSION//KG, time: starttime, value: patientweight, distinct: true}

  outputevents:
    optional: true
    join: *item
    events:
      - {code: "SUBJECT_FLUID_OUTPUT//{itemid}//{valueuom}", time: charttime, value: value, description: "{label}"}

  procedureevents:
    optional: true
    join: *item
    events:
      - {code: "PROCEDURE//{name}//{itemid}", each: {starttime: START, endtime: END}, time: cell, description: "{label}"}

  notes:
    file: [discharge, radiology]
    optional: true
    sidecars:
      - name: notes
        times: {charttime: {column: charttime, date_only: false}, storetime: storetime}
        columns: [note_id, note_type, text]

  d_labitems: {optional: true}
  d_items: {optional: true}
  d_icd_diagnoses: {optional: true}
  d_icd_procedures: {optional: true}
