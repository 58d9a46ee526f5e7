-- Every result, table and rule file in the store is still what its run recorded.
select run_id, stage, file, files.digest as recorded, files_on_disk.digest as found
from files
left join files_on_disk using (file)
where files.digest is distinct from files_on_disk.digest
