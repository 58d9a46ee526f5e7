# Which households are under an income limit, when some members have not said what they earn? A blank
# income may be any amount from 0 up. The people and the policy are synthetic.
name: means-test
params:
  households: households.csv
  members: members.csv

stages:
  households:
    uses: load
    path: ${households}
    key: id
    columns:
      rent: {type: decimal, domain: {min: 0, max: 12000}}

  members:
    uses: load
    path: ${members}
    key: id
    columns:
      home: {blank: error}
      # Some gave only a band, such as £5,000-£9,999.
      income: {type: decimal, ranges: true, domain: {min: 0}}

  decide:
    uses: solve
    program: [policy.lp]
    facts: {household: households, member: members}
    outputs:
      eligible: {columns: [id], over: households}
      ask: {columns: [id]}
    bounds:
      how_many: {count: eligible}

  decisions:
    uses: export
    input: decide.eligible
    status: all
    columns: [id, status]
    path: out/decisions.csv

tests:
  the-limit-holds-to-the-penny:
    given:
      households: [{id: 1, rent: 1000}, {id: 2, rent: 1000}]
      members:
        - {id: 1, home: 1, income: 10050}
        - {id: 2, home: 1, income: 10050}
        - {id: 3, home: 2, income: 10050}
        - {id: 4, home: 2, income: 10050.01}
    expect:
      decide.eligible: {known: [1], no: [2]}

  a-blank-matters-only-while-the-others-are-under-the-limit:
    given:
      households: [{id: 1, rent: 0}, {id: 2, rent: 0}, {id: 3, rent: 0}]
      members: |
        id,home,income
        1,1,9000
        2,1,?
        3,2,20000
        4,2,?
        5,3,9000
        6,3,<10000
    expect:
      decide.eligible: {known: [3], possible: [1], no: [2]}
      decide.ask: {known: [1]}
