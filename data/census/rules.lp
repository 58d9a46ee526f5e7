% Government staff qualify by education, and everyone else by hours. Someone who has both
% qualifies whoever employs them, even where that cell is blank.
government("Federal-gov"; "State-gov"; "Local-gov").
in_government(P) :- workclass(P, W), government(W).

qualifies(P) :- in_government(P), education_num(P, E), E >= 13.
qualifies(P) :- not in_government(P), hours_per_week(P, H), H >= 40.

% The people for whom the blank decides it.
ask_employer(P) :- &m{ qualifies(P) }, not &k{ qualifies(P) }.

#show qualifies/1.
#show ask_employer/1.
