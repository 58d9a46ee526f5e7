# What will the bonuses cost at least and at most, while some ratings, grades and departments are
# still blank? Adding up the possible rows would count bonuses that exclude each other. The staff
# are synthetic.
#
#   kenflow run pipeline.yaml --param budget=25000     fails the audit, and exports nothing
name: budget
params:
  budget: 40000

stages:
  bonuses:
    uses: load
    path: bonuses.csv

  staff:
    uses: load
    path: staff.csv
    key: id
    columns:
      department: {domain: [design, sales, support]}
      grade: {domain: {from: bonuses.grade}}
      rating: {domain: {min: 1, max: 5}}

  decide:
    uses: solve
    program: [bonus.lp]
    facts: {employee: staff, bonus: bonuses}
    outputs:
      cost: {columns: [id, department, amount]}
    bounds:
      headcount: {count: cost, by: [department]}
      spend: {sum: cost.amount, by: [department]}
      total: {sum: cost.amount}

  report:
    uses: sql
    query: |
      select department, headcount.min as fewest, headcount.max as most,
        spend.min as least_cost, spend.max as greatest_cost
      from decide.headcount join decide.spend using (department)
      order by department

  publish:
    uses: export
    input: report
    path: out/by_department.csv

audits:
  within-budget: from decide.total where max > ${budget}

tests:
  nobody-is-paid-twice:
    params: {budget: 2000}
    given:
      staff:
        - {id: 1, department: sales, grade: null, rating: null, years: 12}
    expect:
      decide.total: {min: 300, max: 2000}
    audits: {within-budget: pass}

  a-blank-department-may-fall-to-any:
    params: {budget: 1500}
    given:
      staff:
        - {id: 1, department: sales, grade: junior, rating: 5, years: 1}
        - {id: 2, department: null, grade: senior, rating: 4, years: 1}
    expect:
      decide.spend:
        - {department: design, min: 0, max: 1200}
        - {department: sales, min: 500, max: 1700}
        - {department: support, min: 0, max: 1200}
      decide.total: {min: 1700, max: 1700}
    audits: {within-budget: fail}
