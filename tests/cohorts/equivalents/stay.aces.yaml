predicates:
  admission: {code: {regex: ^HOSPITAL_ADMISSION//}}
  discharge: {code: {regex: ^HOSPITAL_DISCHARGE//}}
  death: {code: MEDS_DEATH}
trigger: admission
windows:
  gap:
    start: trigger
    end: start + 48h
    start_inclusive: true
    end_inclusive: false
    has: {discharge: "(None, 0)", death: "(None, 0)"}
  input:
    start: trigger
    end: start + 24h
    start_inclusive: true
    end_inclusive: true
    index_timestamp: end
  target:
    start: gap.end
    end: start -> discharge
    start_inclusive: true
    end_inclusive: true
    label: death
