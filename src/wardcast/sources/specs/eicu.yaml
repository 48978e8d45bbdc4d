# eICU Collaborative Research Database 2.0. Pollard et al., Scientific Data 5, 2018.
# A subject is a hospital stay and a visit is a unit stay. The database has minutes from unit admission, and no dates.
name: eicu
dates: pseudotime
about:
  description_uri: https://physionet.org/content/eicu-crd/
download:
  url: https://physionet.org/files/eicu-crd-demo/2.0.1/
  files: ["*.csv.gz", LICENSE.txt]
decimal: "."
subject: patienthealthsystemstayid
visit: patientunitstayid
subjects: {table: patient, group: uniquepid}
# A row is filed under a unit stay even if it is from days before it, and its id would announce that stay.
# So events have `visit: false`, and get the visit that holds their time.
visits:
  table: patient
  start: &unit_start {column: discharged, plus: unit_start}
  end: &unit_end {column: discharged, plus: unit_end}

tables:
  patient:
    join:
      - {table: hospital, by: hospitalid, take: [region, teachingstatus, numbedscategory]}
      - {table: unit_stays, by: patienthealthsystemstayid, take: [first_start, died], pick: min}
    numbers: [hospitaladmitoffset, hospitaldischargeoffset, unitdischargeoffset]
    columns:
      # Hospital discharge is the one moment that all the unit stays of a subject share.
      discharged: hospitaldischargeyear || '-12-31 ' || hospitaldischargetime24
      admitted: CAST(strptime(discharged, '%Y-%m-%d %H:%M:%S') - INTERVAL '1 minute' * hospitaldischargeoffset AS VARCHAR)
      last_offset: least(hospitaldischargeoffset, 525599)
      # These are minutes from hospital discharge. A unit stay of no length is no visit.
      hospital_start: hospitaladmitoffset - hospitaldischargeoffset
      unit_start: CASE WHEN least(unitdischargeoffset, hospitaldischargeoffset) > 0 THEN 0 - hospitaldischargeoffset END
      unit_end: least(unitdischargeoffset - hospitaldischargeoffset, 0)
      # A few patients die in the unit and then go home. The hospital has the later word.
      left_unit: >-
        CASE WHEN unitdischargestatus = 'Expired' AND hospitaldischargestatus = 'Alive' THEN 'UNK//UNK'
        ELSE coalesce(unitdischargestatus, 'UNK') || '//' || coalesce(unitdischargelocation, 'UNK') END
      years: {sql: age, map: {"> 89": "90"}}
      born: first_start - (CAST(years AS DOUBLE) + 0.5) * 365.25 * 1440
    events:
      - {code: "{name}//{cell}", each: {gender: GENDER, ethnicity: RACE}, time: static, visit: false, distinct: true}
      - code: MEDS_BIRTH
        time: {column: discharged, plus: born}
        visit: false
        distinct: true
        description: Birth, from the age in whole years
      - code: MEDS_DEATH
        where: died IS NOT NULL
        time: {column: discharged, plus: died}
        visit: false
        distinct: true
        description: Death
      - code: HOSPITAL_ADMISSION//{hospitaladmitsource}//{region}//{teachingstatus}//{numbedscategory}
        where: abs(hospitaladmitoffset) < 525600
        time: {column: discharged, plus: hospital_start}
        visit: false
        distinct: true
      - code: HOSPITAL_DISCHARGE//{hospitaldischargestatus}//{hospitaldischargelocation}
        time: {column: discharged, date_only: false}
        visit: false
        distinct: true
      - {code: "ICU_ADMISSION//{unitadmitsource}//{unitstaytype}", time: *unit_start}
      - code: ICU_ADMISSION_{name}
        each: {admissionweight: WEIGHT, admissionheight: HEIGHT}
        time: *unit_start
        value: cell
      - {code: "ICU_DISCHARGE//{left_unit}", where: unit_start IS NOT NULL, time: *unit_end}
      - code: ICU_DISCHARGE_WEIGHT
        where: unit_start IS NOT NULL AND dischargeweight IS NOT NULL
        time: *unit_end
        value: dischargeweight
    sidecars:
      - {name: sites, where: hospitalid IS NOT NULL, times: {time: *unit_start}, columns: {site: hospitalid}}

  unit_stays:
    file: patient
    numbers: [hospitaldischargeoffset, unitdischargeoffset]
    columns:
      first_start: 0 - hospitaldischargeoffset
      # The hospital may discharge a patient hours after the unit has charted the death.
      died: >-
        CASE WHEN hospitaldischargestatus = 'Alive' THEN NULL
        WHEN unitdischargestatus = 'Expired' THEN least(unitdischargeoffset - hospitaldischargeoffset, 0)
        WHEN hospitaldischargestatus = 'Expired' THEN 0 END

  hospital: {optional: true}

  admissionDx:
    optional: true
    join: &stay
      table: patient
      by: patientunitstayid
      take: [patienthealthsystemstayid, admitted, last_offset]
      required: true
    events:
      - code: ADMISSION_DIAGNOSIS//{admitdxname}
        # An offset of a year is a slip. A row after hospital discharge would pass for follow-up.
        time: &clock
          column: admitted
          plus: admitdxenteredoffset
          earliest: {column: admitted, plus: -525599}
          latest: {column: admitted, plus: last_offset}
        visit: false

  diagnosis:
    optional: true
    join: *stay
    events:
      - code: DIAGNOSIS//ICD//9//{icd9code}
        where: icd9code IS NOT NULL
        time: {<<: *clock, plus: diagnosisoffset}
        visit: false
        description: "{diagnosisstring}"
      - {code: "DIAGNOSIS//{diagnosisstring}", where: icd9code IS NULL, time: {<<: *clock, plus: diagnosisoffset}, visit: false}

  pastHistory:
    optional: true
    join: *stay
    events:
      - {code: "PAST_HISTORY//{pasthistoryvalue}", time: {<<: *clock, plus: pasthistoryenteredoffset}, visit: false}

  allergy:
    optional: true
    join: *stay
    events:
      - {code: "ALLERGY//{allergytype}", time: {<<: *clock, plus: allergyenteredoffset}, visit: false}

  carePlanGeneral:
    optional: true
    join: *stay
    events:
      - {code: "CAREPLAN_GENERAL//{cplgroup}//{cplitemvalue}", time: {<<: *clock, plus: cplitemoffset}, visit: false}

  carePlanEOL:
    optional: true
    join: *stay
    events:
      # The discussion's own offset is mostly 0, days before it was saved, and would foretell a death at admission.
      - code: CAREPLAN_EOL//SAVED
        time: {<<: *clock, plus: cpleolsaveoffset}
        visit: false
        description: End-of-life discussion

  carePlanGoal:
    optional: true
    join: *stay
    events:
      - code: CAREPLAN_GOAL//{cplgoalcategory}//{cplgoalvalue}//{cplgoalstatus}
        time: {<<: *clock, plus: cplgoaloffset}
        visit: false

  carePlanInfectiousDisease:
    optional: true
    join: *stay
    events:
      - code: CAREPLAN_INFECTIOUS_DISEASE//{infectdiseasesite}//{infectdiseaseassessment}//{treatment}//{responsetotherapy}
        time: {<<: *clock, plus: cplinfectdiseaseoffset}
        visit: false

  treatment:
    optional: true
    join: *stay
    events:
      - {code: "TREATMENT//ENTERED//{treatmentstring}", time: {<<: *clock, plus: treatmentoffset}, visit: false}

  lab:
    optional: true
    join: *stay
    columns: {result: "coalesce(labresult, labresulttext)"}
    events:
      - code: LAB//{labname}//{labmeasurenamesystem}
        time: {<<: *clock, plus: labresultoffset}
        available: {<<: *clock, plus: labresultrevisedoffset}
        value: result
        visit: false
        description: "{labname}"

  # A third of the orders have an ingredient number (HICL) and no name.
  drug_names:
    file: [medication, admissionDrug]
    optional: true
    columns: {ingredient: {sql: drugname, tidy: drug_name}}

  medication:
    optional: true
    join: [*stay, {table: drug_names, by: drughiclseqno, take: ingredient, pick: commonest}]
    numbers: [drugstartoffset, drugstopoffset]
    columns:
      drug: coalesce(ingredient, drugname, CASE WHEN drughiclseqno IS NOT NULL THEN 'HICL' END)
      # A stop offset of 0 means that none was recorded.
      stop: CASE WHEN drugstopoffset <> 0 AND drugstopoffset >= drugstartoffset THEN drugstopoffset END
      product: coalesce(drugname, ingredient)
      antibiotic: {sql: product, matches: antibiotic}
      local_form: {sql: product, matches: not_systemic}
      local_route: {sql: routeadmin, matches: not_systemic}
    where: coalesce(drugordercancelled, 'No') <> 'Yes'
    events:
      - code: MEDICATION//STARTED//{drug}//{drughiclseqno}
        time: &drug_start {<<: *clock, plus: drugstartoffset}
        available: &ordered {<<: *clock, plus: drugorderoffset}
        value: dosage
        visit: false
      - code: MEDICATION//STOPPED//{drug}//{drughiclseqno}
        where: stop IS NOT NULL
        time: &drug_stop {<<: *clock, plus: stop}
        available: *ordered
        visit: false
    sidecars:
      - name: antibiotic_orders
        where: antibiotic AND NOT local_form AND NOT local_route
        times: {time: *drug_start, stoptime: *drug_stop}
        columns: {drug: product, route: routeadmin}

  infusionDrug:
    optional: true
    join: *stay
    columns:
      # A pump that is off is still charted, with a rate of 0 or a word.
      running: coalesce(coalesce(drugrate, infusionrate) ~ '^[0-9.,]*[1-9][0-9.,]*$', false)
    events:
      - code: INFUSION_DRUG//{drugname}
        where: running
        time: &infused {<<: *clock, plus: infusionoffset}
        value: infusionrate
        visit: false
      - {code: "INFUSION_DRUG//{drugname}//NOT_RUNNING", where: NOT running, time: *infused, visit: false}
      - {code: SUBJECT_WEIGHT_AT_INFUSION, where: patientweight IS NOT NULL, time: *infused, value: patientweight, visit: false}

  vitalPeriodic:
    optional: true
    join: *stay
    events:
      - code: VITALS//PERIODIC//{name}
        each: {
          temperature: TEMPERATURE, sao2: SAO2, heartrate: HEARTRATE, respiration: RESPIRATION, cvp: CVP, etco2: ETCO2,
          st1: ST1, st2: ST2, st3: ST3, icp: ICP,
          systemicsystolic: BP//SYSTEMIC_SYSTOLIC, systemicdiastolic: BP//SYSTEMIC_DIASTOLIC, systemicmean: BP//SYSTEMIC_MEAN,
          pasystolic: BP//PULM_ART_SYSTOLIC, padiastolic: BP//PULM_ART_DIASTOLIC, pamean: BP//PULM_ART_MEAN,
        }
        time: &observed {<<: *clock, plus: observationoffset}
        value: cell
        visit: false

  vitalAperiodic:
    optional: true
    join: *stay
    events:
      - code: VITALS//APERIODIC//{name}
        each: {
          noninvasivesystolic: BP//NONINVASIVE_SYSTOLIC, noninvasivediastolic: BP//NONINVASIVE_DIASTOLIC,
          noninvasivemean: BP//NONINVASIVE_MEAN, paop: PAOP, cardiacoutput: CARDIAC_OUTPUT, cardiacinput: CARDIAC_INPUT,
          svr: SVR, svri: SVRI, pvr: PVR, pvri: PVRI,
        }
        time: *observed
        value: cell
        visit: false

  nurseCharting:
    optional: true
    join: *stay
    columns:
      part: {sql: nursingchartcelltypevalname, map: {Eyes: EYES, Verbal: VERBAL, Motor: MOTOR, GCS Total: TOTAL}}
    where: nursingchartcelltypevallabel = 'Glasgow coma score' AND part IN ('EYES', 'VERBAL', 'MOTOR', 'TOTAL')
    events:
      - code: GCS//{part}
        time: {<<: *clock, plus: nursingchartoffset}
        available: {<<: *clock, plus: nursingchartentryoffset}
        value: nursingchartvalue
        visit: false
        description: Glasgow coma score

  intakeOutput:
    optional: true
    join: *stay
    # Counts of voids are filed under the same heading as volumes.
    where: >-
      cellpath ~ 'I&O\|Output \(ml\)\|'
      AND celllabel ~* 'urin|foley|void|urethral|(indwelling|straight|condom) cath|nephrostomy|urostomy'
      AND celllabel !~* 'count|occurr|unmeasured|number|#|stool|incontinen|irriga'
    events:
      - code: URINE_OUTPUT
        time: {<<: *clock, plus: intakeoutputoffset}
        available: {<<: *clock, plus: intakeoutputentryoffset}
        value: cellvaluenumeric
        visit: false
        description: Urine output in mL

  microLab:
    optional: true
    join: *stay
    sidecars:
      - name: microbiology
        times: {time: {<<: *clock, plus: culturetakenoffset}}
        columns:
          spec_type_desc: culturesite
          positive_culture: organism IS NOT NULL AND organism !~* '^no growth'
          micro_specimen_id: CAST(microlabid AS BIGINT)
        one_per: [hadm_id, time, spec_type_desc]
