# Reads back what pipeline.yaml has written, and counts each day's claims.
name: warehouse-review

stages:
  days:
    uses: load
    path: out/warehouse.duckdb
    query: |
      select day,
             count(*) filter (status = 'known') as approved,
             count(*) filter (status = 'possible') as undecided,
             count(*) filter (status = 'no') as refused
      from decisions group by day order by day

  summary:
    uses: export
    input: days
    path: out/days.csv
