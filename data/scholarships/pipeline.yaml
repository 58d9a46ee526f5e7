# Who gets a scholarship whatever the blanks on their form turn out to be, and who must be asked?
# The applicants are synthetic.
name: scholarships
params:
  applicants: applicants.csv

stages:
  applicants:
    uses: load
    path: ${applicants}
    key: id
    columns:
      gpa: {domain: {min: 2.0, max: 4.0}}    # a blank may be any grade in that range
      first_generation: {domain: [yes, no]}

  decide:
    uses: solve
    program: [policy.sql]
    facts: {applicant: applicants}
    outputs:                                 # a row for each applicant, with its reason
      eligible: {over: applicants, carry: [subject], why: true}

  sheet:
    uses: export
    input: decide.eligible
    status: all
    columns: [id, subject, status, why, ask]
    path: out/decisions.xlsx

  award:
    uses: export
    input: decide.eligible
    status: known
    columns: [id]
    path: out/awards.csv

  to_interview:
    uses: sql
    query: |
      select applicants.* from applicants
      join decide.interview using (id)
      where status = 'known'
      order by id

  invite:
    uses: export
    input: to_interview
    path: out/interviews.csv

tests:                                       # kenflow test pipeline.yaml
  only-a-blank-that-matters-leads-to-an-interview:
    given:
      applicants:
        - {id: 1, gpa: 3.5, first_generation: null, subject: Law}
        - {id: 2, gpa: 3.2, first_generation: null, subject: Law}
        - {id: 3, gpa: 2.9, first_generation: yes, subject: null}
    expect:
      decide.eligible: {known: [1], possible: [2], no: [3]}
      to_interview: [{id: 2}]

audits:
  few-interviews: select count(*) from decide.interview having count(*) > 100
  nobody-is-both-awarded-and-interviewed: |
    select id from decide.eligible join decide.interview using (id)
    where eligible.status = 'known'
