% A high grade is enough. A fair one is enough for a first-generation student, or in a subject
% that the fund favours.
eligible(A) :- gpa(A, G), G >= 3.5.
eligible(A) :- gpa(A, G), G >= 3.0, first_generation(A, "yes").
eligible(A) :- gpa(A, G), G >= 3.0, subject(A, S), favoured(S).

favoured("Nursing").
favoured("Teaching").

% Interview those whose blanks decide the matter: eligible in some belief set, but not in all.
interview(A) :- applicant(A), &m{ eligible(A) }, not &k{ eligible(A) }.
declined(A) :- applicant(A), not &m{ eligible(A) }.

#show eligible/1.
#show interview/1.
#show declined/1.
