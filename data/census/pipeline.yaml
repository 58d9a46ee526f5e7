# Two invented rules over UCI Adult, whose missing cells are written `?`. The table is not
# included: Becker and Kohavi (1996), https://doi.org/10.24432/C5XW20. It needs a header row with
# at least id, workclass, education_num and hours_per_week.
#
#   kenflow run pipeline.yaml --param adult=adult.csv.gz
name: census
params:
  adult:

stages:
  people:
    uses: load
    path: ${adult}
    key: id

  decide:
    uses: solve
    program: [rules.lp]
    facts: {person: people}

  qualified:
    uses: export
    input: decide.qualifies
    status: known
    path: out/qualified.parquet

  follow_up:
    uses: export
    input: decide.ask_employer
    path: out/follow_up.csv

audits:
  # SQL cannot see that a blank does not matter, but whoever it accepts must be known to qualify.
  sql-finds-nobody-more: |
    select id from people
    where workclass like '%-gov' and education_num >= 13
       or workclass not like '%-gov' and hours_per_week >= 40
    except select arg1 from decide.qualifies where status = 'known'
