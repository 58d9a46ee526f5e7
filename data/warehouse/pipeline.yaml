# Decides one day's expense claims, and writes them to a DuckDB file in place of that day's rows.
# review.yaml reads them back. The claims are synthetic, and run from 2031-01-01 to 2031-01-07.
name: warehouse
params:
  run_date: "2031-01-01"                     # --from 2031-01-01 --to 2031-01-07 runs every day

stages:
  claims:
    uses: load
    path: claims-${run_date}.csv
    key: id
    columns:
      amount: {type: decimal, domain: {min: 0}}
      receipt: {domain: [yes, no]}
      category: {domain: [travel, meals, gifts]}

  decide:
    uses: solve
    program: [policy.sql]
    facts: {claim: claims}
    outputs:
      approved: {over: claims, carry: [day, amount]}

  decisions:
    uses: export
    input: decide.approved
    status: all
    path: out/warehouse.duckdb               # or a .sqlite file, or `url: postgresql://...`
    table: decisions
    replace_where: day = ${run_date}         # so a day can be run any number of times

audits:
  every-claim-is-decided: select id from claims anti join decide.approved using (id)
