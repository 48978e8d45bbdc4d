description: At hour 24 of every stay that lasts 48 hours or more, death before discharge.
events:
  admission: {starts_with: HOSPITAL_ADMISSION//}
  discharge: {starts_with: HOSPITAL_DISCHARGE//}
index: {event: admission, which: every}
input: {until: 24h}
outcome: death
follow_up: {from: 48h, to: discharge}
