name: pinned
params: {least: 18}
schedule: {cron: "0 6 * * *", timezone: Europe/Berlin}
stages:
  people: {uses: load, path: people.csv, key: id, columns: {age: {domain: [10, 40]}}}
  decide: {uses: solve, program: rules.lp, facts: {person: people}}
  last: {uses: sql, query: "select nothing from decide.adult"}
audits:
  few: from last where n > ${least}
