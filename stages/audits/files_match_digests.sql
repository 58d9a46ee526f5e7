-- Every result, table and rule file in the store is still what its run recorded, and a stage's
-- digest is that of its tables.
with outputs as (
    select run_id, stage, attempt, string_agg(name || ':' || digest, '' order by name) as digests
    from files
    where role in ('table', 'result')
    group by all
)
select run_id, stage, file, files.digest as recorded, files_on_disk.digest as found
from files
left join files_on_disk using (file)
where files.digest is distinct from files_on_disk.digest
union all
select run_id, stage, null, output_digest, sha256(coalesce(digests, '')) as found
from stages
left join outputs using (run_id, stage, attempt)
where status = 'completed' and output_digest is distinct from found
