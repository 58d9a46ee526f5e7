-- A high grade is enough. A fair one is enough for a first-generation student, or in a subject
-- that the fund favours.
create view assessed as
  select id,
         gpa >= 3.5
         or (gpa >= 3.0 and (first_generation = 'yes' or subject in ('Nursing', 'Teaching')))
         as qualifies
  from applicant;

-- A row is known if it is here whatever the blanks hold, and possible if it is for some values.
create view eligible as
  select id from assessed where qualifies;

-- Interview those whose blanks decide the matter.
create view interview as
  select id from assessed where possible(qualifies) and not known(qualifies);

create view declined as
  select id from assessed where not possible(qualifies);
