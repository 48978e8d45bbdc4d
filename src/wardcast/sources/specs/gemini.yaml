# GEMINI, the Ontario inpatient network's PostgreSQL data cuts. Tested on simulated rows only.
name: gemini
dates: real
decimal: "."
bad_rows: drop
subject: patient_id_hashed
visit: genc_id

tables:
  admdad:
    file: admdad_subset
    where: admission_date_time IS NOT NULL
    events:
      - {code: ADMISSION, time: admission_date_time, distinct: true}
      - code: DISCHARGE
        # A discharge before its admission is a slip, and would show how a stay ends before it begins.
        time: &discharge {column: discharge_date_time, earliest: admission_date_time}
        distinct: true
    sidecars:
      - {name: metadata/hadm_id_hospital, columns: [hospital_num], one_per: hadm_id}
      - name: sites
        where: hospital_num IS NOT NULL
        times: {time: admission_date_time}
        columns: {site: hospital_num}
        one_per: hadm_id

  derived_variables:
    file: derived_variables_subset
    # Only admdad names the patient.
    join: &encounter
      table: admdad
      by: genc_id
      take: [patient_id_hashed, admission_date_time, discharge_date_time]
      required: true
    where: lower(in_hospital_mortality_derived) IN ('t', 'true', '1')
    events:
      - {code: MEDS_DEATH, time: *discharge, distinct: true}

  er:
    file: er_subset
    join: *encounter
    events:
      - code: "{name}"
        each: {registration_date_time: ED_REGISTRATION, triage_date_time: ED_TRIAGE, left_er_date_time: ED_OUT}
        time:
          column: cell
          # Years from 1840 to 9999 occur.
          <<: &near_admission
            earliest: &year_before {column: admission_date_time, plus: -1, unit: years}
            latest: &year_after {column: admission_date_time, plus: 1, unit: years}

  erconsults:
    file: erconsults_subset
    join: *encounter
    events:
      - {code: "ER_CONSULT//{consult_service_code}", time: {column: consult_request_date_time, <<: *near_admission}}

  ipscu:
    file: ipscu_subset
    join: *encounter
    where: lower(icu_flag) IN ('t', 'true', '1')
    events:
      - code: "{name}"
        each: {scu_admit_date_time: ICU_ADMISSION, scu_discharge_date_time: ICU_DISCHARGE}
        time:
          column: cell
          # Labels come from these rows, so a stay of over a year keeps them to its end.
          <<: &near_stay
            earliest: *year_before
            latest: {column: discharge_date_time, plus: 1, unit: years, otherwise: *year_after}

  # Abstractors code these once the stay is over.
  ipdiagnosis:
    file: ipdiagnosis_subset
    join: *encounter
    where: diagnosis_code IS NOT NULL
    events:
      - {code: "DIAGNOSIS//{diagnosis_code}", time: *discharge}

  erdiagnosis:
    file: erdiagnosis_subset
    join: *encounter
    where: er_diagnosis_code IS NOT NULL
    events:
      - {code: "ED_DIAGNOSIS//{er_diagnosis_code}", time: *discharge}

  ipcmg:
    file: ipcmg_subset
    join: *encounter
    where: cmg IS NOT NULL
    events:
      - {code: "BILLING_CMG//{cmg}", time: *discharge}

  iphig:
    file: iphig_subset
    join: *encounter
    where: hig_code IS NOT NULL
    events:
      - {code: "BILLING_HIG//{hig_code}", time: *discharge}

  lookup_transfer:
    file: lookup_transfer_subset
    join: *encounter
    where: institution_to_mns IS NOT NULL
    events:
      - {code: "TRANSFER_TO//{institution_to_mns}", time: *discharge}

  physicians:
    file: physicians_subset
    join: *encounter
    events:
      - {code: "PROVIDER//{name}//{cell}", each: {adm_phy_cpso_hashed: ADMITTING}, time: admission_date_time}
      # Who was most responsible is judged over the whole stay.
      - code: "PROVIDER//{name}//{cell}"
        each: {mrp_cpso_hashed: MOST_RESPONSIBLE, dis_phy_cpso_hashed: DISCHARGING}
        time: *discharge

  ipintervention:
    file: ipintervention_subset
    join: *encounter
    where: intervention_code IS NOT NULL
    events:
      - code: PROCEDURE//{intervention_code}
        time: &episode {column: intervention_episode_start_date_time, <<: *near_admission}

  erintervention:
    file: erintervention_subset
    join: [*encounter, {table: er, by: genc_id, take: left_er_date_time, pick: max}]
    where: intervention_code IS NOT NULL
    events:
      - code: PROCEDURE//{intervention_code}
        where: intervention_episode_start_date_time IS NOT NULL
        time: *episode
      # Nearly all are untimed. Admitted patients wait in the department, so these may follow the admission.
      - code: PROCEDURE//{intervention_code}
        where: intervention_episode_start_date_time IS NULL
        time: admission_date_time
        available: {column: left_er_date_time, <<: *near_admission, otherwise: admission_date_time}

  radiology:
    file: radiology_subset
    join: *encounter
    events:
      - code: IMAGING//{modality_mapped}//{body_part_mapped}
        time: {column: performed_date_time, <<: *near_admission}

  pharmacy:
    file: pharmacy_subset
    join: [*encounter, {table: er, by: genc_id, take: triage_date_time, pick: max}]
    columns:
      # ISO times sort as text.
      arrival: CASE WHEN triage_date_time < admission_date_time THEN triage_date_time ELSE admission_date_time END
    events:
      - code: MEDICATION//{med_id_generic_name_raw}//{name}
        each: {med_start_date_time: started, med_end_date_time: ended}
        time: {column: cell, <<: *near_admission}
        # An order that is dated before the patient came would foretell the visit.
        available: {column: arrival, date_only: false}

  lookup_lab_concept:
    file: [lookup_lab_concept, lookup_lab_concept_subset]

  lab:
    file: lab_subset
    join: [*encounter, {table: lookup_lab_concept, by: {test_type_mapped_omop: concept_id}, required: true}]
    columns:
      concept: {sql: test_type_mapped_omop, tidy: integer}
      unit:
        sql: lower(result_unit)
        # Spellings of one unit are merged. Magnitudes never are: x10e6/l stays apart from x10e9/l, and g/dl from g/l.
        <<: &unit_spellings
          replace:
            '\s+': " "
            ' ?/ ?': /
            '[µμ]': u
            '^(?:[x×*] ?)?10 ?(?:\^|\*\*?|e| ) ?(\d+)/': x10e${1}/
            '^mm ?\[?hg\]?$': mmhg
            '^(?:°|deg(?:rees?)?\.?)? ?(?:c|cel|celsius)$': c
            '^(?:°|deg(?:rees?)?\.?)? ?(?:f|fahrenheit)$': f
            '^(?:bpm|(?:beats|breaths|br)?(?:/| ?per )min(?:ute)?)$': /min
          map: {none: null, "null": null, nan: null}
    events:
      - {code: "LAB//{concept}//{unit}", time: {column: collection_date_time, <<: *near_stay}, value: result_value}

  vitals:
    file: vitals_subset
    join: *encounter
    columns:
      concept: {sql: measurement_mapped_omop, tidy: integer, map: {"0": null}}  # OMOP's "no matching concept"
      item: {sql: "coalesce(concept, lower(measurement_name))", replace: {'\s+': " "}}
      unit: {sql: lower(measurement_unit), <<: *unit_spellings}
      # A short answer in words, such as "room air", is itself the finding. Longer text stays out of the codes.
      finding:
        sql: CASE WHEN concept IS NULL AND measurement_value ~ '\pL' THEN lower(measurement_value) END
        pattern: '(?s)^(.{1,40})$'
        replace: {'\s+': " "}
      qualifier: coalesce(finding, unit)
    where: item IS NOT NULL
    events:
      - code: VITALS//{item}//{qualifier}
        time: {column: measure_date_time, <<: *near_stay}
        value: measurement_value
