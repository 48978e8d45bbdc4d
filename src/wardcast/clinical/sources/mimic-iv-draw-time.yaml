# MIMIC-IV as the early releases of MIMIC-IV-MEDS wrote it, with no `LAB//RESULT`.
extends: mimic-iv
marked_by: ^LAB//5\d{4}//
roles:
  # ICD procedures are coded after discharge too, and lie at the midnight before the operation.
  billed_later: ^(HCPCS|PROCEDURE//ICD)//
caveat: >-
  This MIMIC-IV data has lab results at their draw time, about an hour before anyone knew them, so scores will look
  better than they would at the bedside. `wardcast extract mimic-iv` uses the time of the result.
