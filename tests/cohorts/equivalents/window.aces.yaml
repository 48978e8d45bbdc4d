predicates:
  raised_lactate: {code: {regex: ^LAB//lactate//}, value_min: 2, value_min_inclusive: false}
  potassium: {code: {regex: ^LAB//potassium//}}
  icu: {code: {regex: ^ICU_ADMISSION//}}
  death: {code: MEDS_DEATH}
trigger: raised_lactate
windows:
  past:
    start: null
    end: trigger
    start_inclusive: true
    end_inclusive: true
    has: {icu: "(None, 0)", death: "(None, 0)"}
  day:
    start: end - 24h
    end: trigger
    start_inclusive: true
    end_inclusive: true
    has: {potassium: "(2, None)"}
  target:
    start: trigger
    end: start + 48h
    start_inclusive: false
    end_inclusive: true
    label: icu
    index_timestamp: start
