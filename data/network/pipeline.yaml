# After a flood, which places can the depot supply for certain, and which only if a road that nobody
# has confirmed is open? The roads are one-way, and the map is synthetic.
name: network

stages:
  links:
    uses: load
    path: links.csv
    key: [source, target]
    uncertain_if: state = 'unconfirmed'

  places:
    uses: load
    path: places.csv
    key: name

  decide:
    uses: solve
    program: [rules.lp]
    facts: {link: links}
    constants: {start: '"depot"'}
    outputs:
      reach: {columns: [source, target]}
      supplied: {columns: [name], over: places}
    bounds:
      people_supplied: {sum: supplied.people}
      destinations: {count: reach, by: [source]}

  supply:
    uses: export
    input: decide.supplied
    status: all
    path: out/supplied.csv

audits:
  the-clinic-is-supplied: from decide.supplied where name = 'clinic' and status != 'known'

tests:
  one-unconfirmed-road-leaves-all-beyond-it-open:
    given:
      links: |
        source,target,state
        depot,a,open
        a,b,unconfirmed
        b,clinic,open
        far,depot,open
      places: |
        name,people
        depot,1
        a,10
        b,100
        clinic,1000
        far,5
    expect:
      decide.supplied: {known: [depot, a], possible: [b, clinic], no: [far]}
      decide.people_supplied: {min: 11, max: 1111}
    audits: {the-clinic-is-supplied: fail}

  a-detour-settles-it:
    given:
      links:
        - {source: depot, target: clinic, state: unconfirmed}
        - {source: depot, target: mill, state: open}
        - {source: mill, target: clinic, state: open}
    expect:
      decide.reach: {known: [[depot, mill], [depot, clinic], [mill, clinic]]}
    audits: {the-clinic-is-supplied: pass}
