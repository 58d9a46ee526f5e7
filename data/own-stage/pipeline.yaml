# A stage of your own: `blanks:profile` is the `profile` in blanks.py, beside this file.
# The readings are synthetic.
name: own-stage
params:
  most: 25
stages:
  readings:
    uses: load
    path: readings.csv
  gaps:
    uses: blanks:profile
    input: readings
    warn_above: ${most}
    timeout: 5m
  save:
    uses: export
    input: gaps
    path: out/gaps.csv
audits:
  no-empty-column: select * from gaps where percent = 100
