# Who gets a heating benefit, who is refused, and who must first fill in a blank? A blank number may
# be any number: only the policy's thresholds matter. The households and the policy are synthetic.
name: benefits
params:
  households: households.csv

stages:
  limits:
    uses: load
    path: limits.csv

  households:
    uses: load
    path: ${households}
    key: id
    columns:
      region: {domain: {from: limits.region}}
      rent: {absent_if: tenure = 'own'}      # an owner's blank is no unknown

  decide:
    uses: solve
    program: [policy.lp]
    facts: {household: households, limit: limits}
    outputs:
      eligible: {columns: [id], over: households}
      ask: {columns: [id]}

  decisions:
    uses: export
    input: decide.eligible
    status: all
    columns: [id, status]
    path: out/decisions.csv

  letters:
    uses: export
    input: decide.ask
    columns: [id]
    path: out/ask.csv

tests:
  the-limit-itself-is-low-enough:
    given:
      households:
        - {id: 1, region: north, age: 40, income: 18000, savings: 0, tenure: rent, rent: 500}
        - {id: 2, region: north, age: 40, income: 18001, savings: 0, tenure: rent, rent: 500}
        - {id: 3, region: north, age: 40, income: 9000, savings: 16000, tenure: rent, rent: 500}
    expect:
      decide.eligible: {known: [1], no: [2, 3]}

  a-blank-matters-only-near-a-threshold:
    given:
      households: |
        id,region,age,income,savings,tenure,rent
        1,?,40,17000,0,rent,500
        2,?,40,22000,0,rent,500
        3,north,?,30000,0,rent,500
        4,north,40,?,0,rent,500
    expect:
      decide.eligible: {known: [1], possible: [2, 4], no: [3]}
      decide.ask: {known: [2, 4]}

  an-owner-pays-no-rent:
    given:
      households:
        - {id: 1, region: north, age: 40, income: 25000, savings: 0, tenure: own, rent: null}
        - {id: 2, region: north, age: 40, income: 25000, savings: 0, tenure: rent, rent: null}
    expect:
      decide.eligible: {possible: [2], no: [1]}
