# Which patients must be called in, whatever their missing measurements are? The patients and the
# points are synthetic, and are no medical advice. Their visits lie in the first half of 2026, so try
# --param run_date=2026-07-01.
name: clinical-screen
params:
  patients: patients.csv

stages:
  patients:
    uses: load
    path: ${patients}
    key: id
    columns:
      sex: {domain: [F, M]}
      age: {ranges: true, domain: {min: 18, max: 110}}               # 90+ is a range
      height: {type: decimal, domain: {min: 1.4, max: 2.1}}
      weight: {type: decimal, domain: {min: 35, max: 250}}
      creatinine: {type: decimal, ranges: true, domain: {min: 0.1}}  # and so is <0.5
      last_seen: {domain: {max: "${run_date}"}}

  screen:
    uses: solve
    program: [screen.lp]
    facts: {patient: patients}
    constants: {today: "${run_date}"}
    outputs:
      at_risk: {columns: [id], over: patients}
      recall: {columns: [id], over: patients}

  recalls:
    uses: export
    input: screen.recall
    status: all
    columns: [id, status]
    path: out/recalls.csv

tests:
  an-index-of-exactly-30-counts:
    given:
      patients: |
        id,sex,age,height,weight,creatinine,systolic,last_seen
        1,F,40,1.60,76.8,0.8,140,?
        2,F,40,1.60,76.7,0.8,140,?
        3,F,40,?,132.3,0.8,140,?
        4,F,40,?,132.2,0.8,140,?
    expect:
      screen.at_risk: {known: [1, 3], possible: [4], no: [2]}

  a-range-can-settle-what-a-blank-leaves-open:
    given:
      patients:
        - {id: 1, sex: F, age: 70, height: 1.7, weight: 60, creatinine: "<0.5", systolic: 120}
        - {id: 2, sex: F, age: 70, height: 1.7, weight: 60, creatinine: null, systolic: 120}
        - {id: 3, sex: null, age: 90+, height: 1.7, weight: 60, creatinine: 1.4, systolic: 120}
    expect:
      screen.at_risk: {known: [3], possible: [2], no: [1]}

  the-ninetieth-day-is-still-lately:
    params: {run_date: "2026-04-01"}
    given:
      patients: |
        id,sex,age,height,weight,creatinine,systolic,last_seen
        1,M,70,1.80,80,2.0,150,2026-01-01
        2,M,70,1.80,80,2.0,150,2025-12-31
        3,M,70,1.80,80,2.0,150,?
    expect:
      screen.recall: {known: [2], possible: [3], no: [1]}
