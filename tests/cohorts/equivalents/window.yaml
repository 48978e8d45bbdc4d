description: After each raised lactate with two potassium readings in the past day, a first ICU admission within 2 days.
events:
  raised_lactate: {starts_with: LAB//lactate//, above: 2}
  potassium: {starts_with: LAB//potassium//}
  icu: {starts_with: ICU_ADMISSION//}
index: {event: raised_lactate, which: every}
include: {event: potassium, from: -1d, at_least: 2}
outcome: icu
follow_up: {to: 2d, known_until: always}
